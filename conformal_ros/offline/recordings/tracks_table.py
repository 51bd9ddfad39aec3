"""A table of tracks (CSV and the like) as named, typed columns."""

import itertools
import re
import sys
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
from conformal_ros.offline.recordings.table_columns import (
    DAY,
    Column,
    find_columns,
    names_x_and_y,
    plain,
)
from conformal_ros.offline.recordings.table_text import blocks_of, seconds_of

WITNESSES = ("z", "velocity_x", "velocity_y", "scene")  # these only serve to check the others
_MAX_REPEATS = 0.05  # the share of rows that a tracker's own duplicate ids could explain
_NO_NUMBER = ("", "nan", "na", "n/a", "null")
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
    rows, columns, notes = _read(path, option)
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


def _read(path: Path, option: str) -> tuple[pd.DataFrame, dict[str, Column], list[str]]:
    blocks = blocks_of(path, lambda words: names_x_and_y(words, option))
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: is empty")
    top = first.iloc[0][: np.flatnonzero((first != "").any())[-1] + 1]
    headless = (
        not names_x_and_y([*top], option) and pd.to_numeric(top, errors="coerce").notna().any()
    )
    headers = [plain("" if headless else cell) for cell in top]
    if implied := headless and len(top) == 4:
        headers = ["frame", "id", "x", "y"]
    columns, notes = find_columns(path, headers, option)
    parts = []
    for block in itertools.chain([first.iloc[0 if headless else 1 :]], blocks):
        if implied and not option and (block.iloc[:, 4:] != "").any(axis=None):
            raise InputError(f"{path}: has over four columns without a header; give --columns")
        parts.append(pd.DataFrame({n: _values(path, n, c, block) for n, c in columns.items()}))
    if not len(rows := pd.concat(parts)):
        raise InputError(f"{path}: has a header but no rows")
    if "t" in columns and len(first) > 1:
        text, when = first.iloc[1][columns["t"].place], rows["t"][first.index[1]]
        if re.match(
            r"\d\d?([-/]\d\d?[-/]|\.\d\d?\.\d\d )", text
        ):  # the day and the month could be swapped
            notes.append(f"'{text}' was read as {pd.Timestamp(when, unit='s'):%d %B %Y}")
    return rows, columns, notes


def _values(path: Path, name: str, column: Column, block: pd.DataFrame) -> pd.Series:
    text = block[column.place]
    if name in ("id", "class", "scene"):  # each word is kept once, and 7.0 is 7
        words = {word: sys.intern(re.sub(r"^(\d+)\.0+$", r"\1", word)) for word in {*text}}
        return pd.Series([words[word] for word in text], text.index, object)
    values = pd.to_numeric(text, errors="coerce").astype(float) * (column.unit or 1)
    bad = text[values.isna()]
    if name == "t":
        values = values.fillna(bad.map({word: seconds_of(word) for word in {*bad}}).astype(float))
    required = name in ("t", "frame")
    bad = text[~np.isfinite(values)] if required else bad[~bad.str.lower().isin(_NO_NUMBER)]
    if len(bad) and column.is_sure and name not in WITNESSES:
        raise InputError(
            f"{path}:{bad.index[0]}: '{bad.iloc[0]}' in column '{column.header}' is not a number; "
            f"write it like 1234.5{' or 2024-03-25 14:00:00.5' * (name == 't')}, "
            f"or take another column with --columns {name}=NAME"
        )
    return values


def _seconds(
    path: Path, rows: pd.DataFrame, columns: dict[str, Column], frame_rate: float | None
) -> pd.Series:
    """Takes the times out of `rows`."""
    frames = rows.pop("frame") if "frame" in rows else None
    header = columns.get("t", columns.get("frame", columns["id"])).header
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
