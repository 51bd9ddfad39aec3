"""Predictions as a table, one row per agent, mode and time; and from there to a `Frame`."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

from conformal_ros.config.settings import CLASSES, MAX_HORIZON
from conformal_ros.core.data.frame import AGENT, MAX_AGENTS, PATH, Frame, agent_ids, too_many
from conformal_ros.core.data.method import SECOND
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
        table = np.empty((*grid, now.shape[1]))
        ahead = checked(name, values, n, *modes, steps, now.shape[1])
        table[:, :, 0], table[:, :, 1:] = now[:, None], ahead.reshape(table[:, :, 1:].shape)
        return np.moveaxis(table, -1, 0)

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
    table = {name: np.broadcast_to(column, grid)[keep] for name, column in columns.items()}
    return {"id": agent_ids(ids)[np.nonzero(keep)[0]], **table}


def check_leads(leads: Array, name: str) -> None:
    """Refuse leads that lie beyond any horizon, which are in the wrong unit or on another clock."""
    if (leads > AT_STAMP).any() and (first := leads[leads > AT_STAMP].min()) > MAX_HORIZON:
        raise InputError(f"{name} starts at {first:g}, but must be seconds ahead")
    if len(leads) and leads.max() < -MAX_HORIZON:
        raise InputError(f"{name} ends at {leads.max():g}, but must be seconds ahead")


def check_probabilities(values: Array, name: str) -> None:
    if (values < 0).any():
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


def frame_from_columns(stamp: int, frame_id: str, columns: Columns) -> Frame:
    """A frame from the columns of a prediction table, whose rows may come in any order."""
    check_leads(columns["t"], "the time after the header's stamp")
    rows = len(columns["t"])
    keys = np.ascontiguousarray(columns["id"]).view("<u8").reshape(rows, 2)
    order, agent_starts, path_starts = _sort(
        keys, columns.get("mode", np.zeros(rows)), columns["t"]
    )
    if len(agent_starts) > MAX_AGENTS:
        raise too_many("agents", len(agent_starts), MAX_AGENTS)

    def column(name: str, default: float = np.nan) -> Array:
        return columns[name][order].astype(float) if name in columns else np.full(rows, default)

    def stacked(names: Sequence[str]) -> Array | None:
        complete = all(name in columns for name in names)
        return np.stack([column(name) for name in names], axis=1) if complete else None

    paths = np.zeros(len(path_starts), PATH)
    paths["first_point"], paths["points"] = path_starts, np.diff(path_starts, append=rows)
    check_probabilities(probability := column("probability", 1.0), "'probability'")
    # From the last row that gives one, since the row at the stamp may stand for all modes.
    last_given = np.maximum.accumulate(np.where(np.isnan(probability), 0, np.arange(rows)))
    last_points = paths["first_point"] + paths["points"] - 1
    paths["probability"] = probability[np.maximum(last_given[last_points], path_starts)]

    # An agent is described by its row nearest to the stamp.
    distance = np.abs(column("t"))
    agent_of_row = np.searchsorted(agent_starts, np.arange(rows), "right")
    now = np.lexsort((distance, agent_of_row))[agent_starts]
    agents = np.zeros(len(agent_starts), AGENT)
    agents["id"], agents["observed"] = keys[order[now]], distance[now] <= AT_STAMP
    for name, field in AGENT_COLUMNS.items():
        agents[field] = column(name)[now]
    agents["label"] = np.nan_to_num(column("label", 0)[now]).clip(-1, 255)
    agents["first_path"] = np.searchsorted(path_starts, agent_starts)
    agents["paths"] = np.diff(agents["first_path"], append=len(paths))

    as_given = np.argsort(order[agent_starts], kind="stable")
    points = np.stack([column(name) for name in ("t", "x", "y", "yaw")], axis=1)
    spreads = stacked(COVARIANCE_COLUMNS), stacked(QUANTILE_COLUMNS)
    tracks_only = bool((distance <= AT_STAMP).all())
    return Frame(stamp, frame_id, agents[as_given], paths, points, *spreads, tracks_only)


def _sort(keys: Array, mode: Array, t: Array) -> tuple[Array, Array, Array]:
    """The order of rows by agent, mode and time, and where in it each agent and path starts.

    Rows that repeat an id, mode and time belong to a second agent that goes by the same id.
    """

    def changes(order: Array, *columns: Array) -> Array:
        changed: Array = np.arange(len(order)) == 0
        for column in columns:
            changed[1:] |= column[order[1:]] != column[order[:-1]]
        return changed

    ids = keys[:, 0], keys[:, 1]
    order = np.lexsort((t, mode, *ids))
    position, twin = np.arange(len(order)), np.zeros(len(order), int)
    twin[order] = position - np.maximum.accumulate(position * changes(order, t, mode, *ids))
    if twin.any():
        order = np.lexsort((t, mode, twin, *ids))
    new_agent = changes(order, twin, *ids)
    return order, np.flatnonzero(new_agent), np.flatnonzero(new_agent | changes(order, mode))


def _numbers(name: str, values: npt.ArrayLike | None) -> Array:
    """Masked values are NaN."""
    try:
        if type(values) is np.ndarray:
            return values.astype(float, copy=False)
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
