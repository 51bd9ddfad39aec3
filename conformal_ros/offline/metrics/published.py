"""Grades what a planner consumes in place of the table: grown shapes, and either mask.

All are made for whole bodies, so they are tested against the bodies that later messages report.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import YAW, Frame, T, X, Y
from conformal_ros.core.data.history import MAX_GAP, SAME_TIME
from conformal_ros.core.data.method import LABELS, SECOND
from conformal_ros.core.data.regions import FLAG_CARRIED, FLAG_ROUND_BODY, Regions
from conformal_ros.jit import Array
from conformal_ros.messages.autoware import decode_objects
from conformal_ros.messages.geometry import Placement
from conformal_ros.offline.metrics.grading import CLUSTERS
from conformal_ros.offline.metrics.outlines import Outlines, other_shapes, outlines_of
from conformal_ros.pipeline import Answer, Pipeline
from conformal_ros.planning.graded_mask import graded_cells
from conformal_ros.planning.keepout import KEEP_OUT, keepout_mask, mask_radius
from conformal_ros.planning.support import turn

GROWN_SHAPES, MASK, GRADED_MASK = "grown shapes", "keepout mask", "graded mask"
_AROUND = np.exp(2j * np.pi * np.arange(8) / 8)


class _Bodies(NamedTuple):
    """Where some agents truly were."""

    places: Array  # x + iy
    yaws: Array
    outlines: Outlines  # in the frames of those poses


# Given a step, rows of the agents and their true bodies: which of them the output holds.
Holds = Callable[[int, Array, _Bodies], Array]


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
        self._shapes: dict[str, dict[bytes, Outlines]] = {}  # by topic: the last that are no boxes
        self.sums: dict[str, Array] = {}

    def record(self, answer: Answer, chosen: bool) -> None:
        """The outputs of a `chosen` answer are graded."""
        settings, topic = self._settings, answer.topic
        if not (answer.frame and (settings.keepout_lead or settings.grown_objects_lead)):
            return
        if answer.ungrown:
            frame, offsets = decode_objects(answer.ungrown, horizon=0.0)
            self._shapes[topic] = other_shapes(answer.ungrown, frame.agents, offsets)
        if topic in (settings.observation_topics or settings.prediction_topics):
            self._observe(topic, answer.frame)
        if chosen and answer.grown:
            placement = self._pipeline.locator.last[topic]
            steps = _steps(settings.grown_objects_lead, settings)
            claimed = _grown_shapes(answer.grown, placement, steps, settings.step)
            self._claim(GROWN_SHAPES, topic, answer.frame.stamp, steps, *claimed)
        if chosen and answer.regions and settings.keepout_lead:
            name, mask = (GRADED_MASK, _graded) if settings.robot_speed else (MASK, _swept)
            steps, now = _steps(settings.keepout_lead, settings), answer.regions.tubes[:, 0]
            agents = now[(now["mode"] == 0) & (now["flags"] & FLAG_CARRIED == 0)]
            holds = mask(answer.regions, agents, settings)
            self._claim(name, topic, answer.frame.stamp, steps, agents, holds)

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
                    shapes = self._shapes.get(claim.topic, {})
                    rows, bodies = _bodies_at(due, before, frame, claim.ids, shapes)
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


def _bodies_at(
    stamp: int, before: Frame, after: Frame, ids: list[bytes], shapes: dict[bytes, Outlines]
) -> tuple[Array, _Bodies]:
    """The rows of `ids` that both frames observe, and their bodies at a stamp between the two."""
    old, new = (_observed(frame.agents) for frame in (before, after))
    was, now = ({key: row for row, key in enumerate(_ids(agents))} for agents in (old, new))
    rows = [row for row, key in enumerate(ids) if key in was and key in now]
    old, new = old[[was[ids[row]] for row in rows]], new[[now[ids[row]] for row in rows]]
    early = (after.stamp - stamp) / (after.stamp - before.stamp)
    start, end = old["x"] + 1j * old["y"], new["x"] + 1j * new["y"]
    first, last = (np.where(np.isfinite(a["yaw"]), a["yaw"], np.nan) for a in (old, new))
    yaws = np.nan_to_num(last - early * np.nan_to_num(turn(first, last)))
    return np.array(rows, int), _Bodies(end - early * (end - start), yaws, outlines_of(new, shapes))


def _observed(agents: Array) -> Array:
    return agents[(agents["observed"] > 0) & np.isfinite(agents["x"]) & np.isfinite(agents["y"])]  # type: ignore[no-any-return]


def _grown_shapes(raw: bytes, placement: Placement, steps: int, step: float) -> tuple[Array, Holds]:
    """Read the message back, and put each shape on its most probable path, as a planner does."""
    frame, offsets = decode_objects(raw, lambda *_: placement)
    agents, leads = frame.agents, step * np.arange(1, steps + 1)
    shapes = outlines_of(agents, other_shapes(raw, agents, offsets))
    places, yaws = np.zeros((len(agents), steps), complex), np.zeros((len(agents), steps))
    for i, agent in enumerate(agents):
        poses = np.array([[0, agent["x"], agent["y"], agent["yaw"]]])
        paths = frame.paths[agent["first_path"] :][: agent["paths"]]
        if len(paths):
            top = paths[np.nan_to_num(paths["probability"]).argmax()]
            poses = np.vstack([poses, frame.points[top["first_point"] :][: top["points"]]])
        places[i] = np.interp(leads, poses[:, T], poses[:, X] + 1j * poses[:, Y])
        yaws[i] = np.nan_to_num(poses[abs(poses[:, T] - leads[:, None]).argmin(axis=1), YAW])

    def holds(k: int, rows: Array, bodies: _Bodies) -> Array:
        grown = shapes.take(rows).placed(places[rows, k], yaws[rows, k])
        return grown.contain(bodies.outlines.placed(bodies.places, bodies.yaws))

    return agents, holds


def _graded(regions: Regions, _agents: Array, settings: Settings) -> Holds:
    """An agent is held if its cell has a cost, for a robot that could get there just as it does."""
    grid = settings.keepout_lead, settings.keepout_resolution
    cells = graded_cells(
        [regions], regions.stamp, settings.robot_speed, mask_radius(settings), *grid
    )
    return lambda step, _rows, bodies: cells(bodies.places, (step + 1) * settings.step) > 0


def _swept(regions: Regions, agents: Array, settings: Settings) -> Holds:
    """A body is held if the robot's centre is forbidden wherever the robot would touch it."""
    grid = settings.keepout_lead, settings.keepout_resolution, settings.keepout_cells
    mask = keepout_mask([regions], *grid, mask_radius(settings))

    def holds(_step: int, rows: Array, bodies: _Bodies) -> Array:
        length, width = (agents[name][rows, None] / 2 for name in ("body_length", "body_width"))
        box = length * np.sign(_AROUND.real.round(6)) + 1j * width * np.sign(_AROUND.imag.round(6))
        is_round = agents["flags"][rows, None] & FLAG_ROUND_BODY
        outline = np.where(is_round, np.maximum(length, width) * _AROUND, box)
        touching = (outline + settings.robot_radius * _AROUND) * np.exp(1j * bodies.yaws)[:, None]
        cell = (bodies.places[:, None] + touching - complex(mask.x, mask.y)) / mask.resolution
        # The outermost cells are always free, so they stand for all that lies beyond.
        row = cell.imag.clip(0, mask.cells.shape[0] - 1).astype(int)
        column = cell.real.clip(0, mask.cells.shape[1] - 1).astype(int)
        return (mask.cells[row, column] == KEEP_OUT).all(axis=1)  # type: ignore[no-any-return]

    return holds
