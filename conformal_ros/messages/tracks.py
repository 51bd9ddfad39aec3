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
from conformal_ros.messages.decoder import Decoder, frame_names, header_of, spans, text_of
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import Locate
from conformal_ros.messages.markers import MARKERS
from conformal_ros.messages.track_classes import Classes
from conformal_ros.messages.track_formats import format_of
from conformal_ros.messages.track_markers import MarkerTracks
from conformal_ros.messages.track_paths import paths_of_format
from conformal_ros.messages.track_states import place_tracks

_NO_PATHS, _NO_POINTS = np.zeros(0, PATH), np.zeros((0, 4))


class TrackReader:
    def __init__(
        self, definitions: Definitions, type_name: str, topic: str, settings: Settings
    ) -> None:
        layout = format_of(type_name, settings)
        assert layout
        self._layout, self._topic = layout, topic
        self._markers = MarkerTracks() if type_name == MARKERS else None
        self._paths, self._codes = paths_of_format(definitions, type_name, layout)
        if self._markers:
            self._paths |= {name: f"{layout.list}.{name}" for name in ("type", "action")}
        self._decoder = Decoder(definitions, type_name, list(self._paths.values()))
        self._classes = Classes(layout, settings, self._codes.get("label") == "text")
        self._is_fixed = settings.is_fixed

    def __call__(self, raw: bytes, locate: Locate) -> Frame | None:
        columns = self._columns(raw)
        count = int(columns["list"][0]) if "list" in columns else 1
        if count > MAX_AGENTS and not self._markers:
            raise too_many("agents", count, MAX_AGENTS)
        kept = self._markers.bodies(columns) if self._markers else slice(None)
        if kept is None:
            return None
        given, own = self._header(raw, columns["header"], kept)
        stamp, frame_id, pose = locate(given if given or own or count else None, own)
        agents, sent = np.zeros(count, AGENT), None
        if count:
            agents["label"] = self._classes.of(raw, columns, count)
            moving = len(pose) > 0 and not self._is_fixed(own.lstrip("/"))
            places = place_tracks(columns, self._layout, pose, moving, agents)
            agents, sent = agents[kept], places[kept] if len(pose) else None
            agents["id"] = self._ids(raw, columns, count, kept).view("<u8")
        return Frame(stamp, frame_id, agents, _NO_PATHS, _NO_POINTS, tracks_only=True, sent=sent)

    def _columns(self, raw: bytes) -> dict[str, Array]:
        read, columns = self._decoder.read(raw), dict[str, Array]()
        for name, path in self._paths.items():
            column, whole = read[path], name.rstrip("+")
            if (code := self._codes.get(name)) in ("i8", "u8"):
                column = np.frombuffer(b"".join(spans(raw, column)), code)
            columns[whole] = column if name == whole else np.column_stack([columns[whole], column])
        return columns

    def _header(self, raw: bytes, column: Array, kept: Array | slice) -> tuple[int | None, str]:
        """A type with no header of its own has one in each element, and the newest counts."""
        if self._paths["header"] == "header":
            return header_of(raw, column)
        headers = column.reshape(-1, 4)[kept]
        frames = frame_names(raw, headers[:, 2:].ravel())
        if len(frames) > 1:
            raise InputError(f"it has agents in '{min(frames)}' and '{max(frames)}'", "frame")
        if not frames:
            return None, ""
        return header_of(raw, headers[(headers[:, 0] + headers[:, 1] * 1e-9).argmax()])

    def _ids(self, raw: bytes, columns: dict[str, Array], count: int, kept: Array | slice) -> Array:
        if "id" not in columns:
            return agent_ids([self._topic])
        column, code = columns["id"], self._codes["id"]
        if code == "text" and len(column) == 2 * count:
            names = spans(raw, column.reshape(-1, 2)[kept].ravel())
            if "list" not in columns:
                return agent_ids([text_of(names[0]) or self._topic])
            if names and not any(name[:-1] for name in names):
                raise _no_ids("empty")
            return text_ids(names)
        if len(column) == 16 * count:
            return column.astype(np.uint8).reshape(count, 16)[kept]
        if len(column) != count or code == "text":
            raise InputError("'track_fields.id' must be text, a number or a UUID", "type")
        numbers = column[kept].tolist()
        if self._markers:
            return agent_ids(self._markers.names(raw, columns, kept, numbers))
        if set(numbers) == {-1}:
            raise _no_ids("-1")
        return agent_ids(numbers)


def _no_ids(value: str) -> InputError:
    cause = f"its ids are all {value}: these are detections, so turn tracking on, or add a tracker"
    return InputError(cause, "no ids")
