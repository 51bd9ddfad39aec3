"""A tracker's message as a frame with no paths, by its `TrackFormat`."""

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import (
    AGENT,
    MAX_AGENTS,
    PATH,
    Frame,
    agent_ids,
    text_ids,
    too_many,
)
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.decoder import Decoder, header_of, spans, text_of
from conformal_ros.messages.definition import PRIMITIVES, SEQUENCE, Definitions, fields_along
from conformal_ros.messages.geometry import Locate
from conformal_ros.messages.markers import MARKERS
from conformal_ros.messages.track_classes import Classes
from conformal_ros.messages.track_formats import TrackFormat, format_of
from conformal_ros.messages.track_states import place_tracks

_MEASURES = ("position", "orientation", "velocity", "size", "outline")
_BODY_MARKERS = (1, 2, 3, 10)  # cubes, spheres, cylinders and meshes; the rest is decoration
_NO_PATHS, _NO_POINTS = np.zeros(0, PATH), np.zeros((0, 4))


class TrackReader:
    def __init__(
        self, definitions: Definitions, type_name: str, topic: str, settings: Settings
    ) -> None:
        layout = format_of(type_name, settings)
        assert layout
        self._layout, self._topic, self._markers = layout, topic, type_name == MARKERS
        self._paths, self._codes = _resolve(definitions, type_name, layout)
        if self._markers:
            self._paths |= {name: f"{layout.list}.{name}" for name in ("type", "action")}
        self._decoder = Decoder(definitions, type_name, list(self._paths.values()))
        self._classes = Classes(layout, settings, self._codes.get("label") == "text")

    def __call__(self, raw: bytes, locate: Locate) -> Frame:
        read = self._decoder.read(raw)
        columns = {name: read[path] for name, path in self._paths.items()}
        count = int(columns["list"][0]) if "list" in columns else 1
        if count > MAX_AGENTS and not self._markers:
            raise too_many("agents", count, MAX_AGENTS)
        kept = _bodies(columns) if self._markers else slice(None)
        stamp, frame_id, pose = locate(*self._header(raw, columns["header"], kept))
        agents = np.zeros(count, AGENT)
        if count:
            agents["label"] = self._classes.of(raw, columns, count)
            place_tracks(columns, self._layout, pose, agents)
            agents = agents[kept]
            agents["id"] = self._ids(raw, columns, count, kept).view("<u8")
        return Frame(stamp, frame_id, agents, _NO_PATHS, _NO_POINTS, tracks_only=True)

    def _header(self, raw: bytes, column: Array, kept: Array | slice) -> tuple[int | None, str]:
        """A type with no header of its own has one in each element."""
        headers = column.reshape(-1, 4)
        if self._paths["header"] != "header":
            headers = headers[kept]
            frames = {text_of(span).lstrip("/") for span in set(spans(raw, headers[:, 2:].ravel()))}
            if len(frames) > 1:
                raise InputError(f"it has agents in '{min(frames)}' and '{max(frames)}'", "frame")
        return header_of(raw, headers[0]) if len(headers) else (None, "")

    def _ids(self, raw: bytes, columns: dict[str, Array], count: int, kept: Array | slice) -> Array:
        if "id" not in columns:
            return agent_ids([self._topic])
        column, code = columns["id"], self._codes["id"]
        if code in ("i8", "u8"):
            column = np.frombuffer(b"".join(spans(raw, column)), code)
        if code == "text" and len(column) == 2 * count:
            names = spans(raw, column.reshape(-1, 2)[kept].ravel())
            if "list" not in columns:
                return agent_ids([text_of(names[0]) or self._topic])
            if names and not any(name[:-1] for name in names):
                cause = "its ids are all empty: these are detections, and a tracker is needed"
                raise InputError(cause, "no ids")
            return text_ids(names)
        if len(column) == 16 * count:
            return column.astype(np.uint8).reshape(count, 16)[kept]
        if len(column) != count or code == "text":
            raise InputError("'track_fields.id' must be text, a number or a UUID", "type")
        numbers = column[kept].tolist()
        if "id_prefix" in columns and len(set(numbers)) < len(numbers):
            prefixes = spans(raw, columns["id_prefix"].reshape(-1, 2)[kept].ravel())
            pairs = zip(prefixes, numbers, strict=True)
            return agent_ids(f"{text_of(prefix)}/{number:.0f}" for prefix, number in pairs)
        return agent_ids(numbers)


def _resolve(
    definitions: Definitions, type_name: str, layout: TrackFormat
) -> tuple[dict[str, str], dict[str, str | None]]:
    """The decoder's path for each field of a format, and numpy's code for those that are primitive.

    'label#' and the like give the lengths of a list within each element.
    """
    paths, codes, prefix = {}, {}, f"{layout.list}." if layout.list else ""
    for name in ("list", "id", "id_prefix", *_MEASURES, "label", "label_score"):
        if not (path := getattr(layout, name)):
            continue
        paths[name] = path if name == "list" else prefix + path
        parameter = f"'track_fields.{name.replace('label', 'class')}'"
        try:
            fields = fields_along(definitions, type_name, paths[name])
        except InputError as error:
            raise InputError(f"{error}; set {parameter}", "type") from None
        codes[name] = PRIMITIVES.get(fields[-1].kind)
        lists = [n for n, field in enumerate(fields) if field.length == SEQUENCE]
        if name == "list":
            if lists != [len(fields) - 1]:
                raise InputError(f"'{path}' in {type_name} is not a list; set {parameter}", "type")
            paths[name] += "#"
        elif name in _MEASURES and codes[name] in ("text", "i8", "u8"):
            raise InputError(f"{parameter} must lead to floating-point numbers", "type")
        elif name.startswith("label") and not codes[name]:
            has = ", ".join(field.name for field in definitions(fields[-1].kind))
            raise InputError(
                f"{parameter} must lead to text or a number; '{path}' has {has}", "type"
            )
        elif inner := lists[bool(prefix) :]:
            paths[f"{name}#"] = ".".join(field.name for field in fields[: inner[0] + 1]) + "#"
    if layout.list and not layout.id:
        raise InputError(
            f"{type_name} has no ids, so no prediction could be compared with where its agent "
            "went; use a tracker's topic, or set 'track_fields.id'",
            "type",
        )
    if not layout.position:
        raise InputError(f"set 'track_fields.position' for {type_name}", "type")
    has_header = any(field.name == "header" for field in definitions(type_name))
    return paths | {"header": "header" if has_header else prefix + "header"}, codes


def _bodies(columns: dict[str, Array]) -> Array:
    """Which markers are agents."""
    added = columns["action"] == 0
    bodies: Array = added & (columns["type"][:, None] == _BODY_MARKERS).any(axis=1)
    if added.any() and not bodies.any():
        raise InputError(
            "none of its markers is a cube, sphere, cylinder or mesh, which are the agents", "type"
        )
    return bodies
