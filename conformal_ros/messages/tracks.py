"""A tracker's message as a frame with no paths, by its `TrackFormat`."""

import functools
import math
from typing import Any

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.arrays import LABEL_OF
from conformal_ros.core.data.frame import (
    AGENT,
    MAX_AGENTS,
    PATH,
    Frame,
    agent_ids,
    text_ids,
    too_many,
)
from conformal_ros.core.data.geometry import direction
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, kernel
from conformal_ros.messages.decoder import Decoder, header_of, spans, text_of
from conformal_ros.messages.definition import PRIMITIVES, SEQUENCE, Definitions, Field, fields_along
from conformal_ros.messages.geometry import (
    Locate,
    placed_point,
    placed_vector,
    quaternion_of,
    rotated,
)
from conformal_ros.messages.markers import MARKERS
from conformal_ros.messages.track_formats import TrackFormat, format_of

# The columns of an agent's state, and how many numbers each may take.
_POSITION, _ORIENTATION, _VELOCITY, _SIZE, _WIDTH = 0, 3, 7, 10, 13
_BODY_MARKERS = (1, 2, 3, 10)  # cubes, spheres, cylinders and meshes; the rest is decoration
_NO_PATHS, _NO_POINTS = np.zeros(0, PATH), np.zeros((0, 4))


class TrackReader:
    def __init__(
        self, definitions: Definitions, type_name: str, topic: str, settings: Settings
    ) -> None:
        found = format_of(type_name, settings)
        assert found
        self._format, self._topic, self._markers = found, topic, type_name == MARKERS
        self._prefix = f"{found.list}." if found.list else ""
        self._fields: dict[str, list[Field]] = {}  # along each path, from the list's element on
        names = (
            "id",
            "id_prefix",
            "position",
            "orientation",
            "velocity",
            "size",
            "outline",
            "label",
            "label_score",
        )
        self._paths = {
            name: self._prefix + path for name in names if (path := getattr(found, name))
        }
        for name, path in self._paths.items():
            try:
                self._fields[name] = fields_along(definitions, type_name, path)[
                    self._prefix.count(".") :
                ]
            except InputError as error:
                raise InputError(
                    f"{error}; set 'track_fields.{name.replace('label', 'class')}'", "type"
                ) from None
        self._check(definitions, type_name)

        has_header = any(field.name == "header" for field in definitions(type_name))
        self._paths["header"] = "header" if has_header else self._prefix + "header"
        for name, fields in self._fields.items():  # the lengths of a list within each element
            if depths := [n for n, field in enumerate(fields) if field.length == SEQUENCE]:
                self._paths[f"{name}#"] = (
                    self._prefix + ".".join(f.name for f in fields[: depths[0] + 1]) + "#"
                )
        if found.list:
            self._paths["count"] = f"{found.list}#"
        if self._markers:
            self._paths |= {name: self._prefix + name for name in ("type", "action")}
        self._decoder = Decoder(definitions, type_name, list(self._paths.values()))
        self._labels = _labels_by_name(found, settings)
        self._label_of_span = functools.lru_cache(1024)(self._label_of)

    def __call__(self, raw: bytes, locate: Locate) -> Frame:
        read = self._decoder.read(raw)
        columns = {name: read[path] for name, path in self._paths.items()}
        count = int(columns["count"][0]) if "count" in columns else 1
        if count > MAX_AGENTS * (8 if self._markers else 1):
            raise too_many("agents", count, MAX_AGENTS)
        kept = _bodies(columns) if self._markers else slice(None)
        placement = locate(*self._header(raw, columns["header"], kept))
        agents = np.zeros(count, AGENT)
        if count:
            agents["label"] = self._classes(raw, columns, count)
            body_frame = self._format.velocity_frame == "body"
            _place(self._states(columns, count), body_frame, placement.pose, agents)
            agents = agents[kept]
            agents["id"] = self._ids(raw, columns, count, kept).view("<u8")
        return Frame(
            placement.stamp, placement.frame_id, agents, _NO_PATHS, _NO_POINTS, tracks_only=True
        )

    def _check(self, definitions: Definitions, type_name: str) -> None:
        found = self._format
        if found.list and fields_along(definitions, type_name, found.list)[-1].length != SEQUENCE:
            raise InputError(
                f"'{found.list}' in {type_name} is not a list; set 'track_fields.list'", "type"
            )
        if found.list and not found.id:
            raise InputError(
                f"{type_name} has no ids, so no prediction could be compared with where its agent "
                "went; use a tracker's topic, or set 'track_fields.id'",
                "type",
            )
        if not found.position:
            raise InputError(f"set 'track_fields.position' for {type_name}", "type")
        for name in ("position", "orientation", "velocity", "size"):
            if name in self._fields and PRIMITIVES.get(self._fields[name][-1].kind) in (
                "text",
                "i8",
                "u8",
            ):
                raise InputError(
                    f"'track_fields.{name}' must lead to floating-point numbers", "type"
                )

    def _header(self, raw: bytes, column: Array, kept: Any) -> tuple[int | None, str]:
        """A type with no header of its own has one in each element."""
        if self._paths["header"] == "header":
            return header_of(raw, column)
        headers = column.reshape(-1, 4)[kept]
        if not len(headers):
            return None, ""
        if (
            len(
                frames := {
                    text_of(span).lstrip("/") for span in set(spans(raw, headers[:, 2:].ravel()))
                }
            )
            > 1
        ):
            raise InputError(
                f"one message has agents in '{min(frames)}' and in '{max(frames)}'", "frame"
            )
        return header_of(raw, headers[0])

    def _states(self, columns: dict[str, Array], count: int) -> Array:
        states = np.full((count, _WIDTH), np.nan)
        for name, first in (("position", _POSITION), ("velocity", _VELOCITY), ("size", _SIZE)):
            if name in columns:
                numbers = _rows(columns, name, count)[:, :3]
                states[:, first : first + 3] = 0
                states[:, first : first + numbers.shape[1]] = numbers
        if self._format.size_order != (0, 1, 2):
            states[:, _SIZE:] = states[:, _SIZE:][:, self._format.size_order]
        if "orientation" in columns:
            turn = _rows(columns, "orientation", count)
            if turn.shape[1] == 1:
                turn = np.hstack([0 * turn, 0 * turn, np.sin(turn / 2), np.cos(turn / 2)])
            elif turn.shape[1] != 4:
                raise InputError("'track_fields.orientation' must be a quaternion or a yaw", "type")
            states[:, _ORIENTATION:_VELOCITY] = turn
        if len(columns.get("outline", ())):
            owners = np.repeat(np.arange(count), columns["outline#"].astype(int))
            corners = columns["outline"].reshape(len(owners), -1)[:, :2]
            np.fmax.at(states[:, _SIZE : _SIZE + 2], owners, 2 * abs(corners))
        return states

    def _ids(self, raw: bytes, columns: dict[str, Array], count: int, kept: Any) -> Array:
        if "id" not in columns:
            return agent_ids([self._topic])
        column, code = columns["id"], PRIMITIVES.get(self._fields["id"][-1].kind)
        if code == "text":
            names = spans(raw, column)
            if self._prefix and not any(name[:-1] for name in names):
                raise InputError(
                    "its ids are all empty: these are detections, and a tracker is needed", "no ids"
                )
            return (
                text_ids(names) if self._prefix else agent_ids([text_of(names[0]) or self._topic])
            )
        if len(column) == 16 * count:
            return column.astype(np.uint8).reshape(count, 16)[kept]  # type: ignore[no-any-return]
        if code in ("i8", "u8"):
            column = np.frombuffer(b"".join(spans(raw, column)), code)
        if len(column) != count:
            raise InputError("'track_fields.id' must be text, a number or a UUID", "type")
        numbers = column[kept].tolist()
        if "id_prefix" in columns and len(set(numbers)) < len(numbers):
            prefixes = spans(raw, columns["id_prefix"].reshape(-1, 2)[kept].ravel())
            return agent_ids(
                f"{text_of(a)}/{b:.0f}" for a, b in zip(prefixes, numbers, strict=True)
            )
        return agent_ids(numbers)

    def _classes(self, raw: bytes, columns: dict[str, Array], count: int) -> Any:
        default = self._label_of("")
        if "label" not in columns:
            return default
        is_text = self._fields["label"][-1].kind == "string"
        given = spans(raw, columns["label"]) if is_text else columns["label"].tolist()
        labels = np.array([*map(self._label_of_span, given), default])
        if "label#" not in columns:
            return labels[:count]
        best = np.empty(count, np.int64)
        best_of_lists(columns["label#"], columns.get("label_score", np.zeros(len(given))), best)
        return labels[best]

    def _label_of(self, given: bytes | float | str) -> int:
        name = (
            text_of(given)
            if isinstance(given, bytes)
            else given
            if isinstance(given, str)
            else f"{given:g}"
        )
        return self._labels.get(name.strip().lower(), LABEL_OF[self._format.default_class])


def _labels_by_name(found: TrackFormat, settings: Settings) -> dict[str, int]:
    """Numbers mean a class only where the format or the user says so."""
    words = {name: label for name, label in LABEL_OF.items() if name[:1].isalpha()}
    numbers = {str(n): CLASSES.index(name) for n, name in enumerate(found.class_numbers)}
    return words | numbers | settings.labels_by_name


def _rows(columns: dict[str, Array], name: str, count: int) -> Array:
    """A row for each agent. Of a list, only three or more numbers are understood."""
    if f"{name}#" not in columns:
        return columns[name].reshape(count, -1)
    lengths, rows = columns[f"{name}#"].astype(int), np.full((count, 3), np.nan)
    starts = np.cumsum(lengths) - lengths
    rows[lengths >= 3] = columns[name][starts[lengths >= 3, None] + np.arange(3)]
    return rows


def _bodies(columns: dict[str, Array]) -> Array:
    """Which markers are agents."""
    added = columns["action"] == 0
    bodies: Array = added & (columns["type"][:, None] == _BODY_MARKERS).any(axis=1)
    if added.any() and not bodies.any():
        raise InputError(
            "none of its markers is a cube, sphere, cylinder or mesh, which are the agents", "type"
        )
    return bodies


@kernel
def best_of_lists(lengths: Array, scores: Array, best: Array) -> None:
    """The index of the highest score in each list, or -1 for an empty one."""
    first = 0
    for i in range(len(best)):
        best[i] = first if lengths[i] else -1
        for j in range(first, min(first + int(lengths[i]), len(scores))):
            best[i] = j if scores[j] > scores[best[i]] else best[i]
        first += int(lengths[i])


@kernel
def _place(states: Array, body_frame: bool, frame: Array, agents: Array) -> None:
    for i in range(len(agents)):
        state, agent = states[i], agents[i]
        agent.x, agent.y = placed_point(frame, state, _POSITION)
        agent.observed = 1

        x, y, z, w = quaternion_of(state, _ORIENTATION)
        norm = math.sqrt(x * x + y * y + z * z + w * w)
        # In a sensor's frame, a tracker that measures no orientation leaves it at the identity.
        oriented = 0 < norm < math.inf and not (len(frame) > 0 and w == norm and not body_frame)
        turn = (x / norm, y / norm, z / norm, w / norm) if oriented else (0.0, 0.0, 0.0, 1.0)
        velocity = state[_VELOCITY], state[_VELOCITY + 1], state[_VELOCITY + 2]
        agent.vx, agent.vy, _ = placed_vector(
            frame, rotated(turn, velocity) if body_frame else velocity
        )

        # The body's axis that is most nearly vertical is its height. Of the others, x comes first.
        ax = placed_vector(frame, rotated(turn, (1.0, 0.0, 0.0)))
        ay = placed_vector(frame, rotated(turn, (0.0, 1.0, 0.0)))
        az = placed_vector(frame, rotated(turn, (0.0, 0.0, 1.0)))
        up = (
            2 if abs(az[2]) >= max(abs(ax[2]), abs(ay[2])) else 1 if abs(ay[2]) >= abs(ax[2]) else 0
        )
        ahead = ax if up else ay
        length, width = state[_SIZE + (up == 0)], state[_SIZE + (1 if up == 2 else 2)]
        agent.yaw = direction(ahead[1], ahead[0]) if oriented else math.nan
        if not (oriented and width > 0):  # it may face any way; or this is a cylinder's diameter
            length = width = max(length, width)
        agent.length, agent.width = length, width
