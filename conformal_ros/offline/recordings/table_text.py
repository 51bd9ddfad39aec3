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
from conformal_ros.jit import Array

BLOCK = 10_000  # rows
_NO_NUMBER = ("", "nan", "na", "n/a", "null")


def blocks_of(path: Path, is_header: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
    """Every cell as text, indexed by line, without empty rows. No block is empty.

    `is_header` tells whether the last of the opening comments names the columns.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            normal = (unicodedata.normalize("NFKC", line) for line in file)
            first, others, skipped = _from_header(path, normal, is_header)
            separator = csv.Sniffer().sniff(first).delimiter
            lines = itertools.chain([first], others)
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            yield from _blocks(rows, skipped + 1)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path}: is neither a bag nor a table in UTF-8; save it as that"
        ) from error
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{path}: cannot be read as a table that starts with its header: {error}"
        ) from error


def _from_header(
    path: Path, lines: Iterator[str], is_header: Callable[[str], bool]
) -> tuple[str, Iterator[str], int]:
    """The first line, which sets the separator; the others; and the number of lines before them.

    Blank lines, Excel's hint and comments go.
    """
    skipped, last = 0, ""
    while re.fullmatch(r"\s*\n|sep=.\n|#.*\n", first := next(lines, "")):
        skipped, last = skipped + 1, first.rstrip() or last
    if not last and first.lstrip().startswith(("{", "[")):
        raise InputError(f"{path}: is JSON, not a table; convert it to columns t, id, x, y")
    first, last = first.lstrip(" "), last.lstrip("# ")
    if not is_header(last):
        return first or "\t", lines, skipped
    lines = itertools.chain([first], lines)
    if not re.search(r"[\t,;|]", last):
        lines = (line.replace("\t", " ") for line in lines)
    return f"{last}\n", lines, skipped - 1


def _blocks(rows: Iterator[list[str]], line: int) -> Iterator[pd.DataFrame]:
    width = 0
    while block := list(itertools.islice(rows, BLOCK)):
        width = width or len(block[0])
        for number, row in enumerate(block, line):
            if len(row) > width:
                raise csv.Error(f"Expected {width} fields in line {number}, saw {len(row)}")
            row += [""] * (width - len(row))
        text = [*map(str.strip, itertools.chain.from_iterable(block))]
        cells = np.array(text, object).reshape(len(block), width)
        if len(filled := np.flatnonzero((cells != "").any(axis=1))):
            yield pd.DataFrame(cells[filled], filled + line, dtype=object)
        line += len(block)


class Numbers:
    """A column of numbers, gathered from blocks.

    Attributes:
        bad: The line and text of the first cell that is no number, if any.
    """

    def __init__(self, required: bool) -> None:
        self._required, self._parts = required, [np.zeros(0)]
        self.bad: tuple[int, str] | None = None

    def add(self, text: pd.Series) -> None:
        values = pd.to_numeric(text, errors="coerce").to_numpy(float)
        self._parts.append(values)
        if self._required:
            bad = text[~np.isfinite(values)]
        else:
            bad = text[np.isnan(values)]
            bad = bad[~bad.str.lower().isin(_NO_NUMBER)]
        self.bad = self.bad or next(iter(bad.items()), None)

    def take(self) -> Array:
        """The column, which is not kept here any longer."""
        parts, self._parts = self._parts, []
        return np.concatenate(parts)


class Words:
    """A column of text, gathered from blocks. Each distinct word is kept once."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._parts = [np.zeros(0, np.int32)]

    def add(self, text: pd.Series) -> None:
        codes = self._codes
        self._parts.append(
            np.array([codes.setdefault(word, len(codes)) for word in text.tolist()], np.int32)
        )

    def take(self) -> tuple[Array, pd.Series]:
        """Each row's index into the words, and those in the order of their first rows."""
        parts, self._parts = self._parts, []
        return np.concatenate(parts), pd.Series([*self._codes], dtype=object)
