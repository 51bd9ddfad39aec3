import itertools

import numpy as np
import pytest

from conformal_ros import Engine
from conformal_ros.core.data.regions import FLAG_CARRIED
from conformal_ros.traffic.motion import RATE
from conformal_ros.traffic.prior import random_scene
from conformal_ros.traffic.roads import random_road, vehicles
from conformal_ros.traffic.town import KERB, PAVEMENT, PEDESTRIAN, high_street


def test_a_seed_fixes_the_scene():
    first, again, other = (random_scene(seed)[0] for seed in (3, 3, 4))
    np.testing.assert_array_equal(first.paths, again.paths)
    np.testing.assert_array_equal(first.tracked.ids, again.tracked.ids)
    assert first.motion.places[0, 0] != other.motion.places[0, 0]


@pytest.mark.parametrize("seed", range(6))
def test_vehicles_drive_plausibly_and_rarely_overlap(seed):
    random = np.random.default_rng(seed)
    road = random_road(random)
    motion = vehicles(random, 30, road, each_lane=5)
    here, speeds = motion.ids >= 0, abs(motion.velocities)
    assert 0.1 * road.speed_limit < speeds[here].mean()
    assert speeds.max() < 1.4 * road.speed_limit

    pushes = (np.diff(speeds, axis=0) * RATE)[here[1:] & (motion.ids[1:] == motion.ids[:-1])]
    assert np.mean((pushes < -5.5) | (pushes > 4)) < 0.005

    places = np.where(here, motion.places, np.nan)
    apart = (places[:, None] - places[..., None]) * np.exp(-1j * motion.yaws[..., None])
    touching = (abs(apart.real) < 4.5) & (abs(apart.imag) < 1.8)
    assert np.mean(touching.sum(axis=2)[here] > 1) < 0.02  # each one touches itself


def test_people_on_the_high_street_keep_to_the_pavements():
    motion = high_street(np.random.default_rng(0), 60, swerve=0.12)
    from_the_middle = abs(motion.places[:, motion.labels == PEDESTRIAN].imag)
    assert np.mean((from_the_middle > KERB) & (from_the_middle < KERB + PAVEMENT)) > 0.99


@pytest.mark.parametrize("seed", range(12))
def test_the_engine_bounds_every_agent_of_a_random_scene(seed):
    scene, settings = random_scene(seed)
    engine = Engine(settings)
    for frame in itertools.islice(scene.frames(), 120):
        tubes = engine.step(frame).tubes
        present = tubes[tubes["flags"][:, 0] & FLAG_CARRIED == 0]
        assert np.count_nonzero(present["mode"][:, 0] == 0) == len(frame.agents)
        assert np.isfinite([tubes[name] for name in ("x", "y", "half_length", "half_width")]).all()
