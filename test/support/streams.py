"""Generated traffic, and a grader of published regions that shares no code with the engine."""

from dataclasses import dataclass

import numpy as np

from conformal_ros import Engine, Settings, frame_from_arrays
from conformal_ros.config.settings import CLASSES
from conformal_ros.traffic.motion import RATE, wanderers
from conformal_ros.traffic.scene import xy

LEADS = 0.5 * np.arange(1, 7)
AHEAD = (LEADS * RATE).astype(int)
CARRIED = 8
GRID = {"horizon": 3}  # that of LEADS
PLAIN = {"scale": "lead", "shape": "disc"}


@dataclass
class Crowd:
    """Arrays are (frames, agents), with places and velocities as x + iy."""

    places: np.ndarray
    velocities: np.ndarray
    ids: np.ndarray  # -1 where the agent is absent
    labels: np.ndarray  # (agents,)

    def arrays(self, n):
        """Frame n, predicted at constant velocity, as the arguments of `prediction_columns`."""
        here = self.ids[n] >= 0
        place, velocity = self.places[n, here], self.velocities[n, here]
        paths = xy(place[:, None] + velocity[:, None] * LEADS)
        details = {"labels": self.labels[here].tolist(), "velocities": xy(velocity)}
        return (self.ids[n, here].tolist(), xy(place), paths, LEADS), details

    def frame(self, n, **extra):
        arrays, details = self.arrays(n)
        return frame_from_arrays(100 + n / RATE, *arrays, **details, **extra)

    def write_csv(self, path):
        lines = ["t,id,x,y,class"]
        for n, agent in np.argwhere(self.ids >= 0):
            place, label = self.places[n, agent], CLASSES[self.labels[agent]]
            lines.append(
                f"{n / RATE},{self.ids[n, agent]},{place.real:.3f},{place.imag:.3f},{label}"
            )
        path.write_text("\n".join(lines) + "\n")
        return path


def crowd(*arguments, **options):
    """Agents that head along x with a wandering velocity. It takes the arguments of `wanderers`."""
    motion = wanderers(*arguments, **options)
    return Crowd(motion.places, motion.velocities, motion.ids, motion.labels)


def holds(rows, points):
    """Whether each point, x + iy, is in the region of its table row."""
    offset = (points - rows["x"] - 1j * rows["y"]) * np.exp(-1j * rows["yaw"].astype(float))
    u, v = abs(offset.real) / rows["half_length"], abs(offset.imag) / rows["half_width"]
    return np.where(rows["shape"] == 1, np.maximum(u, v), np.hypot(u, v)) <= 1


@dataclass
class Run:
    engine: Engine
    missed: np.ndarray  # (frames, agents, steps), NaN where the future is incomplete
    last: np.ndarray  # (frames, agents) the rows at the horizon

    def miss_rate(self, start=0, end=None, agents=slice(None)):
        return np.nanmean(self.missed[start * RATE : end and end * RATE, agents].max(axis=2))

    def radius(self, start, end):
        rows = self.last[start * RATE : end * RATE]
        return np.median(np.sqrt(rows["half_length"] * rows["half_width"]))


def engine_of(**settings):
    """An engine on the grid of the generated traffic."""
    return Engine(Settings(**GRID | settings))


def run(traffic, engine=None, frame=None, **settings):
    engine, (frames, agents) = engine or engine_of(**settings), traffic.ids.shape
    missed, last = np.full((frames, agents, len(LEADS)), np.nan), None
    for n in range(frames):
        tubes = engine.step((frame or traffic.frame)(n)).tubes
        tubes = tubes[tubes["flags"][:, 0] & CARRIED == 0]
        here = np.flatnonzero(traffic.ids[n] >= 0)
        last = np.zeros((frames, agents), tubes.dtype) if last is None else last
        last[n, here] = tubes[:, -1]
        if n + AHEAD[-1] < frames:
            stays = traffic.ids[n + AHEAD[-1], here] == traffic.ids[n, here]
            truth = traffic.places[n + AHEAD][:, here].T
            missed[n, here[stays]] = ~holds(tubes[:, 1:], truth)[stays]
    return Run(engine, missed, last)


def total(engine, name):
    return sum(tally[name] for tally in engine.tallies().values())
