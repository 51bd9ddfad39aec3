"""Groups with few agents, whose many scores overlap."""

import numpy as np
import pytest

from conformal_ros import frame_from_arrays
from support import needs
from support.streams import LEADS, RATE, crowd, engine_of, holds, run, xy

CALIBRATED, BORROWED, FALLBACK = range(3)


@pytest.mark.parametrize("scale", ["network", "learned"])
def test_two_agents_recover_within_minutes_of_a_bad_spell(scale):
    seconds = np.arange(1200 * RATE)[:, None] / RATE
    result = run(
        crowd(1200, 2, np.where((seconds > 600) & (seconds < 900), 0.6, 0.15)), scale=scale
    )
    assert result.radius(700, 900) > 3 * result.radius(300, 600)
    assert result.radius(1140, 1200) < 1.3 * result.radius(300, 600)
    assert result.miss_rate(1000) < 0.13


@pytest.mark.parametrize(("alpha", "seconds"), [(0.1, 60), (0.01, 2 / 0.01)])
def test_a_window_keeps_a_minute_of_scores_or_twice_the_futures_that_alpha_needs(alpha, seconds):
    scores = run(crowd(300, 3), alpha=alpha).engine.tallies()["car, moving"]["scores"]
    assert scores == pytest.approx(3 * seconds * RATE, rel=0.05)


def test_a_group_is_calibrated_only_once_it_has_one_over_alpha_futures_that_do_not_overlap():
    result = run(crowd(200, 2), alpha=0.01, scale="lead")
    status = result.last["status"][:, 0]
    assert [status[second * RATE] for second in (5, 20, 140, 160)] == [
        FALLBACK,
        BORROWED,
        BORROWED,
        CALIBRATED,
    ]
    assert result.miss_rate() < 0.01


def test_kittis_pedestrians_are_not_called_calibrated_at_a_tiny_alpha():
    import pandas as pd

    table = pd.read_csv(needs.data("data/tracks/kitti.csv")).query("`class` == 'pedestrian'")
    table["n"], table["at"] = (table["t"] * RATE).round().astype(int), table["x"] + 1j * table["y"]
    truth = dict(zip(zip(table["id"], table["n"], strict=True), table["at"], strict=True))
    engine, statuses, missed = engine_of(alpha=0.001), set(), []
    for n, rows in table.groupby("n"):
        ids, places = rows["id"].tolist(), rows["at"].to_numpy()
        velocities = 2 * (places - [truth.get((i, n - 5), np.nan) for i in ids])
        paths = xy(places[:, None] + velocities[:, None] * LEADS)
        frame = frame_from_arrays(n / RATE, ids, xy(places), paths, LEADS, labels=[7] * len(ids))
        for agent, tube in zip(ids, engine.step(frame).tubes, strict=False):
            future = [truth.get((agent, n + 5 * k)) for k in range(1, 7)]
            statuses.add(tube["status"].max())
            if None not in future and tube["status"].max() != FALLBACK:
                missed.append(not holds(tube[1:], np.array(future)).all())
    assert statuses == {BORROWED, FALLBACK}
    assert (len(missed) > 3000, np.mean(missed) < 0.002) == (True, True)
