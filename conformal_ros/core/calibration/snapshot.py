"""A calibration as plain arrays, which do not depend on how the engine lays out its memory."""

from collections.abc import Mapping, Sequence

import numpy as np

from conformal_ros.core.calibration.thresholds import Calibration, score_counts
from conformal_ros.core.calibration.windows import fill, scores_of
from conformal_ros.jit import Array

_LEARNED = {
    "groups": ("growth", "aspect", "peak"),
    "channels": ("theta", "alpha_shift", "crest"),
    "fits": ("gram", "moment", "weights"),
}


def snapshot(calibration: Calibration) -> dict[str, Array]:
    """Copy what the groups in use have learned. Each array but `scores` has a row per group."""
    windows, counts = calibration.windows, score_counts(calibration)
    used = np.flatnonzero(counts.any(axis=1) | calibration.fits["gram"][:, 0, 0, 0].astype(bool))
    scores = [scores_of(windows, w) for w in np.flatnonzero(counts).tolist()]
    return {
        "group": used,
        "counts": counts[used],
        "scores": np.concatenate([np.zeros(0), *scores]),
        **{
            name: getattr(calibration, table)[name][used]
            for table, names in _LEARNED.items()
            for name in names
        },
    }


def restore(calibration: Calibration, arrays: Mapping[str, Array], groups: Sequence[int]) -> None:
    """Put a snapshot into an empty calibration, its rows at `groups`."""
    for table, names in _LEARNED.items():
        for name in names:
            getattr(calibration, table)[name][groups] = arrays[name]
    channels = calibration.channels.shape[1]
    windows = [g * channels + c for g in groups for c in range(channels)]
    parts = np.split(arrays["scores"].astype(float), np.cumsum(arrays["counts"]))[:-1]
    for window, scores in zip(windows, parts, strict=True):
        fill(calibration.windows, window, scores)
