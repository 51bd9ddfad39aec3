"""The standard load: 100 agents x 3 modes x 31 poses in Autoware's layout, at 10 Hz."""

import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from conformal_ros import Settings
from conformal_ros.messages.cloud import write_regions
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.traffic.motion import RATE, noise, wanderers
from support import wire

TOPIC = "/objects"
SETTINGS = Settings(horizon=5, prediction_topics=[TOPIC])
FILLING = 700  # frames after which the windows of both classes are full
CROWDS = (10, 100, 1000)  # agents
LIFETIME = 300  # frames; then an agent's id is replaced
TIMES, _TURNS = 0.5 * np.arange(31), np.array([0.0, 0.03, -0.03])  # seconds, rad/s
PROBABILITIES = (0.6, 0.25, 0.15)


class Scene(NamedTuple):
    """What one message says. Places and velocities are complex numbers."""

    stamp: int
    places: np.ndarray  # (agents,)
    velocities: np.ndarray
    generations: np.ndarray  # of the ids
    paths: np.ndarray  # (agents, modes, times)
    yaws: np.ndarray  # likewise


def filling(agents: int) -> int:
    """Frames before a short measurement: one horizon, and then enough outcomes for the windows."""
    return min(FILLING, 60 + (FILLING - 60) * 100 // agents)


def _states(walks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each frame's places, velocities and generations of ids, without end."""
    agents, random = len(walks), np.random.default_rng(0)
    ways = np.exp(2j * np.pi * random.random(agents))
    starts = 383_000 + 3_948_000j + 50 * noise(random, agents)
    births, columns = random.integers(LIFETIME, size=agents), np.arange(agents)

    def lives(seed: int) -> np.ndarray:
        motion = wanderers(LIFETIME // RATE, agents, 0.19, seed, speed=np.where(walks, 1.4, 10))
        places = starts + ways * (motion.places - motion.places[0])
        return np.stack([places, ways * motion.velocities])

    # Each chunk is one whole life of every agent. Their births are staggered, so two are in use.
    chunks = map(lives, itertools.count())
    for generation, pair in enumerate(itertools.pairwise(chunks)):
        both = np.concatenate(pair, axis=1)
        for age in births + np.arange(LIFETIME)[:, None]:
            places, velocities = both[:, age, columns]
            yield places, velocities, generation + age // LIFETIME


class Load:
    """Cars and pedestrians on wandering courses. Messages are patched into one template."""

    def __init__(self, agents: int = 100) -> None:
        self.walks = walks = np.arange(agents) % 2 == 1
        self.frame, self._states = 0, _states(walks)

        mark = 12345.678  # shows where the template has positions
        paths = [wire.path([mark] * 31, 0.5, confidence) for confidence in PROBABILITIES]
        things = [
            wire.agent(f"id{n:06}", mark, paths, label=7 if w else 1) for n, w in enumerate(walks)
        ]
        self._raw = bytearray(wire.objects(0, things))
        self._f64 = np.frombuffer(self._raw, "<f8", len(self._raw) // 8 - 1, 4)
        self._poses = np.flatnonzero(self._f64 == mark).reshape(agents, -1)
        self._generations = np.array([self._raw.find(b"id%06d" % n) + 8 for n in range(agents)])

    def next(self) -> bytes:
        return self.objects(self.next_scene())

    def next_scene(self) -> Scene:
        self.frame += 1
        places, velocities, generations = next(self._states)
        courses = velocities[:, None, None] * np.exp(1j * _TURNS[:, None] * TIMES)
        paths = places[:, None, None] + courses * TIMES
        return Scene(self.frame * 10**8, places, velocities, generations, paths, np.angle(courses))

    def objects(self, scene: Scene) -> bytes:
        stamp, places, velocities, generations, paths, yaws = scene
        points = np.column_stack([places, paths.reshape(len(places), -1)])
        yaws = np.column_stack([np.angle(velocities), yaws.reshape(len(places), -1)])
        for field, values in enumerate(
            [points.real, points.imag, 0, 0, 0, np.sin(yaws / 2), np.cos(yaws / 2)]
        ):
            self._f64[self._poses + field] = values
        self._f64[self._poses[:, 0] + 43] = abs(velocities)
        np.frombuffer(self._raw, np.uint8)[self._generations] = generations % 256
        struct.pack_into("<iI", self._raw, 4, *divmod(stamp, 10**9))
        return bytes(self._raw)


class Bounder:
    """Bytes in, bytes out, as the node does it, starting with full windows."""

    def __init__(self, load: Load) -> None:
        self.pipeline = Pipeline(SETTINGS)
        self.pipeline.set_type(TOPIC, wire.OBJECTS, known_definitions)
        for _ in range(FILLING):
            self.answer(load.next())

    def answer(self, raw: bytes) -> bytes:
        return write_regions(self.pipeline.receive(TOPIC, raw).regions)
