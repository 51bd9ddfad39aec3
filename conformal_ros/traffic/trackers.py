"""What a tracker makes of true motion: noise, lag, lost ids, and fields that it leaves out."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformal_ros.jit import Array
from conformal_ros.traffic.motion import RATE, Motion, decayed, log_uniform


@dataclass(frozen=True)
class Tracker:
    """The defaults are those of a perfect one."""

    every: int = 1  # frames between its messages
    noise: float = 0.0  # metres
    persistence: float = 0.0  # the correlation of the noise from frame to frame
    tails: float = 30.0  # the noise's degrees of freedom, as Student's t
    when_new: float = 0.0  # how much more noise a new track has
    smoothing: float = 0.0  # the share of its own forecast that its filter keeps in each frame
    keyframes: int = 1  # frames between which it interpolates, as in labelled data sets
    lifetime: float = math.inf  # mean seconds until an agent is lost for a while
    switches: float = 0.0  # the chance in each frame of a new id in the same place
    velocity_window: float = 0.0  # seconds over which positions give the velocity; 0 is the truth
    reports_velocity: bool = True
    yaw_noise: float = 0.0  # radians; NaN if it reports no heading
    classifies: bool = True


@dataclass
class Tracked:
    """Arrays are (frames, agents), with NaN for what is not known. Ids are as in `Motion`."""

    places: Array
    velocities: Array
    yaws: Array
    ids: Array


def random_tracker(random: np.random.Generator, worst_noise: float) -> Tracker:
    def either(*values: Any) -> Any:
        return values[random.integers(len(values))]

    return Tracker(
        every=either(1, 1, 1, 1, 2, 4, 4, 5),
        noise=log_uniform(random, 0.002, worst_noise),
        persistence=either(0, 0.6, 0.9, 0.97),
        tails=either(3, 4, 30),
        when_new=either(0, 0, 2),
        smoothing=either(0, 0, 0, 0.5, 0.75),
        keyframes=either(1, 1, 1, 4, 8),
        lifetime=log_uniform(random, 5, 40),
        switches=either(0, 0, 0.005),
        velocity_window=either(0.1, 0.3, 0.5, 0.5, 1.0),
        reports_velocity=either(True, True, False),
        yaw_noise=either(0.005, 0.02, 0.02, 0.1, math.nan),
        classifies=random.random() < 0.85,
    )


def track(random: np.random.Generator, motion: Motion, tracker: Tracker) -> Tracked:
    frames, agents = shape = motion.ids.shape
    lost = decayed(1.0 * (random.random(shape) < 1 / (tracker.lifetime * RATE)), 0.5) > 0.5**12
    present = (motion.ids >= 0) & ~lost
    starts = present & ~np.roll(present, 1, axis=0) | (motion.ids != np.roll(motion.ids, 1, axis=0))
    starts[0] = True
    age = _age(starts)

    errors = random.standard_t(tracker.tails, (*shape, 2)) @ np.array([1, 1j])
    errors = decayed(errors * math.sqrt(1 - tracker.persistence**2), tracker.persistence)
    errors *= (
        tracker.noise * random.lognormal(0, 0.5, agents) * (1 + tracker.when_new * np.exp(-age / 7))
    )
    places = _filtered(
        _interpolated(motion.places + errors, age, tracker.keyframes), starts, tracker
    )

    starts |= random.random(shape) < tracker.switches
    velocities = motion.velocities
    if tracker.velocity_window:
        window = max(round(tracker.velocity_window * RATE), tracker.every)
        back = np.minimum(_age(starts) // tracker.every * tracker.every, window)
        before = np.take_along_axis(places, np.arange(frames)[:, None] - back, axis=0)
        velocities = (places - before) * (RATE / np.where(back, back, np.nan))
    yaws = np.angle(np.nan_to_num(velocities)) if motion.yaws is None else motion.yaws
    yaws = yaws + tracker.yaw_noise * decayed(0.6 * random.normal(size=shape), 0.8)
    ids = np.where(present, np.cumsum(starts, axis=0) * agents + np.arange(agents), -1)
    return Tracked(places, velocities, yaws, ids)


def _age(starts: Array) -> Array:
    """Frames since each track's start."""
    frames = np.arange(len(starts))[:, None]
    return frames - np.maximum.accumulate(frames * starts, axis=0)


def _interpolated(places: Array, age: Array, keyframes: int) -> Array:
    frames, since = np.arange(len(places))[:, None], age % keyframes
    after = np.minimum(frames - since + keyframes, len(places) - 1)
    a, b = (np.take_along_axis(places, at, axis=0) for at in (frames - since, after))
    unbroken = np.take_along_axis(age, after, axis=0) == age - since + keyframes
    return np.where(unbroken, a + (b - a) * since / keyframes, places)


def _filtered(places: Array, starts: Array, tracker: Tracker) -> Array:
    """An alpha-beta filter, which starts as a least-squares line."""
    result, step, age = places.copy(), np.zeros_like(places[0]), _age(starts) + 1
    least = 1 - tracker.smoothing
    for n in range(1, len(places) if tracker.smoothing else 0):
        alpha = np.maximum(2 * (2 * age[n] - 1) / (age[n] * (age[n] + 1)), least)
        beta = np.maximum(6 / (age[n] * (age[n] + 1)), least**2 / (2 - least))
        surprise = places[n] - result[n - 1] - step
        result[n] = result[n - 1] + step + alpha * surprise
        step = (step + beta * surprise) * ~starts[n]
    return result
