"""Grades what a planner consumes in place of the table: grown shapes, and the keepout mask.

Both are made for whole bodies, so they are tested against the bodies that later messages report.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import YAW, Frame, T, X, Y
from conformal_ros.core.data.history import MAX_GAP, SAME_TIME
from conformal_ros.core.data.method import LABELS, SECOND
from conformal_ros.core.data.regions import FLAG_CARRIED, FLAG_ROUND_BODY, Regions
from conformal_ros.jit import Array
from conformal_ros.messages.autoware import POLYGON, decode_objects
from conformal_ros.messages.cdr import PREFIX
from conformal_ros.messages.geometry import Placement
from conformal_ros.offline.metrics.grading import CLUSTERS
from conformal_ros.pipeline import Answer, Pipeline
from conformal_ros.planning.bodies import BODY, overhang
from conformal_ros.planning.keepout import KEEP_OUT, keepout_mask
from conformal_ros.planning.support import turn

GROWN_SHAPES, MASK = "grown shapes", "keepout mask"
_AROUND = np.exp(2j * np.pi * np.arange(8) / 8)
_ROUNDING = 1e-3  # metres

# Given a step, rows of the agents and their true bodies: which of them the output holds.
Holds = Callable[[int, Array, Array], Array]


@dataclass
class _Claim:
    """One message of one output, while it waits for its agents."""

    output: str
    topic: str
    stamp: int
    ids: list[bytes]
    labels: Array
    holds: Holds
    missed: Array  # (agents, steps): 1 or 0, and NaN until it is seen


class PublishedOutputs:
    """Call `record` with every answer.

    Attributes:
        sums: By output: trials and misses, (LABELS, CLUSTERS, 2).
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._settings = pipeline, pipeline.settings
        self._claims: list[_Claim] = []
        self._last: dict[str, Frame] = {}  # by topic
        self._numbers: dict[bytes, int] = {}  # by id
        self._masks = self._settings.keepout_lead and not self._settings.robot_speed
        self.sums: dict[str, Array] = {}
        self.notes = []
        if self._settings.keepout_lead and not self._masks:
            self.notes.append("the graded mask holds costs, not bounds, so it has no coverage")

    def record(self, answer: Answer, chosen: bool) -> None:
        """The outputs of a `chosen` answer are graded."""
        settings, topic = self._settings, answer.topic
        if not (answer.frame and (self._masks or settings.grown_objects_lead)):
            return
        if topic in (settings.observation_topics or settings.prediction_topics):
            self._observe(topic, answer.frame)
        if chosen and answer.grown:
            placement = self._pipeline.locator.last[topic]
            steps = _steps(settings.grown_objects_lead, settings)
            claimed = _grown_shapes(answer.grown, placement, steps, settings.step)
            self._claim(GROWN_SHAPES, topic, answer.frame.stamp, steps, *claimed)
        if chosen and answer.regions and self._masks:
            steps = _steps(settings.keepout_lead, settings)
            self._claim(MASK, topic, answer.frame.stamp, steps, *_mask(answer.regions, settings))

    def _claim(
        self, output: str, topic: str, stamp: int, steps: int, agents: Array, holds: Holds
    ) -> None:
        self.sums.setdefault(output, np.zeros((LABELS, CLUSTERS, 2)))
        missed = np.full((len(agents), steps), np.nan)
        self._claims.append(
            _Claim(output, topic, stamp, _ids(agents), agents["label"].copy(), holds, missed)
        )

    def _observe(self, topic: str, frame: Frame) -> None:
        before, self._last[topic] = self._last.get(topic, frame), frame
        follows = 0 < frame.stamp - before.stamp <= MAX_GAP and frame.frame_id == before.frame_id
        observers = self._settings.observation_topics or self._pipeline.topics
        paired = len(observers) == len(self._pipeline.topics)
        step_ns, waiting = round(self._settings.step * SECOND), []
        for claim in self._claims:
            if paired and observers[self._pipeline.topics.index(claim.topic)] != topic:
                waiting.append(claim)
                continue
            steps = claim.missed.shape[1]
            for step in range(steps):
                due = claim.stamp + (step + 1) * step_ns
                if follows and before.stamp < due - SAME_TIME <= frame.stamp:
                    rows, bodies = _bodies_at(due, before, frame, claim.ids)
                    claim.missed[rows, step] = ~claim.holds(step, rows, bodies)
            if -MAX_GAP <= frame.stamp - claim.stamp <= steps * step_ns + MAX_GAP:
                waiting.append(claim)
            else:
                self._close(claim)
        self._claims = waiting

    def finish(self) -> dict[str, Array]:
        while self._claims:
            self._close(self._claims.pop())
        return self.sums

    def _close(self, claim: _Claim) -> None:
        missed = claim.missed
        if self._settings.whole_futures:
            missed = missed.max(axis=1, keepdims=True)  # NaN unless every step was seen
        counts = np.column_stack([np.isfinite(missed).sum(axis=1), np.nansum(missed, axis=1)])
        numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in claim.ids]
        clusters = np.array(numbers, int) % CLUSTERS
        np.add.at(self.sums[claim.output], (claim.labels, clusters), counts)


def _steps(lead: float, settings: Settings) -> int:
    return round(lead / settings.step)


def _ids(agents: Array) -> list[bytes]:
    return [key.tobytes() for key in agents["id"]]


def _bodies_at(stamp: int, before: Frame, after: Frame, ids: list[bytes]) -> tuple[Array, Array]:
    """The rows of `ids` that both frames observe, and their bodies at a stamp between the two."""
    old, new = (frame.agents[frame.agents["observed"] > 0] for frame in (before, after))
    was, now = ({key: row for row, key in enumerate(_ids(agents))} for agents in (old, new))
    rows = [row for row, key in enumerate(ids) if key in was and key in now]
    old, new = old[[was[ids[row]] for row in rows]], new[[now[ids[row]] for row in rows]]
    early, bodies = (after.stamp - stamp) / (after.stamp - before.stamp), np.zeros(len(rows), BODY)
    start, end = old["x"] + 1j * old["y"], new["x"] + 1j * new["y"]
    bodies["place"] = end - early * (end - start)
    bodies["yaw"] = np.nan_to_num(new["yaw"] - early * turn(old["yaw"], new["yaw"]))
    bodies["half"] = np.nan_to_num(np.column_stack([new["length"], new["width"]]) / 2)
    return np.array(rows, int), bodies


def _grown_shapes(raw: bytes, placement: Placement, steps: int, step: float) -> tuple[Array, Holds]:
    """Read the message back, and put each box on its most probable path, as a planner does."""
    frame, offsets = decode_objects(raw, lambda *_: placement)
    agents = frame.agents[np.frombuffer(raw, np.uint8)[PREFIX + offsets[:, 2]] != POLYGON]
    shapes, leads = np.zeros((len(agents), steps), BODY), step * np.arange(1, steps + 1)
    for agent, theirs in zip(agents, shapes, strict=True):
        poses = np.array([[0, agent["x"], agent["y"], agent["yaw"]]])
        paths = frame.paths[agent["first_path"] :][: agent["paths"]]
        if len(paths):
            top = paths[np.nan_to_num(paths["probability"]).argmax()]
            poses = np.vstack([poses, frame.points[top["first_point"] :][: top["points"]]])
        theirs["place"] = np.interp(leads, poses[:, T], poses[:, X] + 1j * poses[:, Y])
        theirs["yaw"] = poses[abs(poses[:, T] - leads[:, None]).argmin(axis=1), YAW]
        theirs["half"] = agent["length"] / 2, agent["width"] / 2
    shapes["yaw"] = np.nan_to_num(shapes["yaw"])

    def holds(k: int, rows: Array, bodies: Array) -> Array:
        return (overhang(shapes[rows, k], bodies) <= _ROUNDING).all(axis=1)  # type: ignore[return-value]

    return agents, holds


def _mask(regions: Regions, settings: Settings) -> tuple[Array, Holds]:
    """A body is held if the robot's centre is forbidden wherever the robot would touch it."""
    grid = settings.keepout_lead, settings.keepout_resolution, settings.keepout_cells
    radius = settings.robot_radius + settings.keepout_resolution / math.sqrt(2)
    mask, now = keepout_mask([regions], *grid, radius), regions.tubes[:, 0]
    agents = now[(now["mode"] == 0) & (now["flags"] & FLAG_CARRIED == 0)]

    def holds(_step: int, rows: Array, bodies: Array) -> Array:
        length, width = (agents[name][rows, None] / 2 for name in ("body_length", "body_width"))
        box = length * np.sign(_AROUND.real.round(6)) + 1j * width * np.sign(_AROUND.imag.round(6))
        is_round = agents["flags"][rows, None] & FLAG_ROUND_BODY
        outline = np.where(is_round, np.maximum(length, width) * _AROUND, box)
        touching = (outline + settings.robot_radius * _AROUND) * np.exp(1j * bodies["yaw"])[:, None]
        cell = (bodies["place"][:, None] + touching - complex(mask.x, mask.y)) / mask.resolution
        # The outermost cells are always free, so they stand for all that lies beyond.
        row = cell.imag.clip(0, mask.cells.shape[0] - 1).astype(int)
        column = cell.real.clip(0, mask.cells.shape[1] - 1).astype(int)
        return (mask.cells[row, column] == KEEP_OUT).all(axis=1)  # type: ignore[no-any-return]

    return agents, holds
