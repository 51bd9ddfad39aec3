"""A table of tracks (CSV and the like) as named, typed columns."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.arrays import (
    COVARIANCE_COLUMNS,
    LABEL_OF,
    QUANTILE_COLUMNS,
    check_leads,
    check_probabilities,
)
from conformal_ros.core.data.frame import agent_ids
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.offline.recordings.table_text import Numbers, Words, blocks_of

_PER_SECOND = {"s": 1, "sec": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_PER_METRE = {"m": 1, "cm": 100, "mm": 1000, "ft": 1 / 0.3048}
_PER_RADIAN = {"rad": 1, "deg": 180 / np.pi}
_PER_SI_UNIT = _PER_SECOND | _PER_METRE | _PER_RADIAN
_MAX_REPEATS = 0.05  # the share of rows that a tracker's own duplicate ids could explain


def _in_units(names: Sequence[str], units: Iterable[str]) -> tuple[str, ...]:
    return (*names, *(f"{name}_{unit}" for unit in units for name in names))


_NAMES = {
    "t": _in_units(("t", "time", "timestamp", "stamp"), _PER_SECOND),
    "frame": ("frame", "frame_id"),
    "id": ("id", "track_id", "agent_id", "object_id", "trackid"),
    **{n: _in_units((n, f"position_{n}", f"pos_{n}", f"{n}center"), _PER_METRE) for n in "xyz"},
    "yaw": (*_in_units(["yaw"], _PER_RADIAN), "psi_rad"),
    "class": ("class", "agent_type", "object_type", "category", "label", "type"),
    "scene": (
        *_in_units(("scene", "scenario", "case"), ["id", "token"]),
        "sequenceid",  # a bare `sequence` often counts a track's samples
        "recordingid",
    ),
    "lead": _in_units(("lead", "lead_time"), _PER_SECOND),
    "body_length": _in_units(("length", "body_length"), _PER_METRE),
    "body_width": _in_units(("width", "body_width"), _PER_METRE),
    **{f"velocity_{n}": (f"v{n}", f"velocity_{n}", f"{n}velocity") for n in "xy"},
    **{n: (n,) for n in ("mode", "probability", *COVARIANCE_COLUMNS, *QUANTILE_COLUMNS)},
}


WITNESSES = ("z", "velocity_x", "velocity_y", "scene")  # these only serve to check the others


class Tracks(NamedTuple):
    """`columns` are a prediction table's, in SI units, with `stamp` and perhaps `lead` for `t`."""

    columns: dict[str, Array]
    agent_of_row: Array
    ids: Array  # by agent; `columns` has none
    with_unit: set[str]  # the columns whose unit the user has stated
    notes: list[str]


class _Table(NamedTuple):
    """The known columns of a file, as they stand there."""

    headers: dict[str, str]  # by our name for the column
    numbers: dict[str, Numbers]
    words: dict[str, Words]
    lines: Array  # of each row in the file
    notes: list[str]


def _read(path: Path) -> _Table:
    blocks = blocks_of(path, _names_x_and_y)
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: is empty")
    top = first.iloc[0][(first != "").any()]
    headless = pd.to_numeric(top, errors="coerce").notna().all()
    needs_header = InputError(f"{path}: without a header, the columns must be: frame id x y")
    if headless and len(top) != 4:
        raise needs_header
    headers = ["frame", "id", "x", "y"] if headless else [*map(_plain, top)]
    found, notes = _columns(path, headers)
    words: dict[str, Words] = {name: Words() for name in ("id", "class", "scene") if name in found}
    numbers = {name: Numbers(name in ("t", "frame")) for name in found if name not in words}
    lines = []
    for block in itertools.chain([first.iloc[0 if headless else 1 :]], blocks):
        if headless and (block.drop(columns=top.index) != "").any(axis=None):
            raise needs_header
        for name in found:
            (numbers.get(name) or words[name]).add(block[top.index[found[name]]])
        lines.append(block.index.to_numpy(np.int32))
    named = {name: headers[index] for name, index in found.items()}
    return _Table(named, numbers, words, np.concatenate(lines), notes)


def read_tracks(path: Path, frame_rate: float | None, class_names: Mapping[str, int]) -> Tracks:
    table = _read(path)
    found, notes = table.headers, table.notes
    if not len(table.lines):
        raise InputError(f"{path}: has a header but no rows")

    units = {name: header.rpartition("_")[2] for name, header in found.items()}
    with_unit = {name for name, unit in units.items() if unit in _PER_SI_UNIT}
    if _PER_METRE.get(units["x"], 1) != _PER_METRE.get(units["y"], 1):
        raise InputError(f"{path}: x and y are in different units; name the same one for both")

    def numbers(name: str) -> Array:
        column = table.numbers[name]
        if column.bad and name not in WITNESSES:
            line, text = column.bad
            raise InputError(
                f"{path}:{line}: '{text}' in column '{found[name]}' is not a number; "
                "write numbers like 1234.5"
            )
        return column.take() / _PER_SI_UNIT.get(units[name], 1)

    if frame_rate and "frame" not in found:
        raise InputError(
            f"{path}: --frame-rate needs a column called frame; rename the time column"
        )
    if "t" in found:
        seconds = numbers("t")
        if frame_rate:
            notes.append(f"--frame-rate is not used, since '{found['t']}' gives the time")
    elif frame_rate:
        seconds = (frames := numbers("frame")) / frame_rate
        with_unit.add("t")
        if frame_rate != 1 and (frames % 1).any():
            raise InputError(
                f"{path}: its frames are not whole numbers; if they are seconds, give the table "
                "a header that calls them t, and leave out --frame-rate"
            )
        if (stride := min(np.diff(np.unique(frames)), default=0)) > max(1, 1.05 * frame_rate):
            raise InputError(
                f"{path}: frames step by {stride:g}, which is {stride / frame_rate:g} s; "
                f"--frame-rate counts every frame, so did you mean {stride * frame_rate:g}?"
            )
    else:
        raise InputError(f"{path}: counts frames, not seconds: give --frame-rate, in Hz")
    if np.abs(seconds).max() >= 2**31:
        raise InputError(
            f"{path}: times are too large for seconds: name the unit, as in t_ms or t_ns"
        )

    codes, names = table.words["id"].take()
    agent_of_name, agents = pd.factorize(_without_decimals(names))
    agent_of_row = agent_of_name.astype(np.int32)[codes]
    if (nameless := (agents == "")[agent_of_row]).any():
        raise InputError(f"{path}:{table.lines[nameless.argmax()]}: the id is missing")
    columns = {name: numbers(name) for name in table.numbers if name not in ("t", "frame")}
    if "scene" in found:
        columns["scene"], _ = table.words["scene"].take()
    columns["stamp"] = np.round(seconds * 1e6).astype(np.int64) * 1000
    if "lead" in found:
        check_leads(columns["lead"], f"{path}: the column 'lead'")
    _check_rows(path, table.lines, agent_of_row, columns)
    if "class" in found:
        codes, words = table.words["class"].take()
        words, labels = _without_decimals(words.str.lower()), {**LABEL_OF, **class_names}
        columns["label"] = words.map(labels).fillna(0).to_numpy(np.uint8)[codes]
        if coded := sorted(
            {w for w in set(words) - set(class_names) if w[:1].isdigit()} & set(labels)
        ):
            read = ", ".join(f"{word} as {CLASSES[labels[word]]}" for word in coded)
            notes.append(
                f"class numbers were read as Autoware's: {read}; map yours with "
                f"-p class_names.pedestrian:=[{coded[0]}] and the like"
            )
        if strange := sorted(set(words) - set(labels)):
            notes.append(f"these classes count as unknown: {', '.join(map(repr, strange[:10]))}")
    return Tracks(columns, agent_of_row, agent_ids(agents), with_unit, notes)


def _without_decimals(words: pd.Series) -> pd.Series:
    """7.0 is 7."""
    return words.str.replace(r"^(\d+)\.0+$", r"\1", regex=True)


def _check_rows(path: Path, lines: Array, agent: Array, columns: dict[str, Array]) -> None:
    """Refuse a table that can be read, but cannot mean what its columns say."""
    if not (np.isfinite(columns["x"]) & np.isfinite(columns["y"])).any():
        raise InputError(f"{path}: no row has both x and y")
    repeated = _repeats(agent, *(columns[n] for n in ("stamp", "lead", "mode") if n in columns))
    if repeated.mean() > _MAX_REPEATS:
        raise InputError(
            f"{path}:{lines[repeated.argmax()]}: this row repeats an earlier time and id, as "
            f"{repeated.mean():.0%} do; put each scene in a file of its own, and tell "
            "predictions apart by the columns lead and mode"
        )
    if "probability" in columns:
        check_probabilities(columns["probability"], f"{path}: the column 'probability'")
    if "lead" in columns:
        ahead = columns["lead"] > 0
        if not np.isin(agent[ahead], agent[~ahead]).any():
            raise InputError(
                f"{path}: no id has both predictions (a lead above 0) and observations "
                "(a lead that is 0 or empty), so nothing could be judged"
            )


def _repeats(*keys: Array) -> Array:
    """Which rows have all the keys of an earlier one. NaN equals NaN.

    Sorting takes less memory than pandas' `duplicated`.
    """
    order = np.lexsort(keys)
    same, repeated = np.ones(len(order) - 1, bool), np.zeros(len(order), bool)
    for key in keys:
        before, after = key[order[:-1]], key[order[1:]]
        same &= (before == after) | (np.isnan(before) & np.isnan(after))
    repeated[order[1:]] = same
    return repeated


def _names_x_and_y(comment: str) -> bool:
    words = {*map(_plain, re.split(r"[\s,;|]+", comment))}
    return all(words & {*_NAMES[axis]} for axis in "xy")


def _plain(header: str) -> str:
    """'Time (ms)' is time_ms."""
    return re.sub(r"\W+", "_", header.lower()).strip("_")


def _columns(path: Path, headers: list[str]) -> tuple[dict[str, int], list[str]]:
    """Where each known column is, and notes. Among synonyms, the earlier in `_NAMES` wins."""
    found, notes = {}, []
    for name, spellings in _NAMES.items():
        present = [spelling for spelling in spellings if spelling in headers]
        for spelling in present:
            if headers.count(spelling) > 1:
                raise InputError(f"{path}: has more than one column '{spelling}'; remove one")
        if present:
            found[name] = headers.index(present[0])
        if len(present) > 1:
            notes.append(f"of the columns {' and '.join(present)}, only {present[0]} is used")
    missing = [
        n for n in ("t", "id", "x", "y") if n not in found and (n != "t" or "frame" not in found)
    ]
    is_box = {"w", "h"} <= {*headers} or ("height" in headers and "body_width" in found)
    if is_box and "body_length" not in found and "l" not in headers:
        raise InputError(
            f"{path}: has a width and a height but no length, as an image's box does, whose "
            "x and y are a corner; give each body's centre, its length and its width"
        )
    if missing:
        raise InputError(
            f"{path}: the first line must name the columns t, id, x, y; it lacks "
            f"{', '.join(missing)} and has {', '.join(headers[:20])}"
        )
    ignored = [h for n, h in enumerate(headers) if h and n not in found.values()]
    if ignored and "class" not in found:
        notes.append(
            "no column is called class, so all agents count as unknown; if one of these ignored "
            f"columns has the class, rename it: {', '.join(ignored[:20])}"
        )
    return found, notes
