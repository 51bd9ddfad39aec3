"""Whether a table's numbers mean what its columns say.

ROS fixes the units and axes of a message, but nothing fixes a table's. So a table gets these checks
as well as those in `plausibility`, and they can look at all of it at once.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.method import PEDESTRIAN, SECOND
from conformal_ros.errors import InputError
from conformal_ros.offline.recordings.table_columns import DEGREE
from conformal_ros.offline.recordings.tracks_table import WITNESSES, TracksTable

_ENOUGH = 20  # rows or moves that make evidence
_MOVING = 0.5  # m/s
_CREEP = 0.002  # in degrees a second, this is over 200 m/s northwards
_STROLL = 0.2  # m/s; in most scenes someone goes faster
_SHORTEST_PERIOD = 0.004  # seconds between a tracker's outputs
_STEEPEST = 0.15  # a road's slope
_LONGEST_CAR = 6.0  # metres
_WIDEST_PERSON = 1.2  # metres; people are wider than long
_AGREEING = 0.95  # the cosine between most headings and the motion


def settle_yaws(tracks: TracksTable) -> None:
    """A heading may be radians, degrees or a compass's, so the motion must confirm one reading.

    If it does not, the column is left out. A yaw in a named unit, or within 2π, needs no proof.
    """
    if not (column := tracks.columns.get("yaw")):
        return
    if column.is_sure and (column.unit or not tracks.rows["yaw"].abs().max() > 2 * np.pi):
        return
    moves = _moves(_observed(tracks))
    moves = moves[moves["speed"] > _MOVING]
    course, units = np.arctan2(moves["dy"], moves["dx"]), [1] if column.unit else [1, DEGREE]
    units = [unit for unit in units if np.cos(unit * moves["yaw"] - course).median() > _AGREEING]
    if len(units) == 1:
        tracks.rows["yaw"] *= units[0]
    else:
        del tracks.rows["yaw"]
        tracks.notes.append(
            f"the motion does not confirm the column {column.header}, so bodies face any way; if "
            f"it turns from x towards y, give --columns yaw_deg={column.header}, or yaw_rad"
        )


def doubts_about(path: Path, tracks: TracksTable, settings: Settings) -> list[str]:
    """What may be misread, each with its remedy. Raises for what certainly is."""
    rows, (x, y, t) = _observed(tracks), (tracks.columns.get(name) for name in "xyt")
    moves, doubts = _moves(rows), []
    option = f"--columns x_m={x.header},y_m={y.header}" if x and y and not x.unit else ""
    if option and rows[["x", "y"]].abs().median().max() <= 360 and _top_pace(moves) < _CREEP:
        raise InputError(
            f"{path}: agents move steadily, but by under {_CREEP} a second: positions must be "
            f"metres, not degrees; project them, or if they are metres, give {option}"
        )
    if len(rows) >= _ENOUGH:
        doubts = [*_axes(rows)]
        if option and not doubts:  # speeds on the wrong axes say nothing
            remedy = f"convert them to metres on the ground, or name the unit, as in {option}"
            doubts = [f"{sign}: {remedy}" for sign in _unit_of_positions(rows, moves, settings)]
        doubts += [*_bodies(rows), *_velocities(moves)]
        if (rows.groupby("t")["scene"].nunique() > 1).any():
            doubts.append("several scenes share the same times: put each in a file of its own")
    if t and not t.unit:
        doubts += _unit_of_times(rows, t.header)
    return doubts


def _observed(tracks: TracksTable) -> pd.DataFrame:
    names = ["agent", "x", "y", "yaw", "lead", "label", "body_length", "body_width", *WITNESSES]
    rows = tracks.rows.reindex(columns=names)
    rows["t"] = (tracks.rows["stamp"] - tracks.rows["stamp"].min()) / SECOND
    return rows[~(rows["lead"] > 0) & np.isfinite(rows["x"] + rows["y"])].sort_values("t")


def _moves(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each agent and second, so that noise matters little.

    A move is `steady` if it is much like the one before, which jitter and jumps are not.
    """
    moves = rows.assign(second=rows["t"] // 1).drop_duplicates(["agent", "second"])
    change = moves.groupby("agent")[["t", "x", "y"]].diff()
    moves = moves.assign(dx=change["x"] / change["t"], dy=change["y"] / change["t"])
    moves["speed"] = np.hypot(moves["dx"], moves["dy"])
    turn = moves.groupby("agent")[["dx", "dy"]].diff()
    moves["steady"] = np.hypot(turn["dx"], turn["dy"]) < moves["speed"] / 2
    return moves[change["t"].between(0.5, 2)]


def _top_pace(moves: pd.DataFrame) -> float:
    """The speed of the fastest steady moves; NaN if there is only the jitter of parked agents."""
    steady = moves["speed"][moves["steady"]]
    enough = len(steady) >= max(3, (moves["speed"] > 0).sum() / 5)
    return float(steady.quantile(0.99)) if enough else np.nan


def _unit_of_times(rows: pd.DataFrame, header: str) -> Iterator[str]:
    gap = rows.groupby("agent")["t"].diff().median()
    if gap < _SHORTEST_PERIOD or (gap == 1 and len(rows) >= _ENOUGH and not (rows["t"] % 1).any()):
        yield (
            f"times step by {gap:.2g}, so they may count frames or a spreadsheet's days: give "
            f"--columns t_s={header}, t_days={header}, or frame={header} with --frame-rate"
        )


def _unit_of_positions(
    rows: pd.DataFrame, moves: pd.DataFrame, settings: Settings
) -> Iterator[str]:
    """Speeds that are possible but unlikely. A walker at 20 pixels a metre looks like a car."""
    moving = moves[moves["steady"] & (moves["speed"] > _MOVING)]
    label = moving["label"].fillna(0).to_numpy(int)
    usual = np.array([settings.top_speed[name] for name in CLASSES])
    usual[[0, PEDESTRIAN]] = usual[PEDESTRIAN] / 2
    sized_in_metres = (label == 0) & moving["body_length"].between(0.1, _LONGEST_CAR)
    fast = (moving["speed"] > usual[label]) & ~sized_in_metres
    places = rows[["x", "y"]].to_numpy()
    # By distance, since a small unit makes standing agents seem to move, and they can be many.
    if fast.sum() >= _ENOUGH and moving["speed"][fast].sum() > 0.7 * moving["speed"].sum():
        commonest = np.bincount(label[fast]).argmax()
        why = f"fast for the class {CLASSES[commonest]}"
        yield (
            f"most of the motion is at about {moving['speed'][fast].median():.3g} m/s, which is "
            f"{why if commonest else 'too fast for walking, and they have no class'}, so positions "
            "may be pixels, centimetres or feet"
        )
    elif len(moving) >= _ENOUGH and (places >= 0).all() and not (places % 0.5).any():
        yield "all positions are whole or half numbers, as pixels are"
    elif (pace := _top_pace(moves)) < _STROLL:
        yield f"none exceeds {pace:.2g} m/s, so positions may be kilometres or shares of an image"


def _axes(rows: pd.DataFrame) -> Iterator[str]:
    """Agents stand side by side on the ground, so z varies least, apart from the road's slope."""
    if (shared := rows.duplicated(["t", "x", "y"]).mean()) > 0.25:
        yield (
            f"{shared:.0%} of the rows put an agent exactly where another is, so x and y may be "
            "placeholders: leave unknown positions empty"
        )
    narrow, wide = rows[["x", "y"]].std().sort_values().index
    if (spread := rows["z"].std()) > max(1, rows[narrow].std()):
        slope = np.clip(rows["z"].cov(rows[wide]) / max(rows[wide].var(), 1), -_STEEPEST, _STEEPEST)
        if (rows["z"] - slope * rows[wide]).std() > max(1, rows[narrow].std()):
            yield (
                f"z varies more than {narrow} ({spread:.1f} m against {rows[narrow].std():.1f} m), "
                f"so {narrow} may be the height, as in a camera's frame: give "
                f"--columns {narrow}=z, or if z is the height, --columns z="
            )


def _bodies(rows: pd.DataFrame) -> Iterator[str]:
    sized = rows[(rows["body_length"] > 0) & (rows["body_width"] > _WIDEST_PERSON)]
    if (sized["body_width"] > 1.5 * sized["body_length"]).mean() > 0.5:
        yield "most bodies are much wider than long: try --columns length=width,width=length"


def _velocities(moves: pd.DataFrame) -> Iterator[str]:
    """The table's own velocities are the only witness to a wrong frame rate."""
    reported = np.hypot(moves["velocity_x"], moves["velocity_y"])
    ratios = (moves["speed"] / reported)[reported > _MOVING]
    if len(ratios) >= _ENOUGH and not 0.87 < (ratio := ratios.median()) < 1.15:
        yield (
            f"agents move {ratio:.2g} times as fast as the table's velocities say: check "
            "--frame-rate, and the units of times, positions and velocities"
        )
