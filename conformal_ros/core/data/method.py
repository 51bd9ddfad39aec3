"""The settings in the form that kernels read: one record of numbers."""

import numpy as np

from conformal_ros.config.settings import CLASSES, MAX_SPEED_BANDS, PARAMETERS, Settings
from conformal_ros.jit import Record, inlined

# Each choice is its position in the parameter's declaration.
TUBE, BONFERRONI, PER_STEP, AVERAGE = range(4)
TRACKING, ACI, WINDOW_ONLY, FROZEN = range(4)
DISC, ELLIPSE, BOX = range(3)
LEARNED, LEAD, COVARIANCE, QUANTILES = range(4)
ALL_MODES, TOP_MODE, APS = range(3)

LABELS = len(CLASSES)
PEDESTRIAN = CLASSES.index("pedestrian")
SECOND = 10**9  # stamps are integers, in nanoseconds

_CHOICES = ("coverage", "adaptation", "shape", "scale", "modes")
_NUMBERS = ("step", "gain", "confidence", "min_radius")
METHOD = np.dtype(
    [
        *((name, "i8") for name in _CHOICES),
        *((name, "f8") for name in _NUMBERS),
        ("steps", "i8"),
        ("step_ns", "i8"),
        ("axes", "i8"),  # 2 if the length and the width of a box are calibrated apart
        ("channels", "i8"),  # thresholds per group; with APS, the mode set's comes after these
        ("shares", "i8"),  # equal parts into which alpha is split
        ("by_source", "i8"),
        ("by_class", "i8"),
        ("bands", "i8"),
        ("cuts", "f8", (MAX_SPEED_BANDS + 1,)),  # m/s between bands
        ("alpha", "f8", (LABELS,)),
        ("top_speed", "f8", (LABELS,)),
    ]
)


def method_of(settings: Settings) -> Record:
    method = np.zeros(1, METHOD)[0]
    for name in _CHOICES:
        method[name] = PARAMETERS[name].choices.index(getattr(settings, name))
    for name in (*_NUMBERS, "steps", "axes", "channels", "shares"):
        method[name] = getattr(settings, name)
    method["step_ns"] = round(settings.step * SECOND)
    method["by_source"] = "source" in settings.group_by
    method["by_class"] = "class" in settings.group_by
    method["bands"] = len(settings.speed_cuts) + 1
    method["cuts"][: len(settings.speed_cuts)] = settings.speed_cuts
    method["alpha"] = settings.alphas
    method["top_speed"] = [settings.top_speed[name] for name in CLASSES]
    return method


@inlined
def lead_of(method: Record, step: int) -> float:
    """Seconds ahead of the stamp. Steps count from 0, which is one `step` ahead."""
    return (step + 1) * method.step  # type: ignore[no-any-return]


@inlined
def channel_of(method: Record, step: int, axis: int) -> int:
    """Which of a group's thresholds sizes this step's length (axis 0) or width (axis 1)."""
    if method.coverage == TUBE or method.coverage == AVERAGE:
        return 0
    return step if method.axes == 1 else 2 * step + axis
