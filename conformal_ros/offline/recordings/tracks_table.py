"""A table of tracks (CSV and the like) as named, typed columns."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.arrays import LABEL_OF, check_leads, check_probabilities
from conformal_ros.core.data.frame import agent_ids
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.offline.recordings.table_columns import DAY, Column
from conformal_ros.offline.recordings.table_text import WORDS, read_cells, seconds_of

WITNESSES = ("z", "velocity_x", "velocity_y", "scene")  # these only serve to check the others
_MAX_REPEATS = 0.05  # the share of rows that a tracker's own duplicate ids could explain
_NO_NUMBER = ("", "nan", "na", "n/a", "null")
_SWAPPABLE = re.compile(r"\d\d?([-/]\d\d?[-/]|\.\d\d?\.\d\d )")  # a date's day and month
_UNIX_EPOCH = 25_569 * DAY  # in a spreadsheet, whose days start in 1899


class TracksTable(NamedTuple):
    """`rows` are a prediction table's, in SI units, with `stamp` and perhaps `lead` for `t`."""

    rows: pd.DataFrame  # indexed by line
    ids: Array  # by the rows' `agent`
    columns: dict[str, Column]
    notes: list[str]


def read_tracks(
    path: Path, frame_rate: float | None, option: str, class_names: Mapping[str, int]
) -> TracksTable:
    """`option` is the text of `--columns`."""
    cells, columns, notes = read_cells(path, option)
    if cells.empty:
        raise InputError(f"{path}: has a header but no rows")
    rows = pd.DataFrame({n: _values(path, n, c, cells[c.place]) for n, c in columns.items()})
    if "t" in columns and _SWAPPABLE.match(text := str(cells[columns["t"].place].iloc[0])):
        date = pd.Timestamp(rows["t"].iloc[0], unit="s")
        notes.append(f"'{text}' was read as {date:%d %B %Y}")
    if "t" in columns and "frame" in columns and frame_rate:
        notes.append(f"--frame-rate is not used, since '{columns['t'].header}' gives the time")
    rows["stamp"] = np.round(_seconds(path, rows, columns, frame_rate) * 1e6).astype("i8") * 1000
    if (nameless := rows["id"] == "").any():
        raise InputError(f"{path}:{nameless.idxmax()}: the id is missing")
    rows["agent"], names = pd.factorize(rows.pop("id"))
    if "class" in rows:
        rows["label"] = _labels(rows.pop("class"), class_names, notes)
    _check_rows(path, rows)
    return TracksTable(rows, agent_ids(names), columns, notes)


def _values(path: Path, name: str, column: Column, cells: pd.Series) -> pd.Series:
    if name in WORDS:
        return _words(cells)
    if cells.dtype == bool:  # pandas would take True for 1
        cells = _words(cells)
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    text = _words(cells[~np.isfinite(values)])  # what pandas could not read as it stands
    values = values.fillna(pd.to_numeric(text, errors="coerce").astype(float)) * (column.unit or 1)
    if name == "t":
        values = values.fillna(text.map({word: seconds_of(word) for word in {*text}}).astype(float))
    if name in ("t", "frame"):
        bad = text[~np.isfinite(values[text.index])]
    else:
        bad = text[values[text.index].isna() & ~text.str.lower().isin(_NO_NUMBER)]
    if len(bad) and column.is_sure and name not in WITNESSES:
        raise InputError(
            f"{path}:{bad.index[0]}: '{bad.iloc[0]}' in column '{column.header}' is not a number; "
            f"write it like 1234.5{' or 2024-03-25 14:00:00.5' * (name == 't')}, "
            f"or take another column with --columns {name}=NAME"
        )
    return values


def _words(cells: pd.Series) -> pd.Series:
    """Without spaces around them or full-width letters; and 7.0 is 7."""
    codes, words = pd.factorize(cells)
    words = [unicodedata.normalize("NFKC", str(word)).strip() for word in words]
    words = [re.sub(r"^(\d+)\.0+$", r"\1", word) for word in words]
    return pd.Series(np.array([*words, ""], object)[codes], cells.index, object)  # -1 is empty


def _seconds(
    path: Path, rows: pd.DataFrame, columns: dict[str, Column], frame_rate: float | None
) -> pd.Series:
    """Takes the times out of `rows`."""
    frames = rows.pop("frame") if "frame" in rows else None
    header = columns["t" if "t" in columns else "frame"].header
    if "t" in rows:
        if frame_rate and frames is None:
            raise InputError(f"{path}: --frame-rate needs frames, as in --columns frame={header}")
        seconds = rows.pop("t")
        if columns["t"].unit == DAY and seconds.min() > _UNIX_EPOCH:
            seconds -= _UNIX_EPOCH
    elif frames is None or not frame_rate:
        raise InputError(
            f"{path}: counts frames: give --frame-rate, in Hz, or for seconds --columns t={header}"
        )
    elif frame_rate != 1 and (frames % 1).any():
        raise InputError(
            f"{path}: its frames are not whole numbers; if they are seconds, give "
            f"--columns t={header} in place of --frame-rate"
        )
    elif (stride := min(np.diff(np.unique(frames)), default=0)) > max(1, 1.05 * frame_rate):
        raise InputError(
            f"{path}: frames step by {stride:g}, which is {stride / frame_rate:g} s; "
            f"--frame-rate counts every frame, so did you mean {stride * frame_rate:g}?"
        )
    else:
        seconds = frames / frame_rate
    if seconds.abs().max() >= 2**31:
        raise InputError(
            f"{path}: times are too large for seconds: name the unit, as in --columns t_ms={header}"
        )
    return seconds


def _labels(classes: pd.Series, class_names: Mapping[str, int], notes: list[str]) -> pd.Series:
    labels, words = {**LABEL_OF, **class_names}, {word: word.lower() for word in {*classes}}
    if coded := sorted(w for w in {*words} & {*labels} - {*class_names} if w[:1].isdigit()):
        read = ", ".join(f"{word} as {CLASSES[labels[word]]}" for word in coded)
        notes.append(
            f"class numbers were read as Autoware's: {read}; map yours with "
            f"-p class_names.pedestrian:=[{coded[0]}] and the like"
        )
    if strange := sorted({*words.values()} - {*labels}):
        notes.append(f"these classes count as unknown: {', '.join(map(repr, strange[:10]))}")
    return classes.map({word: labels.get(low, 0) for word, low in words.items()}).astype(np.uint8)


def _check_rows(path: Path, rows: pd.DataFrame) -> None:
    """Refuse a table that can be read, but cannot mean what its columns say."""
    if not np.isfinite(rows["x"] + rows["y"]).any():
        raise InputError(f"{path}: no row has both x and y")
    repeated = rows.duplicated(
        [name for name in ("agent", "stamp", "lead", "mode") if name in rows]
    )
    if repeated.mean() > _MAX_REPEATS:
        raise InputError(
            f"{path}:{repeated.idxmax()}: this row repeats an earlier time and id, as "
            f"{repeated.mean():.0%} do; put each scene in a file of its own, tell predictions "
            "apart by the columns lead and mode, or take others with --columns t=NAME,id=NAME"
        )
    if "probability" in rows:
        check_probabilities(rows["probability"].to_numpy(), f"{path}: the column 'probability'")
    if "lead" in rows:
        check_leads(rows["lead"].to_numpy(), f"{path}: the column 'lead'")
        ahead = rows["lead"] > 0
        if not rows["agent"][ahead].isin(rows["agent"][~ahead]).any():
            raise InputError(
                f"{path}: no id has both predictions (a lead above 0) and observations "
                "(a lead that is 0 or empty), so nothing could be judged"
            )
