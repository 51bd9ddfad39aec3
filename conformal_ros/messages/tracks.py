"""A tracker's message as a frame with no paths, by its `TrackFormat`."""

from collections import defaultdict

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.frame import AGENT, PATH, Frame, agent_ids
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.decoder import text_of
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import Locate, Placement
from conformal_ros.messages.markers import MARKERS
from conformal_ros.messages.tf import NoTransformError
from conformal_ros.messages.track_classes import class_reader
from conformal_ros.messages.track_columns import ColumnReader, Columns
from conformal_ros.messages.track_formats import ODOMETRY, TrackFormat, known_type
from conformal_ros.messages.track_markers import MarkerTracks
from conformal_ros.messages.track_states import place, states_of

_NO_PATHS, _NO_POINTS = np.zeros(0, PATH), np.zeros((0, 4))
_RECENT = SECOND  # an agent's own stamp that is older than this says that it was left behind
_NAMELESS = {b"", b"-1", -1}
_NO_DEPTH = "an agent at exactly (0, 0, 0), as when a depth is missing, counts as not detected"
_NO_ID = "an element whose id is empty or -1 cannot be followed, and is left out"

Header = tuple[int, str]  # a stamp and a frame


class TrackReader:
    """An agent that has to be left out is first put at infinity."""

    def __init__(
        self,
        definitions: Definitions,
        kind: str,
        topic: str,
        layout: TrackFormat,
        settings: Settings,
    ) -> None:
        self._layout, self._topic, self._settings = layout, topic, settings
        self._markers = MarkerTracks() if known_type(kind) == MARKERS else None
        self._columns = ColumnReader(definitions, kind, layout)
        self._in_body = layout.velocity_frame == "body"
        self._class_of = class_reader(layout, settings)
        self._had_ids, self._is_odometry = False, known_type(kind) == ODOMETRY
        self._sensor = ""  # the last moving frame that had an agent away from its origin
        self._last = 0, np.zeros(0, AGENT)  # a stamp and its agents, with those at infinity

    def __call__(self, raw: bytes, locate: Locate) -> Frame | None:
        header, elements = self._columns.read(raw)
        if (columns := self._agents_among(elements)) is None:
            return None
        states = states_of(columns, self._layout)
        agents, nameless = self._identified(columns)
        header, groups = _headers(header, columns, len(agents))
        whole = locate(header[0] if any(header) or len(agents) else None, header[1])

        remark, moved = "", False
        for own, rows in groups:
            age = header[0] - own[0]
            try:
                at = whole if own == header else locate(*own, whole.frame_id)
            except NoTransformError as error:
                if age <= _RECENT:  # the transform may yet come
                    raise
                agents["x"][rows], remark = np.inf, f"an agent is left out: {error}"
                continue
            moved |= len(at.pose) > 0
            moving = len(at.pose) > 0 and not self._settings.is_fixed(own[1].lstrip("/"))
            seconds = age / SECOND if abs(age) <= _RECENT else 0.0
            zeros = place(states, rows, self._in_body, at.pose, moving, seconds, agents)
            if moving and zeros < len(rows):
                self._sensor = own[1]
            for row in rows[~states[rows, :3].any(axis=1)] if zeros else ():
                if self._is_missed(agents[row], at, own[1], moving):
                    agents["x"][row], remark = np.inf, _NO_DEPTH
        if nameless:
            agents["x"][nameless], remark = np.inf, _NO_ID
        self._last = whole.stamp, agents
        if remark:
            agents, states = agents[agents["x"] != np.inf], states[agents["x"] != np.inf]
        sent = states[:, :3] if moved else None
        return Frame(*whole[:2], agents, _NO_PATHS, _NO_POINTS, None, None, True, remark, sent)

    def _agents_among(self, columns: Columns) -> Columns | None:
        if self._markers:
            return self._markers.bodies(columns)
        if prefix := self._layout.id_prefix.lstrip("/").encode():
            kept = [name.lstrip(b"/").startswith(prefix) for name in columns["id"][:, 0]]
            return {name: column[kept] for name, column in columns.items()}
        return columns

    def _identified(self, columns: Columns) -> tuple[Array, list[int]]:
        """The agents with their ids and classes, and the rows of those that have no id."""
        agents, nameless = np.zeros(len(columns["position"]), AGENT), []
        labels = columns["label"].T.tolist() if "label" in columns else ()
        agents["label"] = list(map(self._class_of, *labels)) if labels else self._class_of()
        agents["observed"] = columns["tracked"][:, 0] == 1 if "tracked" in columns else 1
        if "id" in columns and columns["id"].shape[1] == 16:
            agents["id"] = columns["id"].astype(np.uint8).view("<u8")
            return agents, []
        names = columns["id"][:, 0].tolist() if "id" in columns else [b""]
        if self._markers and columns["id"].dtype == float:
            names = self._markers.names(names, columns)
        elif not self._layout.list and names == [b""]:
            names = [self._topic]
        elif not _NAMELESS.isdisjoint(names):
            nameless = [row for row, name in enumerate(names) if name in _NAMELESS]
        self._had_ids |= len(nameless) < len(names)
        if nameless and not self._had_ids:
            remedy = "these are detections, so turn tracking on, or add a tracker"
            raise InputError(f"its ids are all empty or -1: {remedy}", "no ids")
        agents["id"] = agent_ids(names).view("<u8")
        return agents, nameless

    def _is_missed(self, agent: Array, at: Placement, frame: str, moving: bool) -> bool:
        """Whether an agent that is said to be at the origin of its frame is not really there.

        Nobody is inside a sensor. A fixed frame's origin is real if the agent could get there.
        Odometry has no depth to miss, and a marker may be drawn in a frame of its agent's own.
        """
        if self._is_odometry or (self._markers and moving and frame != self._sensor):
            return False
        then, before = self._last
        was = before[(before["id"] == agent["id"]).all(axis=1)]
        way = np.hypot(was["x"] - agent["x"], was["y"] - agent["y"])
        reach = self._settings.top_speed[CLASSES[agent["label"]]] * abs(at.stamp - then) / SECOND
        return moving or bool((way > reach).any())


def _headers(
    header: Header, columns: Columns, count: int
) -> tuple[Header, list[tuple[Header, Array]]]:
    """The message's header, and the rows of the agents that have each header of their own.

    What an agent leaves blank is the message's; what the message does is its newest agent's.
    """
    stamps, frames = [0] * count, [b""] * count
    if "stamp" in columns:
        stamps = (np.fmax(columns["stamp"], 0).astype(np.int64) @ (SECOND, 1)).tolist()
    if "frame" in columns:
        frames = columns["frame"][:, 0].tolist()
    rows: dict[tuple[int, bytes], list[int] | Array] = defaultdict(list)
    if len(set(stamps)) == len(set(frames)) == 1:  # as is usual
        rows[stamps[0], frames[0]] = np.arange(count)
    else:
        for row, own in enumerate(zip(stamps, frames, strict=True)):
            rows[own].append(row)  # type: ignore[union-attr]
    stamp = header[0] or max(stamps, default=0)
    frame_id = header[1] or text_of(max((own for own in rows if own[1]), default=(0, b""))[1])
    return (stamp, frame_id), [
        ((own[0] or stamp, text_of(own[1]) or frame_id), np.asarray(rows[own])) for own in rows
    ]
