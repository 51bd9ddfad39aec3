"""Which column of a table is which: as `--columns` says, or else by its header."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from conformal_ros.core.data.arrays import COVARIANCE_COLUMNS, QUANTILE_COLUMNS
from conformal_ros.errors import InputError

DAY, DEGREE = 86_400, math.pi / 180
_TIME = {"s": 1, "sec": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": DAY}
_LENGTH = {"m": 1, "cm": 0.01, "mm": 1e-3, "ft": 0.3048}
_ANGLE = {"rad": 1, "deg": DEGREE}
_ANY_ANGLE = ("heading", "orientation", "theta")  # these may be a compass's, or a direction's name

# By our name for a column: its spellings, and the units that can follow them. The earlier wins.
_KNOWN: dict[str, tuple[Sequence[str], Mapping[str, float]]] = {
    "t": (("t", "time", "timestamp", "stamp"), _TIME),
    "frame": (("frame", "frame_id"), {}),
    "id": (("id", "track_id", "agent_id", "object_id", "trackid"), {}),
    **{n: ((n, f"position_{n}", f"pos_{n}", f"{n}center"), _LENGTH) for n in "xyz"},
    "yaw": (("yaw", "psi", *_ANY_ANGLE), _ANGLE),
    "class": (("class", "agent_type", "object_type", "category", "label", "type"), {}),
    "scene": (("scene", "scenario", "case", "sequenceid", "recordingid"), {"id": 1, "token": 1}),
    "lead": (("lead", "lead_time"), _TIME),
    **{f"body_{n}": ((n, f"body_{n}"), _LENGTH) for n in ("length", "width")},
    **{f"velocity_{n}": ((f"v{n}", f"velocity_{n}", f"{n}velocity"), {}) for n in "xy"},
    **{n: ((n,), {}) for n in ("mode", "probability", *COVARIANCE_COLUMNS, *QUANTILE_COLUMNS)},
}
_NAME_OF = {
    f"{spelling}_{unit}".rstrip("_"): name
    for name, (spellings, units) in _KNOWN.items()
    for spelling in spellings
    for unit in ("", *units)
}


class Column(NamedTuple):
    place: int  # from 0
    header: str  # or its number, from 1, as `--columns` takes it
    unit: float | None  # in SI units, if it is stated
    is_sure: bool  # the user has named it, or its header can mean nothing else


def _plain(header: str) -> str:
    """'Time (ms)' is time_ms."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", header).lower()).strip("_")


def names_x_and_y(cells: list[str], option: str) -> bool:
    """Whether a row is a header."""
    given = {header: _NAME_OF.get(spelling) for spelling, header in _pairs(option)}
    names = _NAME_OF | {header: name for header, name in given.items() if not header.isdigit()}
    return {"x", "y"} <= {names.get(_plain(cell)) for cell in cells}


def find_columns(
    path: Path, headers: list[str], option: str
) -> tuple[dict[str, Column], list[str]]:
    """The columns by our names for them, and notes. A header may be empty."""
    headers = [_plain(header) for header in headers]
    shown = [header or str(number) for number, header in enumerate(headers, 1)]
    has = f"it has {', '.join(shown[:30])}"
    places = {str(n + 1): n for n in range(len(headers))} | {h: n for n, h in enumerate(shown)}
    found: dict[str, Column] = {}

    def take(spelling: str, place: int, is_sure: bool) -> None:
        units = _KNOWN[name := _NAME_OF[spelling]][1]
        ours, theirs = (units.get(text.rpartition("_")[2]) for text in (spelling, headers[place]))
        found[name] = Column(place, shown[place], ours or theirs, is_sure)

    settled, notes = set(), []
    for spelling, header in _pairs(option):
        if spelling not in _NAME_OF:
            names = ", ".join(spellings[0] for spellings, _ in _KNOWN.values())
            raise InputError(f"--columns: '{spelling}' is not one of {names}")
        if header and (header not in places or headers.count(header) > 1):
            raise InputError(f"{path}: --columns needs exactly one column '{header}'; {has}")
        settled |= {name := _NAME_OF[spelling], "t" if name == "frame" else name}
        if header:
            take(spelling, places[header], True)
    taken = {column.place for column in found.values()}
    if len(taken) < len(found):
        raise InputError(f"{path}: --columns gives one column two meanings")
    free = [header for place, header in enumerate(headers) if place not in taken]
    for spelling, name in _NAME_OF.items():
        if name in settled or spelling not in free:
            continue
        if name in found:
            notes.append(
                f"of the columns {found[name].header} and {spelling}, only the first is used; "
                f"choose with --columns {_KNOWN[name][0][0]}={spelling}"
            )
        elif free.count(spelling) > 1:
            raise InputError(
                f"{path}: has more than one column '{spelling}'; choose by number, "
                f"as in --columns {spelling}={places[spelling] + 1}"
            )
        else:
            take(spelling, places[spelling], not spelling.startswith(_ANY_ANGLE))

    used = {column.place for column in found.values()}
    ignored = [header for place, header in enumerate(shown) if place not in used]
    required = ("frame" if "frame" in found else "t", "id", "x", "y")
    if missing := [name for name in required if name not in found]:
        example = ",".join(map("=".join, zip(missing, ignored + ["NAME"] * 4, strict=False)))
        raise InputError(
            f"{path}: its first line lacks {', '.join(missing)}; {has}. Say which column is which, "
            f"by name or number, as in --columns {example}"
        )
    is_box = {"w", "h"} <= {*ignored} or ("height" in ignored and "body_width" in found)
    if is_box and "body_length" not in {*found, *settled} and "l" not in headers:
        raise InputError(
            f"{path}: has a width and a height but no length, as an image's box does, whose x and "
            "y are a corner; if they are its centre on the ground, give --columns length=NAME"
        )
    if (found["x"].unit or 1) != (found["y"].unit or 1):
        raise InputError(f"{path}: x and y are in different units; see --columns x_m=NAME,y_m=NAME")
    if ignored and "class" not in {*found, *settled}:
        notes.append(
            "no column is called class, so all agents count as unknown; if one of these ignored "
            f"columns has the class, give --columns class=NAME: {', '.join(ignored[:20])}"
        )
    return found, notes


def _pairs(option: str) -> list[tuple[str, str]]:
    """`t=3,id=who` as pairs. A bare name stands for its place in the list, as in `t,id,,x,y`."""
    items = enumerate((item.partition("=") for item in option.split(",")), 1)
    return [(_plain(a), _plain(b) if sign else str(n)) for n, (a, sign, b) in items if _plain(a)]
