"""A table's cells, a block of rows at a time: text takes far more memory than numbers."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from conformal_ros.errors import InputError

BLOCK = 10_000  # rows


def blocks_of(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[pd.DataFrame]:
    """Every cell as text, indexed by line, without empty rows. No block is empty.

    `is_header` tells whether the words of the last opening comment name the columns.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines: Iterator[str] = (unicodedata.normalize("NFKC", line) for line in file)
            line, comment = 1, ""
            while re.fullmatch(r"\s*\n|sep=.\n|#.*\n", first := next(lines, "")):
                line, comment = line + 1, first.rstrip() or comment
            if not comment and first.lstrip().startswith(("{", "[")):
                raise InputError(f"{path}: is JSON, not a table; convert it to columns t, id, x, y")
            if is_header(re.split(r"[\s,;|]+", comment := comment.lstrip("# "))):
                first, lines, line = comment, itertools.chain([first], lines), line - 1
                if not re.search(r"[\t,;|]", comment):
                    lines = (text.replace("\t", " ") for text in lines)
            first = first.lstrip(" ") or "\t"
            separator = csv.Sniffer().sniff(first, ",;\t| ").delimiter
            lines, width = itertools.chain([first], lines), 0
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            while block := [[*map(str.strip, row)] for row in itertools.islice(rows, BLOCK)]:
                width = width or len(block[0])
                for number, row in enumerate(block, line):
                    if len(row) > width:
                        raise csv.Error(f"Expected {width} fields in line {number}, saw {len(row)}")
                    row += [""] * (width - len(row))
                if filled := [n for n, row in enumerate(block) if any(row)]:
                    yield pd.DataFrame([block[n] for n in filled], np.add(filled, line), dtype="O")
                line += len(block)
    except UnicodeError:
        raise InputError(f"{path}: is neither a bag nor a table in UTF-8; save it so") from None
    except csv.Error as error:
        raise InputError(f"{path}: is not a table that starts with its header: {error}") from None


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
