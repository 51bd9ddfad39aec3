"""Grown shapes against shapely, and the graded mask against the whole mask."""

import math

import numpy as np
import pytest
import shapely

from conformal_ros import Settings, read_regions
from conformal_ros.offline.metrics.audit import Audit, Graded
from conformal_ros.offline.metrics.published import Published
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay, replay
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.graded_mask import Robot, graded_mask
from conformal_ros.planning.support import turn
from support import wire
from support.streams import AHEAD, LEADS, RATE, crowd

CORNERS = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
WALL = np.array([2 + 2j, 6 + 6j, 5.8 + 6.2j, 3.9 + 4.2j, 1.8 + 2.2j])  # far from its pose
KITE = np.array([1, 1j, -2, -1j])


def polygon(points):
    return {"type": 2, "footprint": {"points": [{"x": p.real, "y": p.imag} for p in points]}}


def area(points):
    return shapely.Polygon(np.column_stack([points.real, points.imag]))


def replayed(messages, folder, **settings):
    bag = wire.write_bag(folder / "bag", messages)
    job = Replay(Input(bag), Settings(horizon=3, **settings), bag=folder / "out")
    return summarise([replay(job)])


@pytest.mark.parametrize(
    ("shape", "outline", "published_as"),
    [
        (polygon(WALL), WALL, 2),
        (polygon(KITE), KITE, 2),
        ({"type": 1, "dimensions": {"x": 2.0}}, np.exp(2j * np.pi * np.arange(720) / 720), 0),
    ],
)
def test_polygons_and_cylinders_are_graded_by_their_outlines(
    tmp_path, shape, outline, published_as
):
    traffic, times = crowd(12, 4, speed=3), np.append(0, LEADS)
    yaws, messages, held = np.angle(traffic.velocities), [], []
    for n, motions in enumerate(zip(traffic.places, traffic.velocities, yaws, strict=True)):
        agents = [
            wire.agent(a, at, [wire.path(at + v * times, yaw=yaw)], abs(v), yaw, shape=shape)
            for a, (at, v, yaw) in enumerate(zip(*motions, strict=True))
        ]
        messages.append(("/objects", wire.OBJECTS, wire.objects(100 + n / RATE, agents)))
    figures = replayed(messages, tmp_path, grown_objects_lead=1)["published"]["grown shapes"]
    for n, raw in enumerate(wire.read_bag(tmp_path / "out", "/conformal/grown_objects")[:-10]):
        for a, agent in enumerate(wire.deserialize(raw, wire.OBJECTS).objects):
            size, points = agent.shape.dimensions, agent.shape.footprint.points
            assert agent.shape.type == published_as
            box = (CORNERS.real * size.x + 1j * CORNERS.imag * size.y) / 2
            grown = np.array([p.x + 1j * p.y for p in points]) if published_as else box
            grown = traffic.places[n, a] + grown * np.exp(1j * yaws[n, a])
            held.append(
                all(
                    area(grown + traffic.velocities[n, a] * lead)
                    .buffer(1e-3, join_style=2)
                    .contains(area(traffic.places[m, a] + outline * np.exp(1j * yaws[m, a])))
                    for lead, m in zip(LEADS[:2], n + AHEAD[:2], strict=True)
                )
            )
    assert figures["overall"]["trials"] == len(held)
    assert figures["overall"]["coverage"] == pytest.approx(np.mean(held))
    assert 0.5 < np.mean(held) < 1


def test_the_graded_mask_is_graded_on_the_cells_that_the_node_would_publish(tmp_path):
    traffic, held = crowd(15, 3, 0.1, labels=7, speed=1), []
    traffic.places += 50j * np.arange(3)
    traffic.places[110:] += 0.1j * np.arange(40)[:, None] * [1, 2, 3]  # a sudden sidestep
    robot = {"keepout_lead": 1.5, "robot_speed": 4.0, "robot_radius": 0.1}
    summary = replayed(wire.crowd_messages(traffic, wire.CLOUD), tmp_path, scale="lead", **robot)
    directions = np.exp(1j * np.random.default_rng(0).uniform(0, 7, len(traffic.ids)))
    for n, raw in enumerate(wire.read_bag(tmp_path / "out")[:-15]):
        table, costs = read_regions(wire.deserialize(raw, wire.CLOUD)), np.zeros((3, 3))
        # In the middle of the 0.2 s in which the robot arrives.
        for (step, a), arrival in zip(
            np.ndindex(3, 3), np.repeat([0.5, 0.9, 1.45], 3), strict=True
        ):
            place = traffic.places[n + AHEAD[step], a]
            robot = Robot(place + 4 * arrival * directions[n], 4.0, 0.1 + 0.1 / math.sqrt(2))
            mask = graded_mask([table], table.stamp, robot, 1.5, 0.1, 1)
            cell = (place - complex(mask.x, mask.y)) / mask.resolution
            costs[step, a] = mask.cells[int(cell.imag), int(cell.real)]
        held += list((costs > 0).all(axis=0))
    figures = summary["published"]["graded mask"]
    assert (figures["promised"], figures["overall"]["trials"]) == (False, len(held))
    assert figures["overall"]["coverage"] == pytest.approx(np.mean(held))
    assert 0.2 < np.mean(held) < 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("yaw", [math.nan, math.inf])
def test_agents_without_a_heading_are_graded_without_a_warning(yaw):
    traffic = crowd(3, 2)
    pipeline = Pipeline(Settings(horizon=3, keepout_lead=1, prediction_topics=["/a"]), True)
    audit = Audit("", pipeline.engine, Graded(30, 0, 0, None), Published(pipeline.settings))
    for n in range(len(traffic.ids)):
        frame = traffic.frame(n)
        frame.agents["yaw"] = yaw
        audit.record(0, pipeline.receive("/a", frame))
    assert audit.finish().sums["keepout mask"]["trials"].sum() == 2 * 20


@pytest.mark.filterwarnings("error")
def test_a_turn_is_the_smallest_between_two_boxes_and_unknown_without_a_heading():
    turns = turn(np.array([0, 0, 3, math.nan]), np.array([1, 3, -3, 0]))
    np.testing.assert_allclose(turns, [1, 3 - math.pi, 2 * math.pi - 6, math.nan])
