import numpy as np
import pytest

from conformal_ros import Settings
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.reader import regions_at
from support import wire
from support.shapes import body, grown, region
from support.wire import OBJECTS, agent, path


def growing(**settings):
    pipeline = Pipeline(Settings(prediction_topics=["/p"], grown_objects_lead=1, **settings))
    pipeline.set_type("/p", OBJECTS, known_definitions)

    def grow(raw):
        answer = pipeline.receive("/p", raw)
        return answer.regions, wire.parse(answer.grown, OBJECTS)

    return pipeline, grow


def circling(time):
    return 8 * np.exp(1j * time), time + np.pi / 2


@pytest.mark.parametrize("shape", ["disc", "ellipse", "box"])
def test_the_box_on_each_pose_holds_the_body_anywhere_in_the_top_region(shape):
    from conformal_ros import Engine

    pipeline, grow = growing(shape=shape)
    twin, random = Engine(pipeline.engines["grown_objects"].settings), np.random.default_rng(0)
    for n in range(80):
        places, yaws = circling(n / 10 + 0.1 * np.arange(31) * 0.8)
        places = places + random.normal(0, 0.05)
        top = {**path(places, 0.1, 0.7), "path": [*map(wire.pose, places, yaws)]}
        raw = wire.objects(
            n / 10, [agent("a", places[0], [path([places[0]] * 3, 1, 0.3), top], 8, yaws[0])]
        )
        size = grow(raw)[1]["objects"][0]["shape"]["dimensions"]
        regions = twin.step(wire.frame_of(raw))

    (rows,) = regions_at(regions, 0.1 * np.arange(11))
    for row, place, yaw in zip(rows, places, yaws, strict=False):
        box = body(size["x"] + 1e-4, size["y"] + 1e-4, yaw, place.real, place.imag)
        assert box.contains(grown(region(row), body(4, 2, yaw)))
    assert size["x"] < 12


def test_the_top_mode_has_a_calibration_of_its_own():
    _, grow = growing(scale="lead", shape="disc")
    for n in range(80):
        paths = [
            path([n / 2] * 7, confidence=0.6),
            path(n / 2 + 2.5 * np.arange(7), confidence=0.4),
        ]
        regions, message = grow(wire.objects(n / 10, [agent("a", n / 2, paths, 5)]))
    assert regions.tubes["half_length"][0, 2] < 0.1  # the second mode is exact
    assert message["objects"][0]["shape"]["dimensions"]["x"] >= 4 + 2 * 0.95 * 5


def test_no_object_is_dropped_or_shrunk_and_nothing_else_changes():
    corners = {"points": [{"x": 3, "y": 1}, {"x": -1, "y": -2}, {"x": 0, "y": 1}]}
    agents = [
        agent("box", 1, [path([1, 2])]),
        agent("cylinder", 2, [], label=None, shape={"type": 1, "dimensions": {"x": 0.8, "z": 1.7}}),
        agent("polygon", 3, [path([3])], yaw=None, shape={"type": 2, "footprint": corners}),
        agent("huge", 4, [], shape={"type": 2, "footprint": corners, "dimensions": {"x": 900.0}}),
        agent("nowhere", np.inf, [], shape={"type": 1, "dimensions": {"x": 0.8}}),
    ]
    raw = wire.objects(1, agents)
    before, after = wire.parse(raw, OBJECTS), growing()[1](raw)[1]
    # The fallback at 1 s: 0.3 + 1 + 6 / 2 m where a path gives a velocity, or else top speed.
    bodies = [(4, 2, 4.3), (0.8, 0.8, 40), (6, 4, 40), (820, 4, 40)]
    for old, new, (length, width, bound) in zip(
        before["objects"], after["objects"], bodies, strict=False
    ):
        size = new["shape"]["dimensions"]
        assert new["shape"]["type"] == 0
        assert size["x"] >= length + 2 * bound - 0.01
        assert size["y"] >= width + 2 * bound - 0.01
        new["shape"]["type"] = old["shape"]["type"]
        size.update({axis: old["shape"]["dimensions"][axis] for axis in "xy"})
    assert after == before


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("label", [7, None])
def test_a_missed_detection_stays_among_the_grown_objects_and_moves_on(others, label):
    _, grow = growing(scale="learned")  # which leaves exact centres where they are
    for n in range(60):
        x = n / 10
        person = agent(
            "person", x, [path(x + np.arange(9) / 2), path([]), path([x])], 1, label=label
        )
        agents = [person][: n < 50] + [
            agent("car", 30j + n, [path(30j + n + 5 * np.arange(3))], 10)
        ][:others]
        objects = grow(wire.objects(n / 10, agents))[1]["objects"]
        assert len(objects) == others + (n < 55)
        if 50 <= n < 55:
            expected = wire.parse(wire.objects(0, [person]), OBJECTS)["objects"][0]
            found, paths = objects[-1], expected["kinematics"]["predicted_paths"]
            assert (found["object_id"], found["classification"]) == (
                expected["object_id"],
                expected["classification"],
            )
            pose = found["kinematics"]["initial_pose_with_covariance"]["pose"]
            assert pose["position"]["x"] == pytest.approx(x, abs=1e-3)
            for ours, theirs in zip(found["kinematics"]["predicted_paths"], paths, strict=True):
                xs = [[pose["position"]["x"] for pose in p["path"]] for p in (ours, theirs)]
                assert xs[0] == pytest.approx(xs[1], abs=1e-3)
            assert found["shape"]["dimensions"]["x"] > 4
