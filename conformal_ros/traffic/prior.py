"""`make prior`: train the network that the package ships, on generated traffic alone."""

import sys
from collections.abc import Iterable

import numpy as np
from tqdm import tqdm

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.frame import Frame
from conformal_ros.core.engine import Engine
from conformal_ros.core.model.network.layers import WEIGHTS, layers_of, new_memory
from conformal_ros.core.model.network.loss import SAMPLE
from conformal_ros.core.model.network.training import AVERAGE, CURRENT, descend, new_learner
from conformal_ros.core.model.scales import network
from conformal_ros.jit import Array
from conformal_ros.storage.prior import PRIOR
from conformal_ros.traffic.motion import joined, noise, standing, walkers
from conformal_ros.traffic.roads import LANE, random_road, vehicles
from conformal_ros.traffic.scene import Scene, random_predictor, scene_of
from conformal_ros.traffic.trackers import random_tracker

SCENES, SECONDS, STEPS = 900, 30, 400_000
_SAMPLES_A_SCENE, _DECAY = 600, 0.05
_GRIDS = (
    ((0.5, 6), (0.5, 7), (0.5, 10)) * 2
    + ((0.4, 12),) * 3
    + ((0.1, 20), (0.5, 2), (0.2, 8), (1.0, 8), (1.0, 1), (0.25, 14))
)
_UNKNOWN, _CAR, _BICYCLE, _PEDESTRIAN = map(
    CLASSES.index, ("unknown", "car", "bicycle", "pedestrian")
)


def random_scene(seed: int) -> tuple[Scene, Settings]:
    """Traffic of any kind, with any tracker, predictor and time grid."""
    random = np.random.default_rng(seed)
    kind, (step, steps) = random.random(), _GRIDS[random.integers(len(_GRIDS))]
    if kind < 0.55:
        road = random_road(random)
        kerb = random.uniform(0, len(road.centre), 4)
        beside = np.full(4, LANE * (road.lanes + 0.4))
        places = road.lane_points(kerb, beside)
        parked = standing(
            SECONDS, places, np.angle(road.lane_points(kerb + 1, beside) - places), _CAR
        )
        clutter = standing(SECONDS, places + 6, random.uniform(0, 6, 4), _UNKNOWN)
        each_lane = int(random.integers(2, 3 + 14 // road.lanes))
        motion = joined(vehicles(random, SECONDS, road, each_lane), parked, clutter)
    else:
        label, pace = (_BICYCLE, 4.5) if kind < 0.62 else (_PEDESTRIAN, random.uniform(0.7, 1.4))
        courses = pace * random.uniform(0.6, 1.3, 16) * np.exp(2j * np.pi * random.random(16))
        motion = walkers(random, SECONDS, 8 * noise(random, 16), courses, label)
    tracker = random_tracker(random, 0.25 if kind < 0.55 else 0.12)
    scene = scene_of(
        random, motion, tracker, random_predictor(random), step * np.arange(1, steps + 1)
    )
    return scene, Settings(step=step, horizon=step * steps, scale="network", window=1000)


def samples_of(frames: Iterable[Frame], settings: Settings) -> Array:
    """What the network would learn from online, thinned evenly."""
    engine = Engine(settings, [""], np.zeros(WEIGHTS, np.float32))  # not the last prior
    assert isinstance(engine.scale, network.Scale)
    engine.scale.trains = False
    for frame in frames:
        engine.step(frame)
    samples = engine.scale.samples()
    return samples[:: -(-len(samples) // _SAMPLES_A_SCENE) or 1].copy()


def train(samples: Array, steps: int, seed: int = 0) -> Array:
    """From random hidden units and zero outputs, with a learning rate that rises and then falls."""
    start = np.zeros(WEIGHTS, np.float32)
    hidden = layers_of(start).hidden
    hidden[:] = np.random.default_rng(seed).uniform(-0.15, 0.15, hidden.shape)
    learner, work = new_learner(np.zeros_like(start), samples), new_memory()
    learner.weights[CURRENT] = start
    learner.state["stored"] = len(samples), 0
    for progress in tqdm(np.arange(0.5, 100) / 100, unit="%", disable=None):
        rate = 4e-3 * min(10 * progress, 1 - progress)
        descend(learner, work, rate, _DECAY, steps // 100)
    return learner.weights[AVERAGE]  # type: ignore[no-any-return]


def prior(seed: int) -> Array:
    """Each seed has scenes of its own, and other starting weights."""
    found = []
    for number in tqdm(range(seed * SCENES, (seed + 1) * SCENES), unit=" scenes", disable=None):
        scene, settings = random_scene(number)
        found.append(samples_of(scene.frames(), settings))
    return train(np.concatenate(found, dtype=SAMPLE), STEPS, seed)


if __name__ == "__main__":
    np.save(PRIOR, prior(seed=int(sys.argv[1])))
