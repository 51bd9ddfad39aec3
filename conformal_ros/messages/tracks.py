"""A tracker's message as a frame with no paths, by its `TrackFormat`."""

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.frame import (
    AGENT,
    MAX_AGENTS,
    PATH,
    Frame,
    agent_ids,
    text_ids,
    too_many,
)
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.decoder import header_of, spans, text_of
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import Locate, Placement
from conformal_ros.messages.markers import MARKERS
from conformal_ros.messages.tf import NoTransformError
from conformal_ros.messages.track_classes import Classes
from conformal_ros.messages.track_formats import ODOMETRY, format_of, known_type
from conformal_ros.messages.track_markers import MarkerTracks
from conformal_ros.messages.track_paths import Columns
from conformal_ros.messages.track_states import place, states_of

_NO_PATHS, _NO_POINTS = np.zeros(0, PATH), np.zeros((0, 4))
_RECENT = SECOND  # an agent's own stamp that is older than this says that it was left behind
_NO_DEPTH = "an agent at exactly (0, 0, 0), as when a depth is missing, counts as not detected"
_NO_ID = "an element whose id is empty or -1 cannot be followed, and is left out"

Rows = Array | slice | list[int]
Groups = dict[tuple[int, str], Rows]  # the agents that were measured at each stamp, in each frame


class TrackReader:
    def __init__(
        self, definitions: Definitions, type_name: str, topic: str, settings: Settings
    ) -> None:
        layout = format_of(type_name, settings)
        assert layout
        self._layout, self._topic, self._is_fixed = layout, topic, settings.is_fixed
        self._markers = MarkerTracks() if known_type(type_name) == MARKERS else None
        self._columns = Columns(definitions, type_name, layout)
        self._classes = Classes(layout, settings, self._columns.codes)
        self._top_speed = [settings.top_speed[name] for name in CLASSES]
        self._had_ids, self._is_odometry = False, known_type(type_name) == ODOMETRY
        self._sensor = ""  # the last moving frame that had an agent away from its origin
        self._last = 0, np.zeros(0, AGENT)  # a stamp and its agents, with the missed at infinity

    def __call__(self, raw: bytes, locate: Locate) -> Frame | None:
        count, columns = self._columns.read(raw)
        if count > MAX_AGENTS and not self._markers:
            raise too_many("agents", count, MAX_AGENTS)
        if (kept := self._kept(raw, columns)) is None:
            return None
        agents, states = np.zeros(count, AGENT), states_of(columns, count, self._layout)[kept]
        agents["label"] = self._classes.of(raw, columns, count)
        agents["observed"] = columns["tracked"] == 1 if "tracked" in columns else 1
        agents = agents[kept]
        nameless = self._identify(raw, columns, count, kept, agents) if len(agents) else []
        stamp, frame_id, groups = _headers(raw, columns, kept)
        whole = locate(stamp if stamp or frame_id or len(agents) else None, frame_id)

        remark, moved = "", False
        for own, rows in groups.items():
            age = stamp - own[0]
            try:
                placed = whole if own == (stamp, frame_id) else locate(*own, whole.frame_id)
            except NoTransformError as error:
                if age <= _RECENT:  # the transform may yet come
                    raise
                agents["x"][rows], remark = np.inf, f"an agent is left out: {error}"
                continue
            moved |= len(placed.pose) > 0
            part, seconds = agents[rows], age / SECOND if abs(age) <= _RECENT else 0.0
            if self._place(part, states[rows], placed, own[1], seconds):
                remark = _NO_DEPTH
            if not isinstance(rows, slice):
                agents[rows] = part
        if nameless:
            agents["x"][nameless], remark = np.inf, _NO_ID
        self._last = whole.stamp, agents
        if remark:
            agents, states = agents[agents["x"] != np.inf], states[agents["x"] != np.inf]
        sent = states[:, :3] if moved else None
        return Frame(*whole[:2], agents, _NO_PATHS, _NO_POINTS, None, None, True, remark, sent)

    def _kept(self, raw: bytes, columns: dict[str, Array]) -> Array | slice | None:
        """Which elements are agents."""
        if self._markers:
            return self._markers.bodies(columns)
        if prefix := self._layout.id_prefix.lstrip("/").encode():
            names = spans(raw, columns["id"])
            return np.array([name.lstrip(b"/").startswith(prefix) for name in names], bool)
        return slice(None)

    def _place(self, agents: Array, states: Array, at: Placement, frame: str, age: float) -> bool:
        """Returns whether any was at a false origin. Those go to infinity.

        Nobody is inside a sensor. A fixed frame's origin is real if the agent could get there.
        Odometry has no depth to miss, and a marker may be drawn in a frame of its agent's own.
        """
        moving = len(at.pose) > 0 and not self._is_fixed(frame.lstrip("/"))
        zeros = place(states, self._layout.velocity_frame == "body", at.pose, moving, age, agents)
        if moving and zeros < len(agents):
            self._sensor = frame
        if not zeros or self._is_odometry or (self._markers and moving and frame != self._sensor):
            return False
        (then, before), missed = self._last, False
        for i in np.flatnonzero(~states[:, :3].any(axis=1)):
            was = before[(before["id"] == agents["id"][i]).all(axis=1)]
            way = np.hypot(was["x"] - agents["x"][i], was["y"] - agents["y"][i])
            reach = self._top_speed[agents["label"][i]] * abs(at.stamp - then) / SECOND
            if moving or (way > reach).any():
                agents["x"][i], missed = np.inf, True
        return missed

    def _identify(
        self, raw: bytes, columns: dict[str, Array], count: int, kept: Array | slice, agents: Array
    ) -> list[bool]:
        """Fills in the ids. If some are missing, returns which."""
        column, code = columns.get("id", _NO_POINTS), self._columns.codes.get("id")
        nameless: list[bool] = []
        if not self._layout.list and (code == "text" or "id" not in columns):
            ids = agent_ids([text_of(b"".join(spans(raw, column))) or self._topic])
        elif code == "text" and len(column) == 2 * count:
            names = spans(raw, column.reshape(-1, 2)[kept].ravel())
            ids = text_ids(names)
            if not {b"", b"\0", b"-1\0"}.isdisjoint(names):
                nameless = [name[:-1] in (b"", b"-1") for name in names]
        elif len(column) == 16 * count:
            ids = column.astype(np.uint8).reshape(count, 16)[kept]
        elif len(column) != count or code == "text":
            raise InputError("'track_fields.id' must be text, a number or a UUID", "type")
        elif self._markers:
            ids = agent_ids(self._markers.names(raw, columns, kept, column[kept].tolist()))
        else:
            ids = agent_ids(numbers := column[kept].tolist())
            nameless = [number == -1 for number in numbers] if -1 in numbers else []
        agents["id"] = ids.view("<u8")
        self._had_ids |= not (nameless and all(nameless))
        if not self._had_ids:
            remedy = "these are detections, so turn tracking on, or add a tracker"
            raise InputError(f"its ids are all empty or -1: {remedy}", "no ids")
        return nameless


def _headers(raw: bytes, columns: dict[str, Array], kept: Array | slice) -> tuple[int, str, Groups]:
    """The message's stamp and frame, and its agents by their own.

    What an agent leaves blank is the message's; what the message does is its newest agent's.
    """
    stamp, frame_id = header_of(raw, columns["header"]) if "header" in columns else (0, "")
    stamps, frames = [0], [b""]
    if np.count_nonzero(columns.get("stamp", ())):
        stamps = (columns["stamp"].reshape(-1, 2)[kept].astype(np.int64) @ (SECOND, 1)).tolist()
    if "frame" in columns and (named := columns["frame"].reshape(-1, 2)[kept]).size:
        frames = spans(raw, named.ravel()) if max(named[:, 1].tolist()) > 1 else frames
    if not stamps or (stamps, frames) == ([0], [b""]):
        return stamp, frame_id, {(stamp, frame_id): slice(None)}
    rows: dict[tuple[int, bytes], list[int]] = {}
    alike = len(set(stamps)) == len(set(frames)) == 1
    for i in range(1 if alike else max(len(stamps), len(frames))):
        rows.setdefault((stamps[i % len(stamps)], frames[i % len(frames)]), []).append(i)
    stamp = stamp or max(stamps)
    frame_id = frame_id or text_of(max(rows, key=lambda own: (len(own[1]) > 1, own))[1][:256])
    groups: dict[tuple[int, str], list[int]] = {}
    for (own_stamp, own_frame), theirs in rows.items():
        own = own_stamp or stamp, text_of(own_frame[:256]) or frame_id
        groups.setdefault(own, []).extend(theirs)
    return stamp, frame_id, {own: slice(None) if alike else groups[own] for own in groups}
