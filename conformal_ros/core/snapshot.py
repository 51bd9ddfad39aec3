"""What an engine has learned, as plain arrays that do not depend on its layout in memory."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from conformal_ros.core.calibration.quantiles import window_of
from conformal_ros.core.calibration.windows import Windows, fill, scores_of
from conformal_ros.core.data.group_index import group_count
from conformal_ros.core.engine import Engine
from conformal_ros.core.model.network import features
from conformal_ros.errors import InputError
from conformal_ros.jit import Array

# A network of version 1 has scores from its own training data, which are too small. Where hits can
# wear a margin away, theta starts this much higher. Elsewhere the scores grow by this factor.
_OLD_THETA, _OLD_SCORES = 1.0, 1.4


def snapshot(engine: Engine) -> dict[str, Array]:
    """A copy, for the groups in use. Each has a row in every array but `scores`, `heard` and
    the model's.
    """
    records = engine.calibration.groups.records
    restored = engine.calibration.quantiles.windows.pushed.reshape(len(records), -1).any(axis=1)
    groups = np.flatnonzero(records["issued"] + records["peak"] + restored)
    scores = [[scores_of(*window) for window in _windows(engine, g)] for g in groups.tolist()]
    counts = np.array([[*map(len, windows)] for windows in scores], int)
    return {
        "group": groups,
        **({"heard": np.array(engine.heard, np.int64)} if engine.heard else {}),
        "counts": counts.reshape(len(groups), len(_windows(engine, 0))),
        "scores": np.concatenate([np.zeros(0), *itertools.chain(*scores)]),
        **{name: array[groups] for name, array in _state(engine).items()},
        **{name: array.copy() for name, array in engine.scale.model.items()},
    }


def restore(engine: Engine, arrays: Mapping[str, Array], sources: Sequence[int]) -> None:
    """Put a snapshot into a new engine. `sources` has the engine's index of each of its sources."""
    arrays, each = _migrated(arrays, engine), group_count(engine.settings, 1)
    groups = [sources[g // each] * each + g % each for g in arrays["group"].tolist()]
    for name, array in _state(engine).items():
        if name in arrays or name in engine.scale.state:  # the rest have good starting values
            array[groups] = arrays[name][:, : array.shape[1]] if array.ndim > 1 else arrays[name]
    for name, array in engine.scale.model.items():
        array[:] = arrays[name].reshape(array.shape)
    engine.heard.extend(arrays["heard"].tolist() if "heard" in arrays else ())
    windows = [window for g in groups for window in _windows(engine, g)]
    parts = np.split(arrays["scores"].astype(float), np.cumsum(arrays["counts"]))[:-1]
    for window, scores in zip(windows, parts, strict=True):
        fill(*window, scores)


def _migrated(arrays: Mapping[str, Array], engine: Engine) -> Mapping[str, Array]:
    """With a network for today's features. One that names no version has the first."""
    if "network" not in arrays or features.VERSION in arrays.get("features", ()):
        return arrays
    if "features" in arrays:
        raise InputError(f"its network has features of version {arrays['features'][0]}")
    newer = {
        "network": features.from_version_1(arrays["network"]),
        "features": np.array([features.VERSION]),
    }
    if "theta" in engine.calibration.adaptation.state:
        newer["theta"] = np.full((len(arrays["group"]), engine.settings.thresholds), _OLD_THETA)
    else:
        newer["scores"] = _OLD_SCORES * arrays["scores"]
    return {**arrays, **newer}


def shuffle_scores(arrays: Mapping[str, Array]) -> None:
    """Put each window of a snapshot in random order, so that its newest scores stand for all."""
    random = np.random.default_rng(0)
    for scores in np.split(arrays["scores"], np.cumsum(arrays["counts"])):
        random.shuffle(scores)


def adopt_shape(engine: Engine, teacher: Engine) -> None:
    """Take all that a teacher learned about where regions lie, but nothing about their size."""
    if engine.mode_sets and teacher.mode_sets:
        engine.mode_sets.quantiles = teacher.mode_sets.quantiles
    learned = teacher.scale.state | teacher.scale.model
    for name, array in (engine.scale.state | engine.scale.model).items():
        array[...] = learned[name]


def add_score(engine: Engine, group: int, threshold: int, score: float) -> None:
    fill(*_windows(engine, group)[threshold], np.array([score]))


def _state(engine: Engine) -> dict[str, Array]:
    calibration = engine.calibration
    ours = {"peak": calibration.groups.records["peak"], "novelty": calibration.quantiles.novelty}
    return ours | calibration.adaptation.state | engine.scale.state


def _windows(engine: Engine, g: int) -> list[tuple[Windows, int]]:
    """One for each of a group's thresholds, and then that of its mode sets."""
    owners = [owner.quantiles for owner in (engine.calibration, engine.mode_sets) if owner]
    return [(q.windows, window_of(q, g, t)) for q in owners for t in range(q.thresholds.shape[1])]
