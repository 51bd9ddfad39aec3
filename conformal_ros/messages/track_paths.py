"""Checks a `TrackFormat` against a type's definition, and says what the decoder must read."""

from conformal_ros.errors import InputError
from conformal_ros.messages.definition import PRIMITIVES, SEQUENCE, Definitions, Field, fields_along
from conformal_ros.messages.track_formats import TrackFormat

_MEASURES = ("position", "orientation", "velocity", "size", "outline")


def paths_of_format(
    definitions: Definitions, type_name: str, layout: TrackFormat
) -> tuple[dict[str, str], dict[str, str | None]]:
    """The decoder's path for each field of a format, and numpy's code for those that are primitive.

    'label#' gives the lengths of a list on the way to 'label'. For a position of 'x, y', the second
    is 'position+'.
    """
    paths, codes, prefix = {}, {}, f"{layout.list}." if layout.list else ""
    for name in ("list", "id", "namespace", *_MEASURES, "label", "label_score"):
        given = getattr(layout, name)
        parts = given.replace(",", " ").split() if name in _MEASURES else [given] * bool(given)
        for index, part in enumerate(parts):
            key, path = name + "+" * index, part if name == "list" else prefix + part
            try:
                fields = fields_along(definitions, type_name, path)
                lists = [n for n, field in enumerate(fields) if field.length == SEQUENCE]
                inner = lists[bool(prefix) and name != "list" :]
                _check(name, fields, inner, len(parts) > 1)
            except InputError as error:
                parameter = f"track_fields.{name.replace('label', 'class')}"
                raise InputError(f"{error}; set '{parameter}'", "type") from None
            paths[key], codes[key] = path, PRIMITIVES.get(fields[-1].kind)
            if inner:
                lengths = ".".join(field.name for field in fields[: inner[0] + 1]) + "#"
                paths[name if name == "list" else f"{name}#"] = lengths
    if layout.list and not layout.id:
        raise InputError(
            f"{type_name} has no ids, so no prediction could be compared with where its agent "
            "went; use a tracker's topic, or set 'track_fields.id'",
            "type",
        )
    if not layout.position:
        raise InputError(f"set 'track_fields.position' for {type_name}", "type")
    if layout.velocity and layout.velocity_frame == "body" and not layout.orientation:
        raise InputError("a velocity in the body's frame needs 'track_fields.orientation'", "type")
    has_header = any(field.name == "header" for field in definitions(type_name))
    return paths | {"header": "header" if has_header else prefix + "header"}, codes


def _check(name: str, fields: list[Field], lists: list[int], one_of_several: bool) -> None:
    """`lists` are the indices of those fields that are lists, within one agent."""
    last, code = fields[-1], PRIMITIVES.get(fields[-1].kind)
    if name in ("list", "outline") and (lists != [len(fields) - 1] or code):
        raise InputError(f"'{last.name}' is not a list of messages")
    if name in _MEASURES and code in ("text", "i8", "u8"):
        raise InputError(f"'{last.name}' does not hold floating-point numbers")
    if one_of_several and (lists or last.length or not code):
        raise InputError(f"'{last.name}' is not a single number")
    if name.startswith("label") and not code:
        raise InputError(f"'{last.name}' is neither text nor a number")
