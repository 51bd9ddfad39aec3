"""Carry a calibration from slow traffic to fast, by weighting its scores.

Errors grow with speed, and only the mix of speeds changes. Both mixes are known here; in practice
their ratio is estimated, for example from histograms of speed.
"""

import numpy as np
from scipy import stats

from conformal_ros.toolbox import conformal_quantile, effective_sample_size, weighted_quantile

SLOW, FAST = stats.gamma(4, scale=2), stats.gamma(6, scale=2)  # speeds, in m/s
ALPHA = 0.1


def coverages(seed: int = 0, n: int = 5000) -> dict[str, float]:
    random = np.random.default_rng(seed)
    slow, fast = SLOW.rvs(n, random_state=random), FAST.rvs(n, random_state=random)
    scores, errors = (random.rayleigh(0.1 * speed) for speed in (slow, fast))
    weights, test_weights = (FAST.pdf(speed) / SLOW.pdf(speed) for speed in (slow, fast))
    return {
        "unweighted": np.mean(errors <= conformal_quantile(scores, ALPHA)),
        "weighted": np.mean(errors <= weighted_quantile(scores, weights, test_weights, ALPHA)),
        "effective share of the scores": effective_sample_size(weights) / n,
    }


if __name__ == "__main__":
    for name, share in coverages().items():
        print(f"{name}: {share:.1%}")
