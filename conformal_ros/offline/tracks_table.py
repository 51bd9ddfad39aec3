"""A table of tracks (CSV and the like) as named, typed columns."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from conformal_ros.core.frame import agent_ids
from conformal_ros.core.table import COVARIANCE_COLUMNS, LABEL_OF, QUANTILE_COLUMNS, check_leads
from conformal_ros.errors import InputError
from conformal_ros.jit import Array

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_TIMES = ("t", "time", "timestamp", "stamp")
_NAMES = {
    "t": (*_TIMES, *(f"{name}_{unit}" for name in _TIMES for unit in _PER_SECOND)),
    "frame": ("frame", "frame_id"),
    "id": ("id", "track_id", "agent_id", "object_id", "trackid"),
    "x": ("x", "x_m", "position_x", "pos_x"),
    "y": ("y", "y_m", "position_y", "pos_y"),
    "yaw": ("yaw", "yaw_rad", "psi_rad"),
    "class": ("class", "agent_type", "object_type", "label", "type"),
    "lead": ("lead", *(f"lead_{unit}" for unit in _PER_SECOND)),
    "body_length": ("length", "body_length"),
    "body_width": ("width", "body_width"),
    **{n: (n,) for n in ("mode", "probability", *COVARIANCE_COLUMNS, *QUANTILE_COLUMNS)},
}


def read_tracks(path: Path, frame_rate: float | None) -> tuple[dict[str, Array], list[str]]:
    """The columns of a prediction table, with `stamp` and perhaps `lead` for `t`; and notes."""
    cells = _cells(path)
    headless = pd.to_numeric(cells.iloc[0], errors="coerce").notna().all()
    if headless and cells.shape[1] != 4:
        raise InputError(f"{path}: without a header, the columns must be: frame id x y")
    headers = ["frame", "id", "x", "y"] if headless else [*map(_plain, cells.iloc[0])]
    cells = cells.iloc[0 if headless else 1 :]
    found = _columns(path, headers)
    if cells.empty:
        raise InputError(f"{path}: has a header but no rows")

    def numbers(name: str, required: bool) -> Array:
        text = cells.iloc[:, found[name]]
        values = pd.to_numeric(text, errors="coerce")
        bad = values.isna() & ~text.str.lower().isin(["", "nan", "na", "n/a", "null"])
        bad |= ~np.isfinite(values) & required
        if bad.any():
            raise InputError(
                f"{path}:{bad.idxmax() + 1}: '{text[bad].iloc[0]}' in column "
                f"'{headers[found[name]]}' is not a number; write numbers like 1234.5"
            )
        return values.to_numpy(float)  # type: ignore[no-any-return]

    def per_second(name: str) -> float:
        return _PER_SECOND.get(headers[found[name]].partition("_")[2], 1)

    if frame_rate and "frame" not in found:
        raise InputError(
            f"{path}: --frame-rate needs a column called frame; rename the time column"
        )
    if "t" in found:
        seconds = numbers("t", True) / per_second("t")
    elif frame_rate:
        seconds = numbers("frame", True) / frame_rate
    else:
        raise InputError(f"{path}: counts frames, not seconds: give --frame-rate, in Hz")
    if np.abs(seconds).max() >= 2**31:
        raise InputError(
            f"{path}: times are too large for seconds: name the unit, as in t_ms or t_ns"
        )

    names = cells.iloc[:, found["id"]].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    if (names == "").any():
        raise InputError(f"{path}:{(names == '').idxmax() + 1}: the id is missing")
    agent_of_row, agents = pd.factorize(names)
    columns = {n: numbers(n, False) for n in found if n not in ("t", "frame", "id", "class")}
    columns["stamp"] = np.round(seconds * 1e6).astype(np.int64) * 1000
    columns["id"] = agent_ids(agents)[agent_of_row]
    if "lead" in found:
        columns["lead"] = columns["lead"] / per_second("lead")
        check_leads(columns["lead"], f"{path}: the column 'lead'")
    notes = []
    if "class" in found:
        words = cells.iloc[:, found["class"]].str.lower()
        columns["label"] = words.map(LABEL_OF).fillna(0).to_numpy(int)
        if strange := sorted(set(words) - set(LABEL_OF)):
            notes.append(f"these classes count as unknown: {', '.join(map(repr, strange[:10]))}")
    return columns, notes


def _cells(path: Path) -> pd.DataFrame:
    """Every cell as text, indexed by line, without empty rows and columns."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        # The separator is taken from the first line, so blank ones and Excel's hint must go.
        table = re.sub(r"\A\s*(sep=.\n)?", "", text) or "\t"
        cells = pd.read_csv(
            io.StringIO(table),
            sep=None,
            engine="python",
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except UnicodeError as error:
        raise InputError(
            f"{path}: is neither a bag nor a table in UTF-8; save it as that"
        ) from error
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{path}: cannot be read as a table that starts with its header: {error}"
        ) from error
    cells.index += text.count("\n", 0, len(text) - len(table))
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    filled = cells != ""
    if not filled.any(axis=None):
        raise InputError(f"{path}: is empty")
    return cells.loc[filled.any(axis=1), filled.any(axis=0)]


def _plain(header: str) -> str:
    """'Time (ms)' is time_ms."""
    return re.sub(r"\W+", "_", header.lower()).strip("_")


def _columns(path: Path, headers: list[str]) -> dict[str, int]:
    """Where each known column is. Among synonyms, the earlier in `_NAMES` wins."""
    found: dict[str, int] = {}
    for name, spellings in _NAMES.items():
        for spelling in spellings:
            if headers.count(spelling) > 1:
                raise InputError(f"{path}: has more than one column '{spelling}'; remove one")
            if spelling in headers:
                found.setdefault(name, headers.index(spelling))
    missing = [
        n for n in ("t", "id", "x", "y") if n not in found and (n != "t" or "frame" not in found)
    ]
    if missing:
        raise InputError(
            f"{path}: the first line must name the columns t, id, x, y; it lacks "
            f"{', '.join(missing)} and has {', '.join(headers[:20])}"
        )
    return found
