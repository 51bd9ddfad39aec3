"""The settings in the form that kernels read: one record of numbers and flags."""

import functools

import numpy as np

from conformal_ros.config.settings import CLASSES, MAX_SPEED_BANDS, Settings
from conformal_ros.jit import Record, inlined

LABELS = len(CLASSES)
PEDESTRIAN = CLASSES.index("pedestrian")
SECOND = 10**9  # stamps are integers, in nanoseconds

_NUMBERS = ("step", "gain", "confidence", "min_radius", "carry_time", "set_off_acceleration")
_COUNTS = ("steps", "axes", "thresholds", "shares")  # as `Settings` defines them
_BY_CLASS = ("top_speed", "top_acceleration", "body_length", "body_width")
METHOD = np.dtype(
    [
        *((name, "f8") for name in _NUMBERS),
        *((name, "i8") for name in (*_COUNTS, "step_ns", "bands", "by_source", "by_class")),
        ("memory", "f8"),  # seconds for which scores are kept
        ("cuts", "f8", (MAX_SPEED_BANDS + 1,)),  # m/s between speed bands
        ("alpha", "f8", (LABELS,)),
        *((name, "f8", (LABELS,)) for name in _BY_CLASS),
        ("round", "u1", (LABELS,)),
        *((name, "?") for name in ("box", "disc", "top_mode_only", "frozen")),
        ("whole_futures", "?"),  # alpha bounds a miss at any step, and not the misses of steps
        ("tube", "?"),  # and a prediction has one score for all its steps
        ("signed_scores", "?"),  # the scale's scores can be negative
    ],
    align=True,
)


class _Method(np.void):  # type: ignore[misc]
    @functools.cached_property
    def data(self) -> memoryview:
        """numba reads this at every call, and numpy would build a format string each time."""
        return np.frombuffer(super().data, np.uint8).data


def method_of(settings: Settings, signed_scores: bool) -> Record:
    method = np.zeros(1, (_Method, METHOD))[0]
    for name in (*_NUMBERS, *_COUNTS, "frozen", "whole_futures"):
        method[name] = getattr(settings, name)
    method["step_ns"] = round(settings.step * SECOND)
    method["memory"] = 60.0
    method["bands"] = len(settings.speed_cuts) + 1
    method["by_source"] = "source" in settings.group_by
    method["by_class"] = "class" in settings.group_by
    method["cuts"][: len(settings.speed_cuts)] = settings.speed_cuts
    method["alpha"] = settings.alphas
    for name in _BY_CLASS:
        method[name] = [getattr(settings, name)[label] for label in CLASSES]
    method["box"], method["disc"] = settings.shape == "box", settings.shape == "disc"
    method["top_mode_only"], method["signed_scores"] = settings.modes == "top", signed_scores
    method["round"] = [label in settings.round_bodies for label in CLASSES]
    method["tube"] = settings.coverage == "tube"
    return method


@inlined
def lead_of(method: Record, step: int) -> float:
    """Seconds ahead of the stamp. Steps count from 0, which is one `step` ahead."""
    return (step + 1) * method.step  # type: ignore[no-any-return]


@inlined
def threshold_index(method: Record, step: int, axis: int) -> int:
    """Which of a group's thresholds sizes this step's length (axis 0) or width (axis 1)."""
    if method.thresholds == 1:
        return 0
    return step if method.axes == 1 else 2 * step + axis
