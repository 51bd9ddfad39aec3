"""Checks a `TrackFormat` against a type's definition, and reads the fields that it names."""

import numpy as np

from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.decoder import Decoder, spans
from conformal_ros.messages.definition import PRIMITIVES, SEQUENCE, Definitions, Field, fields_along
from conformal_ros.messages.track_classes import best_entries
from conformal_ros.messages.track_formats import AUTOMATIC, TrackFormat

_MEASURES = ("position", "orientation", "velocity", "size", "radius", "outline")
_OTHERS = ("namespace", "label", "label_score", "frame", "stamp", "tracked", "kind", "action")
_TIME = "builtin_interfaces/msg/Time"
# The numbers in one entry of a list, for a message in which all such lists are empty.
_WIDTHS = {"position": 3, "orientation": 4, "velocity": 3, "size": 3, "radius": 1}
_WIDTHS |= {"frame": 2, "stamp": 2}


class Columns:
    """Columns go by the names of `TrackFormat`, and `codes` has numpy's for each primitive one.

    'label#' gives the lengths of a list on the way to 'label', and 'label+' is its second path.
    A position that is a list of points is 'corners'.
    """

    def __init__(self, definitions: Definitions, type_name: str, layout: TrackFormat) -> None:
        self._definitions, self._type, self._layout = definitions, type_name, layout
        self._prefix = f"{layout.list}." if layout.list else ""
        self._paths: dict[str, str] = {}
        self.codes: dict[str, str | None] = {}
        self._in_lists: set[str] = set()  # those of which one entry counts
        self._corners: int | None = None  # the length of a position's list of points
        for name in ("list", "id", *_MEASURES, *_OTHERS):
            given = getattr(layout, name)
            parts = (self._own(name) if given == AUTOMATIC else given).replace(",", " ").split()
            for part in parts:
                try:
                    self._add(name, part, len(parts) > 1)
                except InputError as error:
                    if part not in layout.optional:
                        parameter = f"track_fields.{name.replace('label', 'class')}"
                        raise InputError(f"{error}; set '{parameter}'", "type") from None
        if any(field.name == "header" for field in definitions(type_name)):
            self._paths["header"] = "header"
        self._check_whole()
        self._decoder = Decoder(definitions, type_name, list(self._paths.values()))

    def read(self, raw: bytes) -> tuple[int, dict[str, Array]]:
        """The number of elements, and the columns."""
        read, columns = self._decoder.read(raw), dict[str, Array]()
        for name, path in self._paths.items():
            column = read[path]
            if (code := self.codes.get(name)) in ("i8", "u8"):
                column = np.frombuffer(b"".join(spans(raw, column)), code)
            if name[-1] == "+" and (whole := name.rstrip("+")) in _MEASURES:
                name, column = whole, np.column_stack([columns[whole], column])
            columns[name] = column
        count = int(columns["list"][0]) if "list" in columns else 1
        for name in self._in_lists:
            lengths = columns.pop(f"{name}#")
            scored = self._paths[f"{name}#"] == self._paths.get("label_score#")
            best = best_entries(lengths, columns["label_score"] if scored else None)
            total = int(lengths.sum())
            table = columns[name].reshape(total, -1 if total else _WIDTHS[name])
            blank = np.full(table.shape[1], np.nan if name in _MEASURES else 0)
            columns[name] = np.vstack([table, blank])[best]
        if self._corners:
            columns["corners#"] = columns.pop("position#", np.full(count, self._corners))
            columns["corners"] = columns.pop("position")
        return count, columns

    def _own(self, name: str) -> str:
        """The path of the frame or the stamp that is nearest to the position, within an agent."""
        steps = self._paths.get("position", "").split(".")
        wanted, kind = ("frame_id", "string") if name == "frame" else ("stamp", _TIME)
        for depth in range(len(steps) - 1, max(self._prefix.count("."), 1) - 1, -1):
            owner = fields_along(self._definitions, self._type, ".".join(steps[:depth]))[-1].kind
            for field in self._definitions(owner):
                in_header = field[1:] == ("std_msgs/msg/Header", None)
                if in_header or field == (wanted, kind, None):
                    path = ".".join([*steps[:depth], field.name, *[wanted] * in_header])
                    return "" if path == self._paths.get("id") else path.removeprefix(self._prefix)
        return ""

    def _add(self, name: str, part: str, one_of_several: bool) -> None:
        path = part if name == "list" else self._prefix + part
        fields = fields_along(self._definitions, self._type, path)
        lists = [n for n, field in enumerate(fields) if field.length == SEQUENCE]
        lists, last = lists[bool(self._prefix) and name != "list" :], fields[-1]
        _check(name, fields, lists, one_of_several)
        key = name + "+" * sum(other.rstrip("+") == name for other in self._paths)
        self._paths[key], self.codes[key] = path, PRIMITIVES.get(last.kind)
        if lists:
            lengths = ".".join(field.name for field in fields[: lists[0] + 1]) + "#"
            self._paths[name if name == "list" else f"{name}#"] = lengths
            if name in _WIDTHS and last.length != SEQUENCE:
                self._in_lists.add(name)
        if name == "position" and last.length and not self.codes[key]:
            if PRIMITIVES.get(self._definitions(last.kind)[0].kind) not in ("f4", "f8"):
                raise InputError(f"'{last.name}' is not a list of points, so name a point in it")
            self._corners = last.length

    def _check_whole(self) -> None:
        layout, cause = self._layout, ""
        if layout.list and not layout.id:
            cause = "has no ids, so no prediction could be compared with where its agent went; "
            cause += "use a tracker's topic, or set 'track_fields.id'"
        elif not layout.position:
            cause = "needs 'track_fields.position'"
        elif layout.velocity and layout.velocity_frame == "body" and not layout.orientation:
            cause = "with a velocity in the body's frame needs 'track_fields.orientation'"
        elif not {"header", "stamp"} & self._paths.keys():
            cause = "has no header; set 'track_fields.stamp' and 'track_fields.frame'"
        elif layout.id_prefix and self.codes.get("id") != "text":
            cause = "has ids that are not text, so leave 'track_fields.id_prefix' out"
        if cause:
            raise InputError(f"{self._type} {cause}", "type")


def _check(name: str, fields: list[Field], lists: list[int], one_of_several: bool) -> None:
    """`lists` are the indices of those fields that are lists, within one agent."""
    last, code = fields[-1], PRIMITIVES.get(fields[-1].kind)
    if name in ("list", "outline") and (lists != [len(fields) - 1] or code):
        raise InputError(f"'{last.name}' is not a list of messages")
    if name in _WIDTHS and len(lists) > 1:
        raise InputError(f"'{last.name}' is in a list within a list")
    if name in _MEASURES and code in ("text", "i8", "u8"):
        raise InputError(f"'{last.name}' does not hold floating-point numbers")
    single = name in ("radius", "tracked") or (one_of_several and name != "label")
    if single and (last.length or code in (None, "text") or (lists and name not in _WIDTHS)):
        raise InputError(f"'{last.name}' is not a single number")
    if name.startswith("label") and (not code or (one_of_several and lists)):
        raise InputError(f"'{last.name}' is neither one text nor one number")
    if last[1:] != (
        kind := {"frame": ("string", None), "stamp": (_TIME, None)}.get(name, last[1:])
    ):
        raise InputError(f"'{last.name}' is not a {kind[0]}")
