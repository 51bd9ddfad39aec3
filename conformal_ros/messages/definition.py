"""What a message type consists of, and the fields that dotted paths name in it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from conformal_ros.errors import InputError

SEQUENCE = -1
# numpy's code for each primitive, by its names in .msg files, in IDL and in rclpy.
PRIMITIVES = {
    **dict.fromkeys(("bool", "boolean", "byte", "octet", "char", "uint8"), "u1"),
    **{"int8": "i1", "uint16": "u2", "int16": "i2", "uint32": "u4", "int32": "i4"},
    **{"uint64": "u8", "int64": "i8", "float32": "f4", "float": "f4"},
    **{"float64": "f8", "double": "f8", "string": "text"},
}


class Field(NamedTuple):
    name: str
    kind: str  # a key of PRIMITIVES, or the full name of a message type
    length: int | None  # None for a single value, SEQUENCE for any number of them


Definitions = Callable[[str], Sequence[Field]]  # from rclpy's classes, or from a bag


def full_name(type_name: str) -> str:
    """'nav_msgs/Path' is nav_msgs/msg/Path."""
    package, _, message = type_name.replace("/msg/", "/").partition("/")
    return f"{package}/msg/{message}"


def fields_along(definitions: Definitions, type_name: str, path: str) -> list[Field]:
    """The fields that a path passes through. Lists on the way need no index."""
    found: list[Field] = []
    for name in path.split("."):
        fields = () if type_name in PRIMITIVES else definitions(type_name)
        if not (matches := [field for field in fields if field.name == name]):
            has = ", ".join(field.name for field in fields) or "no fields"
            raise InputError(
                f"{type_name} has no field '{name}' for '{path}'; it has {has}", "type"
            )
        found.append(matches[0])
        type_name = matches[0].kind
    return found


def numbers_in(definitions: Definitions, kind: str) -> int:
    """1 for a primitive. For a message, 0 unless it is a fixed count of plain numbers."""
    if "/" not in kind:
        return 1
    counts = [
        numbers_in(definitions, field.kind) * (field.length or 1)
        if PRIMITIVES.get(field.kind) not in ("text", "i8", "u8")
        else 0
        for field in definitions(kind)
    ]
    return sum(counts) if min(counts, default=0) > 0 else 0


def fields_of_class(message_class: Any) -> list[Field]:
    """From the text that rclpy has for each field, such as 'sequence<double, 3>' or 'uint8[16]'."""
    fields = []
    for name, text in message_class.get_fields_and_field_types().items():
        kind = re.findall(r"[\w/]+", text.removeprefix("sequence<"))[0]
        fixed = re.findall(r"\[(\d+)\]$", text)
        length = SEQUENCE if text.startswith("sequence<") else int(fixed[0]) if fixed else None
        fields.append(Field(name, full_name(kind) if "/" in kind else kind, length))
    return fields
