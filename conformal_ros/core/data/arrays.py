"""Predictions as a table, one row per agent, mode and time; and from there to a `Frame`."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

from conformal_ros.config.settings import CLASSES, MAX_HORIZON
from conformal_ros.core.data.frame import YAW, Frame, T, X, Y, agent_ids
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.row_groups import group_rows
from conformal_ros.errors import InputError
from conformal_ros.jit import Array

COVARIANCE_COLUMNS = ("cov_xx", "cov_xy", "cov_yy")
QUANTILE_COLUMNS = ("x_lo", "x_hi", "y_lo", "y_hi")
AGENT_COLUMNS = {
    **{name: name for name in ("x", "y", "yaw", "vx", "vy")},
    "body_length": "length",
    "body_width": "width",
}
_SYNONYMS = {
    "car": ("vehicle", "van", "cars", "vehicles"),
    "truck": ("lorry", "trucks"),
    "motorcycle": ("motorbike", "motorcyclist"),
    "bicycle": ("bike", "cyclist"),
    "pedestrian": (
        "person",
        "ped",
        "human",
        "people",
        "persons",
        "humans",
        "pedestrians",
        "walker",
    ),
    "animal": ("dog", "cat"),
    "unknown": ("",),
}
LABEL_OF = {
    word: label
    for label, name in enumerate(CLASSES)
    for word in (name, str(label), f"{label}.0", *_SYNONYMS.get(name, ()))
}
AT_STAMP = 2e-3  # seconds: a row this near to the stamp counts as the present

Columns = Mapping[str, Array]


def prediction_columns(
    ids: Sequence[object],
    positions: npt.ArrayLike,
    paths: npt.ArrayLike | None = None,
    leads: npt.ArrayLike = (),
    *,
    probabilities: npt.ArrayLike | None = None,
    labels: Sequence[int | str] | None = None,
    velocities: npt.ArrayLike | None = None,
    yaws: npt.ArrayLike | None = None,
    sizes: npt.ArrayLike | None = None,
    covariances: npt.ArrayLike | None = None,
    quantiles: npt.ArrayLike | None = None,
) -> dict[str, Array]:
    """Lay out a predictor's arrays as the columns of a prediction table.

    Args:
        ids: (agents,) names, numbers or UUIDs.
        positions: (agents, 2) where they are now, in metres.
        paths: (agents, modes, steps, 2) or (agents, steps, 2). NaN ends a path, so it can pad one.
            With None, the node predicts.
        leads: (steps,) seconds ahead of each point of a path.
        probabilities: (agents, modes).
        labels: (agents,) class names, or Autoware's numbers for them.
        velocities: (agents, 2) in m/s.
        yaws: (agents,) headings in radians.
        sizes: (agents, 2) length and width.
        covariances: like `paths`, but ending in xx, xy, yy.
        quantiles: like `paths`, but ending in x_lo, x_hi, y_lo, y_hi.
    """
    times = np.append(0.0, () if paths is None else leads)
    check_leads(times, "'leads'")
    if not ((times >= 0).all() and (np.diff(times[1:]) > 0).all()):
        raise InputError("'leads' must be seconds ahead, in increasing order")
    n, steps = len(ids), len(times) - 1
    paths = np.empty((n, steps, 2)) if paths is None and not steps else _numbers("paths", paths)
    modes = (np.shape(paths)[1],) if np.ndim(paths) == 4 else ()
    grid = (n, *(modes or (1,)), steps + 1)

    def checked(name: str, values: npt.ArrayLike, *shape: int) -> Array:
        array = _numbers(name, values)
        if array.shape != shape and (n or array.size):
            raise InputError(f"'{name}' has shape {array.shape}; ids and leads call for {shape}")
        return array.reshape(shape)

    def along_paths(name: str, values: npt.ArrayLike, now: Array) -> Array:
        table = np.empty((now.shape[1], *grid))
        ahead = checked(name, values, n, *modes, steps, len(table))
        table[..., 0] = now.T[:, :, None]
        table[..., 1:] = ahead.reshape(*grid[:2], steps, len(table)).transpose(3, 0, 1, 2)
        return table

    def per_agent(name: str, values: npt.ArrayLike) -> Array:
        return checked(name, values, n, 2).T[:, :, None, None]

    here = checked("positions", positions, n, 2)
    x, y = along_paths("paths", paths, here)
    columns = {"mode": np.arange(grid[1], dtype=np.uint16)[:, None], "t": times, "x": x, "y": y}
    if probabilities is not None:
        given = checked("probabilities", probabilities, n, *modes)
        check_probabilities(given, "'probabilities'")
        columns["probability"] = given.reshape(*grid[:2], 1)
    if labels is not None:
        numbers = checked("labels", [_label(label) for label in labels], n)
        columns["label"] = numbers.astype(np.uint8)[:, None, None]
    if velocities is not None:
        columns["vx"], columns["vy"] = per_agent("velocities", velocities)
    if yaws is not None:  # at the stamp only, since it may turn along its paths
        now = checked("yaws", yaws, n)[:, None, None]
        columns["yaw"] = np.where(times == 0, now, np.nan)
    if sizes is not None:
        columns["body_length"], columns["body_width"] = per_agent("sizes", sizes)
    if covariances is not None:
        spread = along_paths("covariances", covariances, np.zeros((n, 3)))
        columns |= zip(COVARIANCE_COLUMNS, spread, strict=True)
    if quantiles is not None:
        spread = along_paths("quantiles", quantiles, here.repeat(2, axis=1))
        columns |= zip(QUANTILE_COLUMNS, spread, strict=True)

    keep = np.ones(grid, bool)
    keep[np.isnan(x[:, :, 1:]).all(axis=2)] = False
    keep[:, :, 1:][:, :, times[1:] == 0] = False  # `positions` already says that
    keep[:, :1, 0] = True
    kept = slice(None) if keep.all() else np.flatnonzero(keep)
    table = {name: np.full(grid, column).ravel()[kept] for name, column in columns.items()}
    return {"id": agent_ids(ids).repeat(keep.sum(axis=(1, 2)), axis=0), **table}


def check_leads(leads: Array, name: str) -> None:
    """Refuse leads that lie beyond any horizon, which are in the wrong unit or on another clock."""
    if not len(leads) or -MAX_HORIZON <= (last := leads[leads.argmax()]) <= MAX_HORIZON:
        return
    if (leads > AT_STAMP).any() and (first := leads[leads > AT_STAMP].min()) > MAX_HORIZON:
        raise InputError(f"{name} starts at {first:g}, but must be seconds ahead")
    if last < -MAX_HORIZON:
        raise InputError(f"{name} ends at {last:g}, but must be seconds ahead")


def check_probabilities(values: Array, name: str) -> None:
    if np.count_nonzero(values < 0):
        raise InputError(f"{name} has negative values: give probabilities, not their logs")


def frame_from_arrays(
    time: float,
    ids: Sequence[object],
    positions: npt.ArrayLike,
    paths: npt.ArrayLike | None = None,
    leads: npt.ArrayLike = (),
    *,
    frame_id: str = "map",
    **details: npt.ArrayLike,
) -> Frame:
    """A frame at `time`, in seconds. The other arguments are those of `prediction_columns`."""
    columns = prediction_columns(ids, positions, paths, leads, **details)  # type: ignore[arg-type]
    frame = frame_from_columns(round(float(time) * SECOND), frame_id, columns)
    return dataclasses.replace(frame, tracks_only=paths is None)


def frame_from_columns(
    stamp: int, frame_id: str, columns: Columns, sent: Array | None = None
) -> Frame:
    """A frame from the columns of a prediction table, whose rows may come in any order.

    An id is 16 bytes of any type. `sent` is as in `Frame`, but for every row.
    """
    rows = len(columns["t"])
    keys = np.array(columns["id"], order="C").view("<u8").reshape(rows, 2)
    mode, t, probability = (
        np.array(columns[name], float) if name in columns else np.ones(rows)
        for name in ("mode", "t", "probability")
    )
    check_leads(t, "the time after the header's stamp")
    order, now, agents, paths = group_rows(keys, mode, t, probability)
    check_probabilities(paths["probability"], "'probability'")
    points = np.empty((rows, 4))
    points[:, T], points[:, X], points[:, Y] = t, columns["x"], columns["y"]
    points[:, YAW] = columns.get("yaw", np.nan)
    points = points if isinstance(order, slice) else points.take(order, axis=0)

    # An agent is described by its row nearest to the stamp.
    agents["id"], agents["observed"] = keys[now], abs(t[now]) <= AT_STAMP
    for name, field in AGENT_COLUMNS.items():
        agents[field] = columns[name][now] if name in columns else np.nan
    labels = columns["label"][now].astype(float) if "label" in columns else np.zeros(len(now))
    agents["label"] = np.where((labels >= 0) & (labels < len(CLASSES)), labels, 0)

    def spread(names: Sequence[str]) -> Array | None:
        if not all(name in columns for name in names):
            return None
        return np.column_stack([columns[name][order] for name in names]).astype(float, order="C")

    spreads = spread(COVARIANCE_COLUMNS), spread(QUANTILE_COLUMNS)
    tracks_only = bool(abs(t).max(initial=0) <= AT_STAMP)
    sent = None if sent is None else sent[now].astype(float)
    return Frame(stamp, frame_id, agents, paths, points, *spreads, tracks_only, sent=sent)


def _numbers(name: str, values: npt.ArrayLike | None) -> Array:
    """Masked values are NaN."""
    try:
        if type(values) is np.ndarray:
            return values.astype(float, copy=False)
        if isinstance(values, list) and not any(map(np.ma.isMaskedArray, values)):
            return np.array(values, float)  # numpy.ma would make a mask for each element
        return np.ma.array(values, float).filled(np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"'{name}' must be numbers in rows of equal length; pad with NaN"
        ) from None


def _label(label: int | str | bytes | None) -> int:
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if label is None or isinstance(label, str):
        return LABEL_OF.get((label or "").strip().lower(), 0)
    return label if 0 <= label < len(CLASSES) else 0
