import runpy

import numpy as np
import pytest
import shapely

from conformal_ros import Ego, RegionReader
from support import needs
from support.shapes import body, grown, random_tubes, region, table

NOW = 1.7e9


def obstacle(row, ego, yaw):
    """Everywhere that the ego's centre would bring the bodies into contact."""
    box, radius = (row["body_length"], row["body_width"]), ego.radius
    if row["flags"] & 16:
        box, radius = (1e-9, 1e-9), radius + row["body_length"] / 2
    solid = grown(grown(region(row), body(*box, row["body_yaw"])), body(ego.length, ego.width, yaw))
    return solid.buffer(radius - 1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_a_point_that_satisfies_them_is_outside_their_regions_and_nearby_outside_all(seed):
    random = np.random.default_rng(seed)
    (reader := RegionReader()).update(table(NOW, *random_tubes(random, 8, extent=40)))
    path, ego, time = random.uniform(0, 40, (1, 3)), Ego(*random.uniform(0.1, 3, 3)), NOW + 1.3
    (normals,), (offsets,), (trust,) = reader.half_planes(path, [time], NOW, ego, count=3)
    obstacles = [obstacle(row, ego, path[0, 2]) for row in reader.at([time], NOW)[:, 0]]
    obstacles.sort(key=shapely.Point(path[0, :2]).distance)

    gaps = normals @ path[0, :2] - offsets
    assert gaps.tolist() == sorted(gaps)
    distances = shapely.distance(obstacles[:3], shapely.Point(path[0, :2]))
    assert gaps.clip(min=0) == pytest.approx(distances, abs=0.1)
    points = path[0, :2] + random.normal(0, 10, (4000, 2))
    points = points[(points @ normals.T >= offsets).all(axis=1)]
    inside = np.array([shapely.contains_xy(shape, *points.T) for shape in obstacles])
    assert not inside[:3].any() or trust <= 0  # of several that overlap the path, any may be first
    assert not inside[:, np.hypot(*(points - path[0, :2]).T) < trust].any()


@pytest.mark.parametrize("agents", [0, 1])
def test_there_are_always_as_many_as_asked_for(agents):
    (reader := RegionReader()).update(table(NOW, *[{"x": [5, 5]}] * agents))
    planes = reader.half_planes(np.zeros((2, 3)), [NOW, NOW + 1], NOW, Ego(radius=0.5), count=2)
    first = ([-1, 0], -3) if agents else ([0, 0], -1)
    assert planes.normals == pytest.approx(np.array([[first[0], [0, 0]]] * 2), abs=1e-3)
    assert planes.offsets == pytest.approx(np.array([[first[1], -1]] * 2), abs=1e-3)
    assert np.isinf(planes.trust).all()


def test_the_mpc_example_clears_a_crossing_that_the_straight_line_does_not(capsys):
    runpy.run_path(str(needs.ROOT / "examples/crossing_mpc.py"), run_name="__main__")
    straight, solved = (float(line.split()[-2]) for line in capsys.readouterr().out.splitlines())
    assert straight < -0.3 < -0.01 < solved < 0.3
