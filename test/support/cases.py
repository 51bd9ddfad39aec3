"""Scenes in which something rare happens, and how often the published regions hold it."""

import numpy as np

from conformal_ros import frame_from_arrays
from conformal_ros.config.settings import CLASSES
from support.streams import AHEAD, LEADS, RATE, crowd, holds, own_tubes, straight, xy


def held_by(tubes, futures):
    """Whether each agent stays in some mode's region. `futures` are (agents, steps), as x + iy."""
    starts = np.flatnonzero(tubes["mode"][:, 0] == 0)
    ours = tubes[: np.append(starts, len(tubes))[len(futures)]]  # the rest are carried on
    inside = holds(ours[:, 1:], futures[np.cumsum(ours["mode"][:, 0] == 0) - 1])
    return np.logical_or.reduceat(inside, starts[: len(futures)]).all(axis=1)


def tracked(engine, places, label, start=0.0, every=1, first_id=0, yaws=None):
    """Play a tracker's positions, (frames, agents). Returns which futures were held, or NaN."""
    held, ids = np.full(places.shape, np.nan), [first_id + i for i in range(places.shape[1])]
    played = np.arange(0, len(places) - AHEAD[-1], every)
    frames = [
        straight(start + n / RATE, ids, places[n], None, CLASSES.index(label)) for n in played
    ]
    for n, frame in zip(played, frames, strict=True):
        frame.agents["yaw"] = frame.points[:, 3] = np.nan if yaws is None else yaws[n]
    futures = places[played[:, None] + AHEAD].transpose(0, 2, 1).reshape(-1, len(AHEAD))
    held[played] = held_by(own_tubes(engine, frames), futures).reshape(len(played), -1)
    return held


def walking(seconds, people, swerve, seed):
    """Positions at about 1.3 m/s. A swerve of 0.04 is purposeful, and one of 0.2 is ordinary."""
    return crowd(seconds, people, swerve, seed, speed=1.3).places


def along_route(metres, turn, radius=12.0):
    """Along x to the origin, and then on round a quarter circle to the left (1) or right (-1)."""
    past = np.maximum(metres, 0) * abs(turn)
    angle = np.minimum(past / radius, np.pi / 2)
    aside = radius * (1 - np.cos(angle)) + past - radius * angle
    return metres - past + radius * np.sin(angle) + 1j * turn * aside


def junction(engine, seconds, turns, probabilities, seed):
    """A car every second. Each is offered `turns`, and one in ten takes the last of them.

    Returns which futures were held, after the first 20 s: of turners at the fork, and of all cars.
    """
    random, turns = np.random.default_rng(seed), np.array(turns)
    speeds = (
        random.uniform(6, 10, seconds) + crowd(20, seconds, 0.25, seed, speed=0).velocities.real
    )
    metres = np.cumsum(speeds, axis=0) / RATE - 45
    taken = np.where(np.arange(seconds) % 10 == 3, turns[-1], 0)
    places = along_route(metres, taken) + 0.02 * random.normal(size=(*metres.shape, 2)) @ [1, 1j]
    turners, everyone = [], []
    for n in range(seconds * RATE):
        cars = np.arange(max(n // RATE - 9, 0), n // RATE + 1)
        age = n - cars * RATE
        here, speed = metres[age, cars], speeds[age, cars]
        offered = np.where(here[:, None] > 3, taken[cars, None], turns)[..., None]
        paths = along_route(here[:, None, None] + speed[:, None, None] * LEADS, offered)
        details = {
            "probabilities": np.tile(probabilities, (len(cars), 1)),
            "labels": [1] * len(cars),
        }
        frame = frame_from_arrays(
            n / RATE, cars.tolist(), xy(places[age, cars]), xy(paths), LEADS, **details
        )
        held = held_by(engine.step(frame).tubes, places[age[:, None] + AHEAD, cars[:, None]])
        if n >= 20 * RATE:
            turners += held[(taken[cars] != 0) & (here < 0) & (here + speed * 3 > 8)].tolist()
            everyone += held.tolist()
    return np.array(turners), np.array(everyone)
