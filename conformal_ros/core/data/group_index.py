"""What a group's index stands for: ((source × classes + class) × bands + band) × 2 + no path."""

import itertools
from collections.abc import Sequence
from typing import Any

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.method import LABELS
from conformal_ros.jit import Record, inlined


def group_count(settings: Settings, sources: int) -> int:
    sources = sources if "source" in settings.group_by else 1
    return sources * LABELS * (len(settings.speed_cuts) + 1) * 2


@inlined
def label_of(method: Record, group: int) -> int:
    return group // (2 * method.bands) % LABELS  # type: ignore[no-any-return]


@inlined
def band_of(bands: int, group: Any) -> Any:
    return group // 2 % bands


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
