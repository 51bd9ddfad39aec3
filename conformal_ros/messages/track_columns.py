"""Checks a `TrackFormat` against a type's definition, and reads the fields that it names."""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.frame import too_many
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.decoder import Decoder, header_of, texts
from conformal_ros.messages.definition import (
    PRIMITIVES,
    SEQUENCE,
    Definitions,
    fields_along,
    numbers_in,
)
from conformal_ros.messages.track_formats import AUTOMATIC, TrackFormat

Columns = dict[str, Array]  # by the names of `TrackFormat`, with a row for each agent

_TIME = "builtin_interfaces/msg/Time"
_MOST_ENTRIES = 2**22  # of one field, once every agent's list is as long as the longest
# What each field must be, in words and as forms. A form is a name, or a count of numbers.
_VECTOR, _NUMBER = {"numbers", *range(2, 8)}, ("a single number", {1})
_FORMS: dict[str, tuple[str, Set[object]]] = {
    "id": ("text, a number or a UUID", {"text", 1, 16}),
    "label_score": _NUMBER,
    "label": ("text or a number", {"text", 1}),
    "position": ("two or three numbers, or a list of points", {"points", *_VECTOR}),
    "orientation": ("a quaternion or a yaw", {1, 4}),
    "velocity": ("two or three numbers", _VECTOR),
    "size": ("one to three numbers", {1, *_VECTOR}),
    "outline": ("a list of points", {"points"}),
    "stamp": (f"a {_TIME}", {"time"}),
    **dict.fromkeys(("frame", "namespace"), ("text", {"text"})),
    **dict.fromkeys(("radius", "tracked", "kind", "action"), _NUMBER),
}


class _Source(NamedTuple):
    """A field that gives a column, or a part of one."""

    name: str
    path: str
    code: str | None  # numpy's, if it is a primitive
    form: object  # of a list that is neither "points" nor "numbers", one entry counts
    width: int  # the values in an entry
    lengths: str  # the path to the lengths of the list that it is in, if any


class ColumnReader:
    """A column is (agents, values). Points are (agents, points, values), padded with NaN.

    Text is bytes, and 64-bit ids are Python's integers, so that they stay exact.
    """

    def __init__(self, definitions: Definitions, type_name: str, layout: TrackFormat) -> None:
        self._definitions, self._type, self._list = definitions, type_name, layout.list
        self._sources: list[_Source] = []
        for name in ("list", *_FORMS):
            given = self._own(name) if getattr(layout, name) == AUTOMATIC else getattr(layout, name)
            try:
                self._add(name, given.replace(",", " ").split(), layout.optional)
            except InputError as error:
                parameter = f"track_fields.{name.replace('label', 'class')}"
                raise InputError(f"{error}; set '{parameter}'", "type") from None
        paths = [field.name for field in definitions(type_name) if field.name == "header"]
        if cause := self._lack(layout, has_header=bool(paths)):
            raise InputError(f"{type_name} {cause}", "type")
        paths += [f"{self._list}#"] if self._list else []
        paths += [path for each in self._sources for path in (each.path, each.lengths) if path]
        self._decoder = Decoder(definitions, type_name, paths)

    def read(self, raw: bytes) -> tuple[tuple[int, str], Columns]:
        """The stamp and frame in the header, if there is one, and the columns."""
        read, columns, scored = self._decoder.read(raw), Columns(), None
        count = int(read[f"{self._list}#"][0]) if self._list else 1
        for name, path, code, form, width, lengths in self._sources:
            values = read[path]
            if code == "text":
                values = np.array(texts(raw, values), object)
            elif code in ("i8", "u8"):
                values = values.view(code).astype(object if name == "id" else float)
            if name == "outline" and not len(values):
                continue
            values = values.reshape(-1, width)
            if form == "numbers":  # what a list leaves out is zero, unless too little is left
                enough = read[lengths][:, None] >= (1 if name == "size" else 2)
                values = np.where(enough, _padded(values, read[lengths], 0.0)[..., 0], np.nan)
            elif lengths:
                values = _padded(values, read[lengths], b"" if values.dtype == object else np.nan)
                if name == "label_score":
                    scores, scored = np.fmax(values[..., 0], -np.inf), lengths
                elif form != "points" and scored and (lengths == scored or name == "label"):
                    values = values[np.arange(count), scores[:, : values.shape[1]].argmax(axis=1)]
                elif form != "points":
                    values = values[:, 0]
            elif form == "points":
                values = values.reshape(count, -1 if count else 1, width)
            columns[name] = np.hstack([columns[name], values]) if name in columns else values
        return header_of(raw, read["header"]) if "header" in read else (0, ""), columns

    def _add(self, name: str, parts: list[str], optional: tuple[str, ...]) -> None:
        if name == "list":
            for part in parts:
                *others, last = fields_along(self._definitions, self._type, part)
                if last.length != SEQUENCE or "/" not in last.kind or any(f.length for f in others):
                    raise InputError(f"'{part}' must be a list of messages")
            return
        sources = []
        for part in parts:
            try:
                sources.append(self._source(name, f"{self._list}.{part}".lstrip(".")))
            except InputError:
                if part not in optional:
                    raise
        forms = {source.form for source in sources}
        if len(sources) > 1 and name != "label":  # single numbers make a vector
            forms = {len(sources) if forms == {1} else None}
        if not forms <= _FORMS[name][1]:
            raise InputError(f"'{', '.join(parts)}' must be {_FORMS[name][0]}")
        self._sources += sources

    def _source(self, name: str, path: str) -> _Source:
        fields = fields_along(self._definitions, self._type, path)
        own = range(self._list.count(".") + bool(self._list), len(fields))
        lists, (_, kind, length) = [n for n in own if fields[n].length], fields[-1]
        code, width = PRIMITIVES.get(kind), numbers_in(self._definitions, kind)
        if code and length and length != SEQUENCE:  # such as float64[3]
            lists, width, length = lists[:-1], length, None
        form: object = (
            "text" if code == "text" and width == 1 else "time" if kind == _TIME else width
        )
        if length and not code:
            form = "points" if width > 1 else None
        elif length and "numbers" in _FORMS[name][1]:
            form = "numbers"
        is_sequence = lists and fields[lists[0]].length == SEQUENCE
        if len(lists) > 1 or (lists and not is_sequence and form != "points"):
            raise InputError(f"'{path}' is in a list within a list, or in one of a fixed length")
        if (length and code == "u1") or (code == "text" and form != "text"):
            form = None  # the decoder does not give these as numbers
        lengths = ".".join(path.split(".")[: lists[0] + 1]) + "#" if is_sequence else ""
        return _Source(name, path, code, form, width, lengths)

    def _own(self, name: str) -> str:
        """The path of the frame or the stamp that is nearest to the position, within an agent."""
        paths = {source.name: source.path for source in self._sources}
        steps, agent = (
            paths.get("position", "").split("."),
            self._list.count(".") + bool(self._list),
        )
        wanted, kind = ("frame_id", "string") if name == "frame" else ("stamp", _TIME)
        for depth in range(len(steps) - 1, max(agent, 1) - 1, -1):
            owner = fields_along(self._definitions, self._type, ".".join(steps[:depth]))[-1].kind
            for field in self._definitions(owner):
                in_header = field[1:] == ("std_msgs/msg/Header", None)
                if in_header or field == (wanted, kind, None):
                    path = [*steps[:depth], field.name, *[wanted] * in_header]
                    return "" if ".".join(path) == paths.get("id") else ".".join(path[agent:])
        return ""

    def _lack(self, layout: TrackFormat, has_header: bool) -> str:
        forms = {source.name: source.form for source in self._sources}
        if layout.list and not layout.id:
            cause = "has no ids, so no prediction could be compared with where its agent went"
            return f"{cause}; use a tracker's topic, or set 'track_fields.id'"
        if not layout.position:
            return "needs 'track_fields.position'"
        if layout.velocity and layout.velocity_frame == "body" and not layout.orientation:
            return "with a velocity in the body's frame needs 'track_fields.orientation'"
        if not (has_header or "stamp" in forms):
            return "has no header; set 'track_fields.stamp' and 'track_fields.frame'"
        if layout.id_prefix and forms.get("id") != "text":
            return "has ids that are not text, so leave 'track_fields.id_prefix' out"
        return ""


def _padded(entries: Array, lengths: Array, blank: object) -> Array:
    """Each agent's list, as long as the longest: (agents, entries, width)."""
    shape = len(lengths), int(lengths.max(initial=1)), entries.shape[1]
    if len(entries) == shape[0] * shape[1]:
        return entries.reshape(shape)
    if shape[0] * shape[1] > _MOST_ENTRIES:
        raise too_many("agents x entries in the longest list", shape[0] * shape[1], _MOST_ENTRIES)
    table = np.full(shape, blank, entries.dtype)
    table[np.arange(shape[1]) < lengths[:, None]] = entries
    return table
