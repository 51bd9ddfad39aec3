import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from conformal_ros import Ego, NoRegionsError, RegionReader, Regions, agent_name
from support.shapes import body, grown, region, table

NOW = 1.7e9
SIZES, ANGLES = st.floats(0.05, 12), st.floats(-4, 4)


def reader_of(*tubes, **options):
    reader = RegionReader(**options)
    reader.update(table(NOW, *tubes))
    return reader


def signed_distance(shape, point):
    return shape.exterior.distance(point) * (-1 if shape.contains(point) else 1)


@pytest.mark.parametrize("shape", ["disc", "box", "ellipse"])
@given(
    st.tuples(*[SIZES] * 6),
    st.tuples(*[ANGLES] * 4),
    st.floats(0, 30) | st.floats(0, 2000),
    st.floats(0, 1),
)
def test_clearance_is_never_overstated_and_nearly_exact(shape, sizes, angles, distance, radius):
    axes = {"half_length": sizes[0], "half_width": sizes[shape != "disc"], "shape": shape == "box"}
    agent = {
        "body_length": sizes[2],
        "body_width": sizes[3],
        "yaw": angles[0],
        "body_yaw": angles[1],
    }
    reader, place = reader_of({"x": [0, 0], **axes, **agent}), distance * np.exp(1j * angles[2])
    ego = Ego(sizes[4], sizes[5], radius)
    found = reader.clearance([[[place.real, place.imag, angles[3]]]], [NOW + 1], NOW, ego).distance[
        0, 0
    ]

    row = reader.at([NOW + 1], NOW)[0, 0]
    obstacle = grown(grown(region(row), body(*sizes[2:4], angles[1])), body(*sizes[4:], angles[3]))
    exact = signed_distance(obstacle, shapely.Point(place.real, place.imag)) - radius
    assert found <= exact + 1e-3  # the polygon that stands for a curve is that far inside it
    assert found >= exact - 0.1 or (shape == "ellipse" and exact < 0)


def test_between_steps_the_centre_moves_and_the_later_axes_apply():
    reader = reader_of({"x": [0, 4, 6], "half_length": [0.05, 1, 3], "body_yaw": [3.1, -3.1, -3.1]})
    (rows,) = reader.at(NOW + np.array([0, 0.25, 1, 1.001, 1.5, 2]), NOW + 0.2)
    assert rows["x"] == pytest.approx([0, 1, 4, 4.002, 5, 6], abs=1e-5)
    assert rows["half_length"] == pytest.approx([0.05, 1, 1, 3, 3, 3])
    assert abs(np.sin(rows["body_yaw"])).max() < 0.05


def test_sources_are_merged_each_at_its_own_age_and_the_limiting_agent_is_named():
    reader = RegionReader(["cars", "people"])
    reader.update(table(NOW, {"x": [0, 10], "name": "car"}), "cars")
    reader.update(table(NOW - 0.4, {"x": [20, 30], "name": "walker"}), "people")
    poses = [[[8, 0, 0]], [[25, 0, 0]]]
    distance, agent = reader.clearance(poses, [NOW + 0.5], NOW, Ego(radius=0.25))
    assert distance[:, 0] == pytest.approx([3 - 1.75, 4 - 1.75], abs=1e-4)
    assert [agent_name(a) for a in agent[:, 0]] == ["car", "walker"]
    with pytest.raises(NoRegionsError, match=r"'people' is 0\.600 s old"):
        reader.at([NOW + 0.5], NOW + 0.2)


def test_the_clearance_in_a_crowd_is_the_least_of_each_agents():
    random = np.random.default_rng(0)
    columns = ("x", "y", "yaw", "body_yaw", "half_length", "half_width", "body_length")
    tubes = [
        {
            "name": n,
            "shape": n % 2,
            **{c: random.uniform(0.1, 30 if c in "xy" else 4, 2) for c in columns},
        }
        for n in range(30)
    ]
    question = random.uniform(0, 30, (50, 2, 3)), [NOW + 0.5, NOW + 1], NOW, Ego(4, 2)
    each = np.array([reader_of(tube).clearance(*question).distance for tube in tubes])
    distance, agent = reader_of(*tubes).clearance(*question)
    assert (distance == each.min(axis=0)).all()
    assert [int(agent_name(a)) for a in agent[:, 1]] == each[:, :, 1].argmin(axis=0).tolist()


def test_any_heading_uses_the_circle_around_the_body():
    reader = reader_of({"x": [0, 0], "body_length": 8, "body_width": 6})
    clearances = [
        reader.clearance([[[0, 10, 0]]], [NOW + 1], NOW, Ego(), free).distance
        for free in (False, True)
    ]
    assert np.ravel(clearances) == pytest.approx([6, 4], abs=1e-4)


@pytest.mark.parametrize(
    ("time", "now", "message"),
    [
        (NOW + 0.7, NOW + 0.6, "old"),
        (NOW, NOW - 5, "old"),
        (NOW + 1.1, NOW + 0.2, "past its horizon"),
        (0.5, NOW, "times are absolute"),
        (np.nan, NOW, "times are absolute"),
    ],
)
def test_what_is_not_known_is_refused(time, now, message):
    with pytest.raises(NoRegionsError, match=message):
        reader_of({"x": [0, 0]}).at([time], now)


def test_silence_is_not_an_empty_road():
    with pytest.raises(NoRegionsError, match="no table has arrived"):
        RegionReader().at([NOW], NOW)
    distance, agent = reader_of().clearance([[[0, 0, 0]]], [NOW], NOW, Ego())
    assert (distance.tolist(), agent.any()) == ([[np.inf]], False)


def test_a_late_table_does_not_hide_a_newer_one_but_a_rewind_is_followed():
    reader = RegionReader()
    reader.update(table(NOW, {"x": [1, 1]}))
    reader.update(table(NOW - 0.15))
    assert reader.at([NOW], NOW)["x"].tolist() == [[1]]
    reader.update(table(NOW - 60, {"x": [2, 2]}))
    assert reader.at([NOW - 60], NOW - 60)["x"].tolist() == [[2]]


def test_tables_in_different_frames_are_not_merged():
    reader = RegionReader(["a", "b"])
    reader.update(table(NOW), "a")
    reader.update(Regions(int(NOW * 1e9), "odom", table(NOW).rows), "b")
    with pytest.raises(NoRegionsError, match="different frames"):
        reader.at([NOW], NOW)
