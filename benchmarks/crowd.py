"""Avoidable contacts against the time that a crossing takes, for regions and for margins.

It also draws docs/contacts.png.
"""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.crossings import Crowd, Rater
from benchmarks.perception import SETUPS, perceived, predicted_points, regions, with_margin
from conformal_ros import RegionReader, Regions
from examples.crowd_planner import LEADS, ROBOT
from support.needs import ROOT, SHARED
from support.scenes import Scene

CROSSINGS, SEED = 200, 1  # in each scene
WEIGHTS = (5, 15, 50, 200)  # the planner's, which trace a curve of contacts against time
AT = 9.0  # seconds: the mean time at which curves are compared
MARGINS = {  # metres, and metres for each second of lead
    "Fixed margin": [(0.3, 0), (0.5, 0), (0.8, 0), (1.6, 0)],
    "Growing margin": [(0.1, 0.2), (0.2, 0.4), (0.2, 0.8), (0.6, 0.8)],
}
RESAMPLES = 300


def rater_of(tables: list[Regions]) -> Rater:
    def rater(n: int, _: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        reader, now = RegionReader(), tables[n].stamp / 1e9
        reader.update(tables[n])
        return lambda poses: reader.risk(poses, now + LEADS, now, ROBOT)

    return rater


def outcomes(path: Path, setup: str) -> dict[tuple, np.ndarray]:
    """For each bound, what `Crowd.cross` gives."""
    crowd, frames = Crowd(scene := Scene(path)), perceived(scene, setup)
    crossings, points = crowd.crossings(CROSSINGS, SEED), predicted_points(frames)
    found = {("Regions", ()): crowd.cross(crossings, WEIGHTS, rater_of(regions(frames)))}
    for kind, margins in MARGINS.items():
        for margin in margins:
            tables = [with_margin(table, *margin) for table in points]
            found[kind, margin] = crowd.cross(crossings, WEIGHTS, rater_of(tables))
    return found


def contacts_at_equal_time(outcome: np.ndarray) -> float:
    """A curve that ends sooner keeps its best. One that starts later does not qualify."""
    contacts, seconds = outcome.mean(axis=-1)
    order = seconds.argsort()
    return np.interp(AT, seconds[order], np.minimum.accumulate(contacts[order]), left=np.inf)


def draw(best: dict[str, dict[str, np.ndarray]]) -> None:
    figure = Figure((11, 2.9), layout="constrained")
    for axes, (setup, kinds) in zip(figure.subplots(1, 5, sharex=True), best.items(), strict=True):
        for kind, outcome in kinds.items():
            contacts, seconds = outcome.mean(axis=-1)
            error = 1.96 * outcome[0].std(axis=-1) / outcome.shape[-1] ** 0.5
            axes.errorbar(seconds, 100 * contacts, 100 * error, marker=".", label=kind)
        axes.set(title=setup, ylim=(0, None), xlim=(7, 11))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("Mean time to cross (s)", size="medium")
    figure.supylabel("Avoidable contacts (%)", size="medium")
    figure.savefig(ROOT / "docs/contacts.png", dpi=100)


def measure() -> list[list[str]]:
    if not (paths := sorted(SHARED.glob("data/trajectron/*.npz"))):
        return [["Not measured"], ["../shared/data/trajectron is absent"]]
    jobs, parts = list(product(paths, SETUPS)), defaultdict(list)
    with ProcessPoolExecutor() as pool:
        for (_, setup), found in zip(
            jobs, pool.map(outcomes, *zip(*jobs, strict=True)), strict=True
        ):
            for bound, outcome in found.items():
                parts[(setup, *bound)].append(outcome)
    pooled = {key: np.concatenate(found, axis=-1) for key, found in parts.items()}

    best, chosen = defaultdict(dict), {}
    for key in sorted(pooled, key=lambda key: -contacts_at_equal_time(pooled[key])):
        best[key[0]][key[1]], chosen[key[:2]] = pooled[key], key[2]
    kinds = ("Regions", *MARGINS)
    draw(best := {setup: {kind: best[setup][kind] for kind in kinds} for setup in SETUPS})

    # The first draw is the crossings themselves. All bounds share each draw.
    count = CROSSINGS * len(paths)
    draws = [np.arange(count), *np.random.default_rng(0).integers(count, size=(RESAMPLES, count))]
    contacts = {
        setup: np.array(
            [[contacts_at_equal_time(o[..., d]) for d in draws] for o in found.values()]
        )
        for setup, found in best.items()
    }
    contacts["**All five**"] = np.mean(list(contacts.values()), axis=0)
    rows = [["Perception", *kinds, "Fewer than the fixed", "Best margins"]]
    for setup, found in contacts.items():
        margins = [
            f"{a:g} m + {b:g} m/s" for a, b in (chosen.get((setup, k), (0, 0)) for k in MARGINS)
        ]
        cells = map(with_interval, [*found, 1 - found[0] / found[1]])
        rows.append([setup, *cells, "; ".join(margins).replace(" + 0 m/s", "") * (setup in SETUPS)])
    return rows


def with_interval(draws: np.ndarray) -> str:
    low, high = 100 * np.quantile(draws[1:], [0.025, 0.975], method="nearest")
    return f"{draws[0]:.1%} ({low:.1f} to {high:.1f})"
