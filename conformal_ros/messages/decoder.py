"""Reads chosen fields from the bytes of any message type, without building the message.

A type's definition is turned into a short program once, and one kernel runs it on each message.
Every length is checked against the bytes that remain before anything is read.
"""

from collections.abc import Sequence

import numpy as np

from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.messages.cdr import PREFIX, Wire, aligned, check_encoding, cut_short, wire_of
from conformal_ros.messages.definition import PRIMITIVES, SEQUENCE, Definitions, Field, fields_along

_VALUES, _LOOP, _REPEAT = range(3)
_UNSIGNED, _SIGNED, _FLOAT, _SPAN = range(4)
_SKIP = -1  # in place of a column
_CUT_SHORT, _FULL = -1, -2

_STEP = np.dtype(
    [
        ("action", "i8"),
        ("count", "i8"),  # of values or turns; in a sequence, for each of its elements
        ("counted", "i8"),  # it is a sequence, so a length comes first
        ("lengths", "i8"),  # the column for that length
        ("size", "i8"),  # bytes in a value
        ("kind", "i8"),
        ("column", "i8"),
        ("jump", "i8"),  # from a loop to its end, or back
        ("left", "i8"),  # turns, while a loop runs
    ]
)
_Step = dict[str, int]


class Decoder:
    """Collects a column of numbers for each path, such as 'poses.pose.position'.

    A column has every number below its path, in order, through all lists on the way. For text or
    a sequence of bytes, it has their offset in the message and their length; for a 64-bit integer,
    its bits. A path that ends in '#' gives the lengths of that sequence. Paths must not contain one
    another.
    """

    def __init__(self, definitions: Definitions, type_name: str, paths: Sequence[str]) -> None:
        self._definitions, self._paths = definitions, list(dict.fromkeys(paths))
        for path in self._paths:
            fields_along(definitions, type_name, path.rstrip("#"))
            if inner := [other for other in self._paths if other.startswith(f"{path}.")]:
                raise InputError(f"'{path}' contains '{inner[0]}'; name the field in it", "type")
        steps = self._steps_of(type_name, "", _SKIP)
        self._program = np.array(
            [tuple(s.get(n, 0) for n in _STEP.names or ()) for s in steps], _STEP
        )
        self._values = np.empty((len(self._paths), 64))
        self._filled = np.zeros(len(self._paths), np.int64)

    def read(self, raw: bytes) -> dict[str, Array]:
        """The columns by path. They last until the next call."""
        check_encoding(raw)
        message = np.frombuffer(raw, np.uint8)
        while (end := _run(self._program, message, self._values, self._filled)) == _FULL:
            self._values = np.empty((len(self._paths), 4 * self._values.shape[1]))
        if end < 0 or len(raw) - PREFIX - end > 7:  # more than padding is left: another layout
            raise cut_short(raw)
        columns = zip(self._paths, self._values, self._filled.tolist(), strict=True)
        return {path: values[:filled] for path, values, filled in columns}

    def _steps_of(self, type_name: str, prefix: str, column: int) -> list[_Step]:
        steps: list[_Step] = []
        for field in self._definitions(type_name) or [Field("", "uint8", None)]:  # as ROS pads it
            for step in self._steps_of_field(field, prefix + field.name, column):
                alike = steps and {**steps[-1], "count": 0} == {**step, "count": 0}
                if alike and _is_run(step):
                    steps[-1]["count"] += step["count"]
                else:
                    steps.append(step)
        return steps

    def _steps_of_field(self, field: Field, path: str, column: int) -> list[_Step]:
        column = self._paths.index(path) if path in self._paths else column
        code = PRIMITIVES.get(field.kind)
        values = {"action": _VALUES, "count": 1, "counted": 0, "lengths": _SKIP, "column": column}
        if code == "text":
            body = [values | {"counted": 1, "size": 1, "kind": _SPAN}]
        elif code:
            spanned = code == "u1" and field.length == SEQUENCE
            kind = _UNSIGNED if column == _SKIP else _SPAN if spanned else "uif".index(code[0])
            body = [values | {"size": int(code[1]), "kind": kind}]
        elif "/" in field.kind:
            body = self._steps_of(field.kind, f"{path}.", column)
        else:
            raise InputError(f"'{path}' is a {field.kind}, which cannot be read", "type")
        if field.length is None:
            return body

        counted, lengths = field.length == SEQUENCE, f"{path}#"
        head = {
            "counted": counted,
            "lengths": self._paths.index(lengths) if lengths in self._paths else _SKIP,
        }
        turns = 1 if counted else field.length
        if len(body) == 1 and (_is_run(body[0]) or code not in (None, "text")):
            return [body[0] | head | {"count": turns * body[0]["count"]}]
        loop = head | {"action": _LOOP, "count": turns, "jump": len(body) + 1}
        return [loop, *body, {"action": _REPEAT, "jump": len(body) + 1}]


def _is_run(step: _Step) -> bool:
    """Whether a step takes a fixed number of plain values, so that two such steps make one."""
    return step["action"] == _VALUES and not step["counted"] and step["kind"] != _SPAN


def texts(raw: bytes, column: Array) -> list[bytes]:
    """The texts that a column of offsets and lengths stands for, without their closing zeros."""
    spans = iter(column.astype(np.int64).tolist())
    return [raw[start : start + length - 1] for start, length in zip(spans, spans, strict=True)]


def text_of(name: bytes) -> str:
    return name[:256].decode(errors="replace")


def header_of(raw: bytes, column: Array) -> tuple[int, str]:
    """The stamp and frame in the first four numbers of a header's column."""
    seconds, nanoseconds, start, length = map(int, column[:4].tolist())
    return seconds * SECOND + nanoseconds, text_of(raw[start : start + length - 1])


@kernel
def _run(program: Array, raw: Array, values: Array, filled: Array) -> int:
    """Returns the offset at which the message may end at the latest, or an error."""
    wire, at, index, room, spare = wire_of(raw), 0, 0, values.shape[1], 0
    for column in range(len(filled)):
        filled[column] = 0
    while index < len(program):
        step = program[index]
        index += 1
        if step.action == _REPEAT:
            program[index - 1 - step.jump].left -= 1
            index -= step.jump if program[index - 1 - step.jump].left else 0
            continue

        count = step.count
        if step.counted:
            at = aligned(at, 4) + 4
            if at > len(wire.u8) or wire.u32[(at >> 2) - 1] > len(wire.u8) - at:
                return _CUT_SHORT
            length = np.int64(wire.u32[(at >> 2) - 1])
            count *= length
            if step.lengths != _SKIP:
                if filled[step.lengths] == room:
                    return _FULL
                values[step.lengths, filled[step.lengths]] = length
                filled[step.lengths] += 1
        if step.action == _LOOP:
            step.left = count
            index += 0 if count else step.jump
            continue

        if count:
            at = aligned(at, step.size)
        elif step.size == 8:  # rmw reserves padding for an empty sequence, and leaves it at the end
            spare += 8
        if at + count * step.size > len(wire.u8):
            return _CUT_SHORT
        if step.column != _SKIP:
            first = filled[step.column]
            filled[step.column] += 2 if step.kind == _SPAN else count
            if filled[step.column] > room:
                return _FULL
            _copy(wire, at, step, count, values[step.column, first:])
        at += count * step.size
    return at + spare


@inlined
def _copy(wire: Wire, at: int, step: Record, count: int, target: Array) -> None:
    if step.kind == _SPAN:
        target[0], target[1] = PREFIX + at, count * step.size
    elif step.size == 8:
        source = wire.f64[at >> 3 :]
        for i in range(count):
            target[i] = source[i]
    elif step.kind == _FLOAT:
        for i in range(count):
            target[i] = wire.f32[(at >> 2) + i]
    else:
        for i in range(count):
            number, sign = 0, 1 << (8 * step.size - 1)
            for byte in range(step.size):
                number += (wire.u8[at + i * step.size + byte] + 0) << (8 * byte)
            target[i] = (number ^ sign) - sign if step.kind == _SIGNED else number
