"""The figures that are means over predictions. To add one, add it here.

The report then shows it, and summary.json has it overall and for each group, class and motion.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from conformal_ros.jit import Array
from conformal_ros.offline.metrics.futures import Futures, lengths


class Figure(NamedTuple):
    title: str
    value: Callable[[Futures], Any]  # for each future
    among: Callable[[Futures], Array] = lambda f: f.complete  # which of them count
    is_share: bool = False


def _pulls_away(f: Futures) -> Array:
    mean_speed = lengths(f.truth[:, -1]) / f.settings.horizon
    still = f.now["speed"] <= f.settings.moving_speed
    return still & (mean_speed > f.settings.moving_speed) & ~f.pathless  # type: ignore[no-any-return]


def _pinball_loss(f: Futures) -> Array:
    """The mean over the four quantiles and the steps."""
    if f.settings.scale != "quantiles":
        return np.full(len(f.now), np.nan)
    centres = f.predicted[f.first] + f.top["shift_x"] + 1j * f.top["shift_y"]
    error, level = f.truth - centres, f.settings.quantile_level
    axes = (error.real, f.top["base_length"]), (error.imag, f.top["base_width"])
    inside = np.array([half + side * off for off, half in axes for side in (1, -1)])
    return np.maximum(level * inside, (level - 1) * inside).mean(axis=(0, 2))  # type: ignore[no-any-return]


FIGURES = {
    "coverage_of_complete_futures": Figure(
        "complete futures held at every step", lambda f: f.misses == 0, is_share=True
    ),
    "coverage_between_steps": Figure(
        "and at every observation between the steps",
        lambda f: f.top["held_between"].all(axis=1),
        is_share=True,
    ),
    "coverage_as_far_as_seen": Figure(
        "all futures held as far as they were seen",
        lambda f: f.misses == 0,
        lambda f: f.seen > 0,
        is_share=True,
    ),
    "coverage_of_pull_aways": Figure(
        "pull-aways held: still, then moving (not promised)",
        lambda f: f.misses == 0,
        _pulls_away,
        is_share=True,
    ),
    "fallback_share": Figure(
        "complete futures on the fallback bound", lambda f: f.fallback, is_share=True
    ),
    "area": Figure(
        "area of the other regions, m²",
        lambda f: f.areas.mean(axis=1),
        lambda f: f.complete & ~f.fallback,
    ),
    "ade": Figure("ADE of the likeliest mode, m", lambda f: f.errors[f.first].mean(axis=1)),
    "fde": Figure("FDE of the likeliest mode, m", lambda f: f.errors[f.first, -1]),
    "min_ade": Figure("ADE of the best mode, m", lambda f: f.least(f.errors.mean(axis=1))),
    "min_fde": Figure("FDE of the best mode, m", lambda f: f.least_errors[:, -1]),
    "pinball_loss": Figure("pinball loss of the predictor's quantiles, m", _pinball_loss),
}


def by_lead(f: Futures) -> dict[str, tuple[Array, Array]]:
    """The figures of each step: values, and which of them count, both (futures, steps)."""
    sized = f.is_seen & ~(f.fallback | f.pathless)[:, None]
    return {
        "coverage": (f.top["held"], f.is_seen),
        "half_length": (f.top["half_length"], sized),
        "half_width": (f.top["half_width"], sized),
        "area": (f.areas, sized),
        "error": (f.errors[f.first], sized),
    }
