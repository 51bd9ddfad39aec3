import numpy as np
import pytest
import shapely

from conformal_ros.config.settings import MAX_KEEPOUT_CELLS
from conformal_ros.planning.keepout import blocked_mask, keepout_mask
from conformal_ros.planning.reader import regions_at
from support.shapes import body, grown, region, table


def cells_of(mask):
    y, x = np.indices(mask.cells.shape) * mask.resolution
    return shapely.box(
        mask.x + x, mask.y + y, mask.x + x + mask.resolution, mask.y + y + mask.resolution
    )


@pytest.mark.parametrize("seed", range(12))
def test_every_cell_that_a_swept_body_touches_is_marked_and_few_others(seed):
    random = np.random.default_rng(seed)
    tube = {name: 383_000 + np.cumsum(random.normal(0, 10, 4)) for name in "xy"}  # a fast car
    tube |= {name: [0.05, *random.uniform(0.1, 2, 3)] for name in ("half_length", "half_width")}
    tube |= {
        "yaw": random.normal(size=4),
        "body_yaw": seed + random.normal(0, 0.1, 4),
        "shape": seed % 2,
    }
    regions = table(0, {**tube, "body_length": 4.5, "body_width": 1.8})
    mask = keepout_mask([regions], 2.0, 0.25, 1)

    (rows,) = regions_at(regions.tubes, np.linspace(0, 2, 201))
    swept = shapely.union_all([grown(region(row), body(4.5, 1.8, row["body_yaw"])) for row in rows])
    cells, marked = cells_of(mask), mask.cells == 100
    shapely.prepare(swept)
    assert shapely.box(*shapely.total_bounds(cells)).contains(swept)
    assert marked[shapely.intersects(swept, cells)].all()
    assert shapely.distance(swept.simplify(0.01), cells[marked]).max() < 0.6
    assert set(np.unique(mask.cells)) == {0, 100}


@pytest.mark.parametrize("margin", [0.3, 4])
@pytest.mark.parametrize("shape", [0, 1])
def test_every_cell_within_the_margin_is_marked_and_few_others(shape, margin):
    tube = {"x": [0, 2], "y": [0, 1], "half_width": 0.3, "yaw": 0.7, "shape": shape}
    regions = table(0, {**tube, "body_length": 0.6, "body_width": 0.4})
    mask = keepout_mask([regions], 1.0, 0.1, 1, margin)

    (rows,) = regions_at(regions.tubes, np.linspace(0, 1, 51))
    swept = shapely.union_all([grown(region(row), body(0.6, 0.4, 0)) for row in rows])
    cells, marked = cells_of(mask), mask.cells == 100
    distance = shapely.distance(swept.simplify(0.001), cells)
    assert shapely.box(*shapely.total_bounds(cells)).contains(swept.buffer(margin))
    assert marked[distance < margin - 0.001].all()
    assert distance[marked].max() < margin + 0.15


def test_a_wide_scene_gets_coarser_cells_and_loses_nobody():
    mask = keepout_mask([table(0, {"x": [0, 0]}), table(0, {"x": [5000, 5000]})], 1.0, 0.1, 400)
    assert max(mask.cells.shape) <= MAX_KEEPOUT_CELLS
    for x in (0, 5000):
        assert (
            mask.cells[int(-mask.y / mask.resolution), int((x - mask.x) / mask.resolution)] == 100
        )


def test_no_agents_forbid_nothing():
    assert not keepout_mask([table(0)], 1.0, 0.1, 400).cells.any()


def test_every_mask_has_the_cells_that_make_nav2_redraw_its_whole_costmap():
    one = [table(0, {"x": [0, 1]})]
    tight, padded = (keepout_mask(one, 1.0, 0.1, side) for side in (1, 300))
    others = keepout_mask([table(0)], 1.0, 0.1, 300), blocked_mask(300)
    assert [mask.cells.shape for mask in (padded, *others)] == 3 * [(300, 300)]
    assert padded[:3] == tight[:3]
    assert np.array_equal(np.argwhere(padded.cells), np.argwhere(tight.cells))
