"""Grades what a planner consumes in place of the table: grown shapes, and either mask.

All are made for whole bodies, so they are tested against the bodies that later messages report.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import YAW, T, X, Y
from conformal_ros.core.data.history import SAME_TIME
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import FLAG_ROUND_BODY, Regions
from conformal_ros.jit import Array
from conformal_ros.messages.autoware import decode_objects
from conformal_ros.messages.geometry import Placement
from conformal_ros.offline.metrics.futures import Futures
from conformal_ros.offline.metrics.outlines import Outlines, other_shapes, outlines_of
from conformal_ros.pipeline import Result
from conformal_ros.planning.graded_mask import graded_cells
from conformal_ros.planning.keepout import KEEP_OUT, keepout_mask, mask_radius

GROWN_SHAPES, MASK, GRADED_MASK = OUTPUTS = "grown shapes", "keepout mask", "graded mask"
_AROUND = np.exp(2j * np.pi * np.arange(8) / 8)


class _Bodies(NamedTuple):
    """Where some agents truly were."""

    rows: Array  # of the table of outcomes
    places: Array  # x + iy
    yaws: Array
    outlines: Outlines  # in the frames of those poses


Holds = Callable[[int, _Bodies], Array]  # which of the bodies an output holds at a step


class Published:
    """Keeps the results of some messages until the engine has their outcomes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._results: dict[int, Result] = {}  # by the engine's number of the message
        # By topic and stamp, the shapes that are no boxes, which the outcomes lack.
        self._shapes: defaultdict[str, dict[int, dict[bytes, Outlines]]] = defaultdict(dict)

    def record(self, result: Result, number: int, sampled: bool) -> None:
        if result.grown and result.frame and isinstance(result.message, bytes):
            shapes = other_shapes(decode_objects(result.message, horizon=0.0))
            self._shapes[result.topic][result.frame.stamp] = shapes
        if sampled and result.regions and len(result.regions.rows):
            self._results[number] = result._replace(message=b"", frame=None)

    def grade(self, f: Futures) -> Iterator[tuple[str, Array, Array]]:
        """Each output, some of the futures, and whether it missed those at each step, or NaN."""
        graded, messages = defaultdict(list), f.now["message"]
        for number in self._results.keys() & set(messages.tolist()):
            result, futures = self._results.pop(number), np.flatnonzero(messages == number)
            for output, lead, holds in self._outputs(result):
                missed = np.full((len(futures), round(lead / self._settings.step)), np.nan)
                for step in range(missed.shape[1]):
                    if (seen := f.is_seen[futures, step]).any():
                        bodies = self._bodies(result.topic, f.top[futures[seen], step])
                        missed[seen, step] = ~holds(step, bodies)
                graded[output].append((futures, missed))
        for output, parts in graded.items():
            yield output, np.concatenate([p[0] for p in parts]), np.vstack([p[1] for p in parts])
        oldest = f.now["stamp"].min()
        for topic, shapes in self._shapes.items():
            self._shapes[topic] = {stamp: each for stamp, each in shapes.items() if stamp >= oldest}

    def _outputs(self, result: Result) -> Iterator[tuple[str, float, Holds]]:
        settings = self._settings
        if result.grown and result.placement:
            lead = settings.grown_objects_lead
            leads = settings.step * np.arange(1, round(lead / settings.step) + 1)
            yield GROWN_SHAPES, lead, _grown_shapes(result.grown, result.placement, leads)
        if settings.keepout_lead and result.regions:
            name, mask = (GRADED_MASK, _graded) if settings.robot_speed else (MASK, _swept)
            yield name, settings.keepout_lead, mask(result.regions, settings)

    def _bodies(self, topic: str, rows: Array) -> _Bodies:
        due = int(rows["stamp"][0]) + round(float(rows["t"][0]) * SECOND) - SAME_TIME
        shapes = next((each for stamp, each in self._shapes[topic].items() if stamp >= due), {})
        outlines = outlines_of(rows["id"], rows["true_length"], rows["true_width"], shapes)
        yaws = np.nan_to_num(rows["true_yaw"], posinf=0, neginf=0)
        return _Bodies(rows, rows["true_x"] + 1j * rows["true_y"], yaws, outlines)


def _grown_shapes(raw: bytes, placement: Placement, leads: Array) -> Holds:
    """Read the message back, and put each shape on its most probable path, as a planner does."""
    objects = decode_objects(raw, lambda *_: placement)
    frame, agents, steps = objects.frame, objects.frame.agents, len(leads)
    index = {key.tobytes(): i for i, key in enumerate(agents["id"])}
    shapes = outlines_of(agents["id"], agents["length"], agents["width"], other_shapes(objects))
    places, yaws = np.zeros((len(agents), steps), complex), np.zeros((len(agents), steps))
    for i, agent in enumerate(agents):
        poses = np.array([[0, agent["x"], agent["y"], agent["yaw"]]])
        paths = frame.paths[agent["first_path"] :][: agent["paths"]]
        if len(paths):
            top = paths[np.nan_to_num(paths["probability"]).argmax()]
            poses = np.vstack([poses, frame.points[top["first_point"] :][: top["points"]]])
        places[i] = np.interp(leads, poses[:, T], poses[:, X] + 1j * poses[:, Y])
        yaws[i] = np.nan_to_num(poses[abs(poses[:, T] - leads[:, None]).argmin(axis=1), YAW])

    def holds(k: int, bodies: _Bodies) -> Array:
        rows = np.array([index[key.tobytes()] for key in bodies.rows["id"]])
        grown = shapes.take(rows).placed(places[rows, k], yaws[rows, k])
        return grown.contain(bodies.outlines.placed(bodies.places, bodies.yaws))

    return holds


def _graded(regions: Regions, settings: Settings) -> Holds:
    """An agent is held if its cell has a cost, for a robot that could get there just as it does."""
    grid = settings.keepout_lead, settings.keepout_resolution
    cells = graded_cells(
        [regions], regions.stamp, settings.robot_speed, mask_radius(settings), *grid
    )
    return lambda step, bodies: cells(bodies.places, (step + 1) * settings.step) > 0


def _swept(regions: Regions, settings: Settings) -> Holds:
    """A body is held if the robot's centre is forbidden wherever the robot would touch it."""
    grid = settings.keepout_lead, settings.keepout_resolution, settings.keepout_cells
    mask = keepout_mask([regions], *grid, mask_radius(settings))

    def holds(_step: int, bodies: _Bodies) -> Array:
        length, width = (bodies.rows[name][:, None] / 2 for name in ("body_length", "body_width"))
        box = length * np.sign(_AROUND.real.round(6)) + 1j * width * np.sign(_AROUND.imag.round(6))
        is_round = bodies.rows["flags"][:, None] & FLAG_ROUND_BODY
        outline = np.where(is_round, np.maximum(length, width) * _AROUND, box)
        touching = (outline + settings.robot_radius * _AROUND) * np.exp(1j * bodies.yaws)[:, None]
        cell = (bodies.places[:, None] + touching - complex(mask.x, mask.y)) / mask.resolution
        # The outermost cells are always free, so they stand for all that lies beyond.
        row = cell.imag.clip(0, mask.cells.shape[0] - 1).astype(int)
        column = cell.real.clip(0, mask.cells.shape[1] - 1).astype(int)
        return (mask.cells[row, column] == KEEP_OUT).all(axis=1)  # type: ignore[no-any-return]

    return holds
