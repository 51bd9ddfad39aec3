"""A table's cells, as people and spreadsheets save them."""

import csv
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from conformal_ros.errors import InputError
from conformal_ros.offline.recordings.table_columns import Column, find_columns, names_x_and_y

WORDS = ("id", "class", "scene")  # the columns that are not numbers
_FOUR = ["frame", "id", "x", "y"]  # what four columns without a header are


def read_cells(path: Path, option: str) -> tuple[pd.DataFrame, dict[str, Column], list[str]]:
    """The cells by line and place, without empty rows; the columns; and notes."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # words among numbers
            warnings.simplefilter("error", pd.errors.ParserWarning)
            return _read(path, option)
    except UnicodeError:
        raise InputError(f"{path}: is neither a bag nor a table in UTF-8; save it so") from None
    except pd.errors.ParserWarning:
        raise InputError(f"{path}: rows have more cells than the header; name each") from None
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).strip()
        raise InputError(f"{path}: is not a table that starts with its header: {cause}") from None


def _read(path: Path, option: str) -> tuple[pd.DataFrame, dict[str, Column], list[str]]:
    with path.open(encoding="utf-8-sig") as file:
        skipped, comment = 0, ""
        while re.fullmatch(r"[\s,;]*\n|sep=.\n|#.*\n", first := file.readline()):
            skipped, comment = skipped + 1, first.rstrip() or comment
    if not (first := first.strip(" \n")):
        raise InputError(f"{path}: is empty")
    if not comment and first.startswith(("{", "[")):
        raise InputError(f"{path}: is JSON, not a table; convert it to columns t, id, x, y")
    separator = csv.Sniffer().sniff(first, ",;\t| ").delimiter
    top = next(csv.reader([first], delimiter=separator, skipinitialspace=True))
    gaps = r"[\t,;|]" if re.search(r"[\t,;|]", comment) else " +"
    commented = re.split(gaps, comment.lstrip("# "))
    if names_x_and_y(commented, option):
        headers = commented
    elif names_x_and_y(top, option) or pd.to_numeric(pd.Series(top), errors="coerce").isna().all():
        headers, skipped = top[: max(n for n, cell in enumerate(top, 1) if cell)], skipped + 1
    else:
        headers = _FOUR if len(top) >= 4 and not any(top[4:]) else [""] * len(top)
    columns, notes = find_columns(path, headers, option)
    cells = pd.read_csv(
        path,
        sep=r"\s+" if separator == " " else separator,
        skiprows=skipped,
        names=range(max(len(top), len(headers))),
        index_col=False,
        dtype={column.place: str for name, column in columns.items() if name in WORDS},
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
        skip_blank_lines=False,  # so that rows count lines
    )
    cells.index += skipped + 1
    if headers is _FOUR and not option and cells.iloc[:, 4:].notna().any(axis=None):
        raise InputError(f"{path}: has over four columns without a header; give --columns")
    return cells.dropna(how="all"), columns, notes


def seconds_of(text: str) -> float:
    """The seconds since 1970 of a date and time, or those of a duration. NaN if it is neither."""
    text = re.sub(r"^(?=\d+:[\d.]+$)", "0:", text)  # spreadsheets show minutes and seconds alone
    text = re.sub(r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1", text)  # dots put the day first
    try:
        if re.fullmatch(r"(\d+ days? )?\d+:\d+:[\d.]+|\d+(\.\d+)? ?(m?s|sec)", text):
            return float(pd.Timedelta(text).value / 1e9)
        dated = re.sub(r"^(?=\d+:)", "1970-01-01 ", text)  # or pandas would take today
        return float(pd.Timestamp(dated).value / 1e9) if ":" in text else np.nan
    except (ValueError, OverflowError):
        return np.nan
