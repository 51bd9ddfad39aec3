"""Groups with few agents, whose many scores overlap."""

import numpy as np
import pytest

from conformal_ros import frame_from_arrays
from support.scenes import by_frame, futures_of, kitti, places_after
from support.streams import LEADS, RATE, crowd, engine_of, holds, own_tubes, run, xy

CALIBRATED, BORROWED, FALLBACK = range(3)


@pytest.mark.parametrize("scale", ["network", "learned"])
def test_two_agents_recover_within_minutes_of_a_bad_spell(scale):
    seconds = np.arange(720 * RATE)[:, None] / RATE
    traffic = crowd(720, 2, np.where((seconds > 240) & (seconds < 420), 0.6, 0.15))
    result = run(traffic, scale=scale)
    assert result.radius(340, 420) > 3 * result.radius(90, 240)
    assert result.radius(660, 720) < 1.3 * result.radius(90, 240)
    assert result.miss_rate(520) < 0.13


@pytest.mark.parametrize(("alpha", "seconds"), [(0.1, 60), (0.01, 2 / 0.01)])
def test_a_window_keeps_a_minute_of_scores_or_twice_the_futures_that_alpha_needs(alpha, seconds):
    scores = run(crowd(int(1.5 * seconds), 3), alpha=alpha, scale="lead").engine.tallies()[
        "car, moving"
    ]["scores"]
    assert scores == pytest.approx(3 * seconds * RATE, rel=0.05)


def test_a_group_is_calibrated_only_once_it_has_one_over_alpha_futures_that_do_not_overlap():
    result = run(crowd(170, 2), alpha=0.01, scale="lead")
    status = result.last["status"][:, 0]
    assert [status[second * RATE] for second in (5, 20, 140, 160)] == [
        FALLBACK,
        BORROWED,
        BORROWED,
        CALIBRATED,
    ]
    assert result.miss_rate() < 0.01


def test_kittis_pedestrians_are_not_called_calibrated_at_a_tiny_alpha():
    table = kitti().query("`class` == 'pedestrian'")
    places, futures = table["at"].to_numpy(), futures_of(table)
    paths = places[:, None] + 2 * (places - places_after(table, -5))[:, None] * LEADS
    frames = (
        frame_from_arrays(time, ids.tolist(), at, ahead, LEADS, labels=[7] * len(ids))
        for time, ids, at, ahead in by_frame(table, table["id"], xy(places), xy(paths))
    )
    tubes = own_tubes(engine_of(alpha=0.001), frames)
    status = tubes["status"].max(axis=1)
    graded = np.isfinite(futures).all(axis=1) & (status != FALLBACK)
    missed = ~holds(tubes[:, 1:], futures).all(axis=1)[graded]
    assert set(status) == {BORROWED, FALLBACK}
    assert (len(missed) > 3000, np.mean(missed) < 0.002) == (True, True)
