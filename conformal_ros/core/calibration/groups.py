"""How agents are split into groups: by source, class, speed band and whether they have a path."""

import itertools
from collections.abc import Sequence

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.method import LABELS
from conformal_ros.jit import Record, inlined

TALLIES = (
    *("issued", "borrowed", "fallback"),  # predictions published
    "unbounded",  # of the fallbacks, those for which ACI asked for an infinite region
    *("closed", "unresolved"),  # predictions that stopped waiting; those with no step seen
    *("weight", "misses"),  # in the terms of `coverage`: futures, or steps
    *("complete", "complete_missed"),  # futures that were seen at every step
    *("moving", "exact"),  # first steps of moving agents; those that were exactly as predicted
    "fallback_misses",
    "saturated",  # misses that found theta at its limit
)
GROUP = np.dtype(
    [
        *((name, "f8") for name in TALLIES),
        ("in_flight", "f8"),
        ("peak", "f8"),  # of in_flight, fading
        ("growth", "f8"),  # learned: added to the power of the lead in sigma
        ("aspect", "f8"),  # learned: half the log of length / width
        ("stretch", "f8"),  # exp(aspect)
        ("mean_log_step", "f8"),  # weighted by area
        ("stamp", "i8"),  # of the last message that used the group,
        ("settled", "i8"),  # and that message's number
    ]
)


def group_count(settings: Settings, sources: int) -> int:
    sources = sources if "source" in settings.group_by else 1
    return sources * LABELS * (len(settings.speed_cuts) + 1) * 2


@inlined
def group_of(method: Record, source: int, label: int, band: int, pathless: bool) -> int:
    kind = source * method.by_source * LABELS + label * method.by_class
    return (kind * method.bands + band) * 2 + pathless  # type: ignore[no-any-return]


@inlined
def label_of(method: Record, group: int) -> int:
    return group // (2 * method.bands) % LABELS  # type: ignore[no-any-return]


@inlined
def band_of(method: Record, group: int) -> int:
    return group // 2 % method.bands  # type: ignore[no-any-return]


@inlined
def is_above(speed: float, cut: float, was_above: bool) -> bool:
    """Hysteresis: an agent passes a cut at once, but falls back only when it is clearly slower."""
    return speed > (cut - min(0.3 * cut, 0.5) if was_above else cut)


def group_names(settings: Settings, sources: Sequence[str]) -> list[str]:
    """A name for each group, in order, such as 'car, moving'."""
    cuts = settings.speed_cuts
    if not settings.speed_bands:
        bands = ["still", "moving"] if cuts else [""]
    else:
        bands = [f"{a:g} to {b:g} m/s" for a, b in itertools.pairwise([0, *cuts])]
        bands.append(f"over {cuts[-1]:g} m/s")
    parts = itertools.product(
        sources if len(sources) > 1 and "source" in settings.group_by else [""],
        CLASSES if "class" in settings.group_by else [""] * LABELS,
        bands,
        ["", "no path"],
    )
    return [", ".join(filter(None, names)) or "all" for names in parts]
