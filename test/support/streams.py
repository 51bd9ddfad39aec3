"""Generated traffic, and a grader of published regions that shares no code with the engine."""

import functools
from dataclasses import dataclass

import numpy as np

from conformal_ros import Engine, Settings, agent_ids, frame_from_arrays
from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.frame import Frame
from conformal_ros.traffic.motion import RATE, wanderers
from conformal_ros.traffic.scene import xy

LEADS = 0.5 * np.arange(1, 7)
AHEAD = (LEADS * RATE).astype(int)
CARRIED = 8
GRID = {"horizon": 3}  # that of LEADS
PLAIN = {"scale": "lead", "shape": "disc"}


@functools.cache
def _blank(count, leads):
    paths = np.zeros((count, len(leads), 2)) if leads else None
    return frame_from_arrays(0, range(count), np.zeros((count, 2)), paths, leads)


def straight(time, ids, places, velocities=None, labels=0, leads=tuple(LEADS)):
    """What `frame_from_arrays` makes of paths at constant velocity, or of places alone.

    It is several times quicker, which matters where frames take longer to make than to answer.
    """
    leads = () if velocities is None else leads
    blank, places = _blank(len(ids), leads), np.asarray(places, complex)
    agents, paths, points = (
        np.frombuffer(bytearray(each.tobytes()), each.dtype).reshape(each.shape)
        for each in (blank.agents, blank.paths, blank.points)
    )
    agents["id"], agents["label"] = agent_ids(ids).view("u8"), labels
    agents["x"], agents["y"] = places.real, places.imag
    if leads:
        agents["vx"], agents["vy"] = velocities.real, velocities.imag
        places = (places[:, None] + velocities[:, None] * (0, *leads)).ravel()
    points[:, 1], points[:, 2] = places.real, places.imag
    return Frame(round(time * 1e9), "map", agents, paths, points, tracks_only=not leads)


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
        if extra:
            arrays, details = self.arrays(n)
            return frame_from_arrays(100 + n / RATE, *arrays, **details, **extra)
        here = self.ids[n] >= 0
        ids, labels = self.ids[n, here].tolist(), self.labels[here]
        return straight(100 + n / RATE, ids, self.places[n, here], self.velocities[n, here], labels)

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


def own_tubes(engine, frames):
    return not_carried([engine.step(frame).rows for frame in frames], engine.settings.steps)


def not_carried(tables, steps):
    """The tubes of many answers end to end, without the agents that are carried on."""
    rows = np.frombuffer(b"".join(rows.view("u1").data for rows in tables), tables[0].dtype)
    tubes = rows.reshape(-1, steps + 1)
    own = tubes["flags"][:, 0] & CARRIED == 0
    return tubes if own.all() else tubes.compress(own, axis=0)


def run(traffic, engine=None, frame=None, **settings):
    engine, (frames, agents) = engine or engine_of(**settings), traffic.ids.shape
    tubes = own_tubes(engine, map(frame or traffic.frame, range(frames)))
    n, agent = np.nonzero(traffic.ids >= 0)
    due = np.minimum(n[:, None] + AHEAD, frames - 1)
    stays = (n + AHEAD[-1] < frames) & (traffic.ids[due[:, -1], agent] == traffic.ids[n, agent])
    held = holds(tubes[:, 1:], traffic.places[due, agent[:, None]])
    missed = np.full((frames, agents, len(LEADS)), np.nan)
    last = np.zeros((frames, agents), tubes.dtype)
    missed[n, agent], last[n, agent] = np.where(stays[:, None], ~held, np.nan), tubes[:, -1]
    return Run(engine, missed, last)


def total(engine, name):
    return sum(tally[name] for tally in engine.tallies().values())
