import numpy as np
import pytest
import shapely
from shapely import affinity

from conformal_ros import Settings
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.reader import regions_at
from support import wire
from support.shapes import body, grown, region
from support.wire import OBJECTS, agent, path


def growing(**settings):
    pipeline = Pipeline(
        Settings(prediction_topics=["/p"], grown_objects_lead=1, horizon=3, **settings)
    )
    pipeline.set_type("/p", OBJECTS, known_definitions)

    def grow(raw, parse=True):
        answer = pipeline.receive("/p", raw)
        return answer.regions, parse and wire.parse(answer.grown, OBJECTS)

    return pipeline, grow


def circling(time):
    return 8 * np.exp(1j * time), time + np.pi / 2


@pytest.mark.parametrize("shape", ["disc", "ellipse", "box"])
def test_with_the_truth_elsewhere_the_box_holds_the_body_anywhere_in_the_top_region(shape):
    from conformal_ros import Engine

    pipeline, _ = growing(shape=shape, observation_topics=["/p"])
    twin, random = Engine(pipeline.engines["grown_objects"].settings), np.random.default_rng(0)
    for n in range(200):
        places, yaws = circling(n / 10 + 0.1 * np.arange(31) * 0.8)
        places = places + random.normal(0, 0.05)
        top = {**path(places, 0.1, 0.7), "path": [*map(wire.pose, places, yaws)]}
        raw = wire.objects(
            n / 10, [agent("a", places[0], [path([places[0]] * 3, 1, 0.3), top], 8, yaws[0])]
        )
        answer = pipeline.receive("/p", raw)
        twin.observe(answer.frame)
        regions = twin.step(answer.frame)

    size = wire.parse(answer.grown, OBJECTS)["objects"][0]["shape"]["dimensions"]
    (rows,) = regions_at(regions.tubes, 0.1 * np.arange(11))
    for row, place, yaw in zip(rows, places, yaws, strict=False):
        box = body(size["x"] + 1e-4, size["y"] + 1e-4, yaw, place.real, place.imag)
        assert box.contains(grown(region(row), body(4, 2, yaw)))
    assert size["x"] < 12


def test_the_top_mode_has_a_calibration_of_its_own():
    _, grow = growing(scale="lead", shape="disc")
    for n in range(200):
        paths = [
            path([n / 2] * 7, confidence=0.6),
            path(n / 2 + 2.5 * np.arange(7), confidence=0.4),
        ]
        regions, message = grow(wire.objects(n / 10, [agent("a", n / 2, paths, 5)]), n == 199)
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
    bodies = [(4, 2, 4.3), (0.8, 0.8, 40), (6, 4, 40), (820, 3, 40)]
    for old, new, (length, width, bound) in zip(
        before["objects"], after["objects"], bodies, strict=False
    ):
        size = new["shape"]["dimensions"]
        assert new["shape"]["type"] == (2 if new is after["objects"][3] else 0)
        assert size["x"] >= length + 2 * bound - 0.01
        assert size["y"] >= width + 2 * bound - 0.01
        new["shape"].update({part: old["shape"][part] for part in ("type", "footprint")})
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


def outline(thing, pose):
    """An object's shape on a pose, as Autoware draws it."""
    shape, facing, place = thing["shape"], pose["orientation"], pose["position"]
    own = body(shape["dimensions"]["x"], shape["dimensions"]["y"], 0)
    if shape["type"] == 2:
        own = shapely.Polygon([(p["x"], p["y"]) for p in shape["footprint"]["points"]])
    own = affinity.rotate(own, 2 * np.arctan2(facing["z"], facing["w"]), (0, 0), use_radians=True)
    return affinity.translate(own, place["x"], place["y"])


def present(thing):
    return outline(thing, thing["kinematics"]["initial_pose_with_covariance"]["pose"])


def drive(grow, places, yaws, period=0.1, start=1.0):
    """Cars, (messages, cars), whose predicted centres are exact and whose poses never turn.

    Returns whether each grown box held the body at 0.5 s and 1 s, and its width.
    """
    stride, held, widths = round(0.5 / period), [], []
    for n in range(len(places) - 2 * stride):
        ahead = n + stride * np.arange(3)
        cars = [
            agent(i, places[n, i], [path(places[ahead, i], yaw=yaws[n, i])], 5, yaws[n, i])
            for i in range(places.shape[1])
        ]
        for i, thing in enumerate(grow(wire.objects(start + n * period, cars))[1]["objects"]):
            poses = thing["kinematics"]["predicted_paths"][0]["path"]
            truths = [body(4, 2, yaws[k, i], places[k, i].real, places[k, i].imag) for k in ahead]
            held.append(all(map(shapely.contains, [outline(thing, p) for p in poses], truths)))
            widths.append(thing["shape"]["dimensions"]["y"])
    return np.reshape(held, (-1, places.shape[1])), np.reshape(widths, (-1, places.shape[1]))


def test_a_turn_under_way_is_held_with_nothing_learned_about_it():
    places, yaws = circling(0.05 * np.arange(60)[:, None])
    straight = places[0] + 0.4j * np.arange(-150, 0)[:, None]
    places, yaws = np.vstack([straight, places]), np.vstack([np.full((150, 1), yaws[0]), yaws])
    held, widths = drive(growing(scale="learned", min_radius=0.2)[1], places, yaws)
    assert held[165:].all()
    assert widths[130, 0] < 2.5 < 3.5 < widths[-1, 0] < 5


def test_noise_does_not_swing_a_parked_car():
    places = np.zeros((60, 1)) + 10 * np.arange(8) + 0j
    places += np.random.default_rng(0).normal(0, 0.02, (*places.shape, 2)) @ [1, 1j]
    _, grow = growing(scale="lead", min_radius=0.3)
    held, widths = drive(grow, places, np.zeros(places.shape))
    assert held.all()
    assert widths[-10:] == pytest.approx(2 + 2 * 0.3, abs=0.05)


@pytest.mark.parametrize(("setting", "holds"), [({}, True), ({"set_off_acceleration": 0}, False)])
def test_a_car_that_sets_off_unforeseen_stays_in_its_box(setting, holds):
    """Six cars stand, and then one pulls away at 1.8 m/s². Its path says that it will stay."""
    _, grow = growing(**setting)
    yaws, held = np.arange(6.0), []

    def place(i, time):
        return 20 * i + (i == 2) * 0.9 * max(time - 6, 0) ** 2 * np.exp(1j * yaws[i])

    for time in np.arange(61) / 10:
        cars = [
            agent(i, place(i, time), [path([place(i, time)] * 3, yaw=yaw)], 0, yaw)
            for i, yaw in enumerate(yaws)
        ]
        car = grow(wire.objects(1 + time, cars))[1]["objects"][2]
        later = place(2, time + 1)
        held.append(present(car).contains(body(4, 2, yaws[2], later.real, later.imag)))
    assert all(held) == holds
    assert car["shape"]["dimensions"]["y"] < 2.6


def test_each_car_keeps_its_own_regions_when_one_that_stands_is_carried_on():
    _, grow = growing(scale="learned")
    for n in range(52):
        cars = [agent(i, 20 * i, [path([20 * i] * 3)]) for i in range(3)]
        walker = agent("walker", 30j, [path([30j] * 3)], label=7)
        objects = grow(wire.objects(1 + n / 10, [*cars[n >= 50 :], walker]))[1]["objects"]
    lengths = [thing["shape"]["dimensions"]["x"] for thing in objects]
    assert lengths[2] < 5
    assert min(lengths[:2] + lengths[3:]) >= 4 + 2 * 1.0  # 2 m/s² for 1 s
    assert len(lengths) == 4


POLYGONS = {
    "3 by 1 m": np.array([1.5 + 0.5j, -1.5 + 0.5j, -1.5 - 0.5j, 1.5 - 0.5j]),
    "clockwise triangle": np.array([3, -1 - 0.5j, -1 + 0.5j]),
    "hexagon off its pose": 1 + 2j + np.exp(2j * np.pi * np.arange(6) / 6),
}


@pytest.mark.parametrize("degrees", [0, 5, 20, 45, 110])
@pytest.mark.parametrize("shape", ["disc", "box"])
def test_each_side_of_a_polygon_moves_out_by_its_margin_and_no_more(degrees, shape):
    """They stand exactly still, so each region has its smallest size."""
    _, grow = growing(scale="lead", shape=shape, min_radius=0.2)
    rings, things = [ring * np.exp(1j * np.radians(degrees)) for ring in POLYGONS.values()], []
    for i, ring in enumerate(rings):
        footprint = {"points": [{"x": p.real, "y": p.imag} for p in ring]}
        polygon = {"type": 2, "footprint": footprint}
        things.append(agent(i, 20 * i, [path([20 * i] * 3, yaw=1)], 0, 1, 0, polygon))
    for n in range(40):
        _, message = grow(raw := wire.objects(1 + n / 10, things), n == 39)
    after = message["objects"]

    for old, new in zip(wire.parse(raw, OBJECTS)["objects"], after, strict=True):
        corners = shapely.get_coordinates(shapely.geometry.polygon.orient(present(old))) @ [1, 1j]
        normals = -1j * np.diff(corners) / abs(np.diff(corners))
        outer = shapely.get_coordinates(present(new)) @ [1, 1j]
        moved = ((outer[:, None] - corners[:-1]) * normals.conj()).real.max(axis=0)
        # With no motion, a box-shaped region lies along the map's axes.
        margins = 0.2 * (abs(normals.real) + abs(normals.imag) if shape == "box" else 1)
        assert moved == pytest.approx(margins, abs=2e-3)
        # No corner grows a spike: a right angle takes it √2 times as far as the region reaches.
        furthest = 0.2 * (np.sqrt(2) if shape == "box" else 1)
        assert present(old).buffer(1.5 * furthest).contains(present(new))


@pytest.mark.parametrize(
    ("slant", "yaw", "centre"), [(np.pi / 4, 0, 0), (2, 1, 3 + 1j), (0, 0, 5j)]
)
@pytest.mark.parametrize("repeated", [0, 1])  # an odd number of corners changes the padding
def test_a_slanted_rail_stays_thin(slant, yaw, centre, repeated):
    _, grow = growing(scale="learned")
    ring = shapely.get_coordinates(body(14, 0.14, slant, centre.real, centre.imag))[: 4 + repeated]
    shape = {"type": 2, "footprint": {"points": [{"x": x, "y": y, "z": 0.5} for x, y in ring]}}
    for n in range(60):
        x = np.random.default_rng(n).normal(0, 0.01)
        rails = [
            agent(i, x + 30j * i, [path([x + 30j * i] * 3, yaw=yaw)], 0, yaw, 0, shape)
            for i in range(4)
        ]
        raw = wire.objects(1 + n / 10, [*rails, agent("car", 50, [path([50] * 3)])])
        _, message = grow(raw, n == 59)
    after = message["objects"]

    for old, new in zip(wire.parse(raw, OBJECTS)["objects"], after, strict=True):
        assert present(new).contains(present(old).buffer(0.02))
        assert (new["object_id"], new["kinematics"]) == (old["object_id"], old["kinematics"])
    for new in after[:4]:
        assert present(new).area < 14.5 * 0.5
        assert {point["z"] for point in new["shape"]["footprint"]["points"]} == {0.5}
        as_box = {**new, "shape": {**new["shape"], "type": 0}}  # for planners that read dimensions
        assert present(as_box).buffer(1e-4).contains(present(new))


@pytest.mark.parametrize(
    "corners", [[], [(1, 1)], [(0, 0), (5, 5), (np.nan, 1)], [(np.inf, 0)] * 3]
)
def test_a_degenerate_polygon_still_gets_a_finite_shape(corners):
    shape = {"type": 2, "footprint": {"points": [{"x": x, "y": y} for x, y in corners]}}
    (thing,) = growing()[1](wire.objects(1, [agent("a", 0, [], shape=shape)]))[1]["objects"]
    assert 1 < present(thing).area < np.inf
