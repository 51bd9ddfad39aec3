"""A sampling planner's batch: 2,000 candidates x 56 times x 30 agents, as Nav2's MPPI has it."""

import numpy as np

from benchmarks.timing import HEADER, faster, median_seconds
from conformal_ros import Ego, Engine, RegionReader, Settings, frame_from_arrays
from conformal_ros.traffic.motion import RATE, noise, wanderers

CANDIDATES, TIMES, AGENTS = 2000, 0.05 * np.arange(1, 57), 30
SCENES = {  # the class, its speed, the spread of agents around the ego, and the ego
    "A round robot among people": ("pedestrian", 1.3, 5, Ego(radius=0.3)),
    "A box among people": ("pedestrian", 1.3, 5, Ego(0.8, 0.5)),
    "A car among cars": ("car", 10, 25, Ego(4.8, 1.9)),
}


def scene(label: str, speed: float, spread: float) -> tuple[RegionReader, np.ndarray, float]:
    random, motion = np.random.default_rng(0), wanderers(30, AGENTS, 0.19, 0, speed=speed)
    ways = np.exp(2j * np.pi * random.random(AGENTS))
    places = spread * noise(random, AGENTS) + ways * (motion.places - motion.places[-1])
    engine, reader = Engine(Settings(horizon=3.5)), RegionReader()
    for n, here in enumerate(places):
        points, details = np.stack([here.real, here.imag], 1), {"yaws": np.angle(ways)}
        frame = frame_from_arrays(
            n / RATE, range(AGENTS), points, labels=[label] * AGENTS, **details
        )
        reader.update(engine.step(frame))
    yaws = random.normal(0, 0.4, (CANDIDATES, 1)) * TIMES
    paths = np.cumsum(0.05 * speed * random.random((CANDIDATES, 1)) * np.exp(1j * yaws), axis=1)
    return reader, np.stack([paths.real, paths.imag, yaws], axis=-1), n / RATE


def compare(name: str, label: str, speed: float, spread: float, ego: Ego) -> list[list[str]]:
    reader, poses, now = scene(label, speed, spread)
    centres = reader.at(now + TIMES, now)
    x, y = (np.ascontiguousarray(centres[axis].T) for axis in "xy")

    def distances() -> np.ndarray:
        return np.sqrt((poses[..., :1] - x) ** 2 + (poses[..., 1:2] - y) ** 2)

    rows, theirs = [], median_seconds(distances, 11)
    for method in (reader.contact_probability, reader.risk, reader.clearance):
        ours = median_seconds(lambda ask=method: ask(poses, now + TIMES, now, ego), 31)
        rows.append(faster(f"{name}: `{method.__name__}`", ours, "numpy's distances", theirs))
    return rows


def measure() -> list[list[str]]:
    return [HEADER, *(row for name, about in SCENES.items() for row in compare(name, *about))]
