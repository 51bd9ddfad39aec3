"""The spread of an agent's error, from which planners work out the probability of contact.

It must not depend on alpha. So it is a fixed share of the half axis that the *usual* threshold
would give: the one that a tenth of the group's recent scores exceed.
"""

from conformal_ros.core.calibration.quantiles import MIN_QUANTILE, Quantiles, window_of
from conformal_ros.core.calibration.rank import conformal_rank
from conformal_ros.core.calibration.windows import LOWER, select, window_size
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import USUAL_ALPHA, USUAL_SPREAD
from conformal_ros.jit import Array, Record, inlined, outlined

_SMALL = 1000  # scores, in a window that is cheap to read at any rank
# How much larger an ellipse's scores are than a box's, and those of whole futures than a step's.
_ELLIPSE, _TUBE = 1.1, 1.2


@outlined
def read_usual(quantiles: Quantiles, in_use: Array, now: int, method: Record) -> None:
    """Set `usual` in the thresholds of the groups in use, which have just been read."""
    for g in in_use:
        for t, threshold in enumerate(quantiles.thresholds[g]):
            if threshold.lender >= 0:
                threshold.usual = _usual(quantiles, threshold.lender, t, now, method)


@inlined
def _usual(quantiles: Quantiles, g: int, t: int, now: int, method: Record) -> float:
    """A second rank of a large window is read only once a second, and the windows take turns."""
    threshold, windows, w = (
        quantiles.thresholds[g, t],
        quantiles.windows,
        window_of(quantiles, g, t),
    )
    size = window_size(windows, w)
    rank = conformal_rank(size, USUAL_ALPHA)
    is_cheap = size < _SMALL or rank == windows.sizes[w, LOWER]  # where Q was read
    second = (now + w * (SECOND // 10)) // SECOND
    if is_cheap or second != threshold.usual_at or not threshold.usual:
        usual = select(windows, w, rank)
        usual = usual if method.signed_scores else max(usual, MIN_QUANTILE)
        lack = max(1 / ((size * quantiles.novelty[g] + 1) * USUAL_ALPHA), 1.0)  # as Q is widened
        factor = lack**0.5 * (_ELLIPSE if method.box else 1) * (1 if method.tube else _TUBE)
        threshold.usual, threshold.usual_at = usual + abs(usual) * (factor - 1), second
    return threshold.usual  # type: ignore[no-any-return]


@inlined
def spread_of(region: Record, threshold: Record, cap: float, method: Record) -> float:
    """As a share of the region's own half axes."""
    usual = region.base_length + threshold.usual * region.sigma_length
    return USUAL_SPREAD * max(min(usual, cap), method.min_radius) / region.half_length  # type: ignore[no-any-return]
