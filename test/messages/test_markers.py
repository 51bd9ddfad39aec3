import numpy as np
import pytest
import shapely
from rclpy.serialization import deserialize_message
from visualization_msgs.msg import MarkerArray

from conformal_ros.messages.markers import MARKERS, write_markers, write_notice
from support import wire
from support.shapes import region, table


def drawn(regions):
    """The closed outlines in each namespace, as shapely polygons."""
    raw, found = write_markers(regions, 10**9), {}
    for marker in deserialize_message(raw, MarkerArray).markers:
        origin = marker.pose.position
        points = [(origin.x + p.x, origin.y + p.y) for p in marker.points]
        assert (marker.type, marker.lifetime.sec) == (marker.LINE_LIST, 1)
        assert marker.action == (marker.ADD if points else marker.DELETE)
        lines = np.reshape(points, (-1, 2, 2))
        ends = np.flatnonzero((lines[1:, 0] != lines[:-1, 1]).any(axis=1)) + 1
        loops = np.split(lines, ends) if points else []
        assert all((loop[0, 0] == loop[-1, 1]).all() for loop in loops)
        found[marker.ns] = [shapely.multipoints(loop[:, 0]).convex_hull for loop in loops]
    assert [m.ns for m in wire.deserialize(raw, MARKERS).markers] == list(found)
    return found


def swept(tube):
    """The hull of each step's region, at its own centre and at the one before."""
    earlier = tube[1:].copy()
    earlier["x"], earlier["y"] = tube["x"][:-1], tube["y"][:-1]
    return shapely.union_all([region(row) for row in (*earlier, *tube[1:])]).convex_hull


@pytest.mark.parametrize("steps", [1, 2, 5, 10])
def test_outlines_hold_each_half_of_a_tube_and_little_else(steps):
    random, times = np.random.default_rng(steps), np.arange(steps + 1)
    tubes = []
    for n in range(24):
        yaws = random.uniform(-3, 3) + random.normal(0, 0.1) * times
        places = 383_000 + 3_948_000j + 200 * n + np.cumsum(n % 3 * 3 * np.exp(1j * yaws))
        sizes = {name: random.uniform(0.1, 0.4) * (1 + times) for name in ("length", "width")}
        tubes.append(
            {"name": n, "x": places.real, "y": places.imag, "shape": n % 2, "yaw": yaws + n % 4}
            | {f"half_{name}": size for name, size in sizes.items()}
        )
    regions, middle = table(1, *tubes), steps // 2
    halves = [*(regions.tubes[:, : middle + 1] if middle else ()), *regions.tubes[:, middle:]]
    for outline, half in zip(drawn(regions)["calibrated"], halves, strict=True):
        assert outline.buffer(1e-6).contains(swept(half))
        assert outline.area < 1.2 * swept(half).area


def test_an_outline_has_the_worst_status_of_its_regions():
    outlines = drawn(
        table(
            1,
            {"name": "a", "x": [0, 1, 2, 3, 4], "status": [0, 0, 0, 2, 1]},
            {"name": "b", "x": [50, 51, 52, 53, 54], "status": [0, 0, 1, 0, 0]},
        )
    )
    middles = {name: [round(p.centroid.x) for p in found] for name, found in outlines.items()}
    assert middles == {"calibrated": [1, 53], "borrowed": [51], "fallback": [3]}


def test_with_no_agents_every_namespace_is_deleted():
    assert drawn(table(1)) == {"calibrated": [], "borrowed": [], "fallback": []}


def test_300_tubes_take_under_420_kilobytes_however_many_steps_they_have():
    regions = table(1, *({"name": n, "x": np.arange(51)} for n in range(300)))
    assert len(write_markers(regions, 1)) < 420_000


def test_a_notice_carries_its_text():
    (marker,) = deserialize_message(write_notice("gone", "map", (1, 2), 5), MarkerArray).markers
    assert marker.text == "gone"
