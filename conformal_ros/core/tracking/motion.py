"""The one estimate of each track's motion: running means, which start again after a jump.

Points and velocities are x + iy.
"""

import math

import numpy as np

from conformal_ros.core.data.geometry import length_of
from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Record, inlined

AVERAGING = (0.1, 0.3, 1.0, 3.0)  # seconds, for the velocities
RECENT, MEAN = 1, 2  # the velocities that predict, and that say where an agent is heading
_BASELINE = 0.09  # seconds: over less, a velocity is mostly the tracker's noise
_SPEED_MEMORY = 20.0  # seconds

MOTION = np.dtype(
    [
        ("stamp", "i8"),  # of `place` and `yaw`
        ("place", "c16"),
        ("yaw", "f8"),
        ("age", "f8"),  # seconds since its start or its last jump; at 0, no velocity is known
        ("interval", "f8"),  # the last, in seconds,
        ("velocity", "c16"),  # and the velocity over it
        ("velocities", "c16", (len(AVERAGING),)),
        ("jitter", "f8", (2,)),  # the mean change of `velocity`, over RECENT and the longest time
        ("yaw_rate", "f8"),
        ("top_speed", "f8"),  # the highest speed, fading over _SPEED_MEMORY
    ]
)


@inlined
def start(motion: Record, tracked: Record, jump: complex) -> None:
    """Begin at an observation, as for a new agent. `jump` is the velocity that was not believed."""
    motion.stamp, motion.place = tracked.stamp, complex(tracked.seen_x, tracked.seen_y)
    motion.yaw = tracked.heading
    motion.age = motion.yaw_rate = motion.top_speed = motion.jitter[0] = motion.jitter[1] = 0.0
    motion.velocity = jump
    for i in range(len(AVERAGING)):
        motion.velocities[i] = 0j


@inlined
def follow(motion: Record, tracked: Record, method: Record) -> None:
    """Add a later observation."""
    place, dt = complex(tracked.seen_x, tracked.seen_y), (tracked.stamp - motion.stamp) / SECOND
    if _has_jumped(motion, tracked, dt, method):
        start(motion, tracked, (place - motion.place) * (1 / dt))
    elif dt >= _BASELINE:
        velocity, before = (place - motion.place) * (1 / dt), motion.age
        change, turned = length_of(velocity - motion.velocity), tracked.heading - motion.yaw
        motion.stamp, motion.place, motion.yaw = tracked.stamp, place, tracked.heading
        motion.age, motion.interval, motion.velocity = before + dt, dt, velocity
        for i in range(len(AVERAGING)):
            share = _share(dt, AVERAGING[i], motion.age)
            motion.velocities[i] += share * (velocity - motion.velocities[i])
        if before:
            motion.jitter[0] += _share(dt, AVERAGING[RECENT], before) * (change - motion.jitter[0])
            motion.jitter[1] += _share(dt, AVERAGING[-1], before) * (change - motion.jitter[1])
        if not math.isnan(turned):
            turned -= math.pi * math.floor(turned / math.pi + 0.5)  # trackers flip front and back
            share = _share(dt, AVERAGING[RECENT], motion.age)
            motion.yaw_rate += share * (turned / dt - motion.yaw_rate)
        if motion.age > AVERAGING[MEAN]:  # until then, noise can pass for speed
            faded = motion.top_speed * (1 - dt / _SPEED_MEMORY)
            motion.top_speed = max(faded, length_of(motion.velocities[MEAN]))


@inlined
def _has_jumped(motion: Record, tracked: Record, dt: float, method: Record) -> bool:
    """Whether an agent is further from its course than a change of velocity and noise explain."""
    moved = complex(tracked.seen_x, tracked.seen_y) - motion.place
    off = length_of(moved - motion.velocities[RECENT] * dt)
    if motion.age > AVERAGING[MEAN]:
        change = method.top_acceleration[tracked.label] * AVERAGING[MEAN] + 4 * motion.jitter[1]
        return off > change * dt + tracked.body_width / 2  # type: ignore[no-any-return]
    # Of a young track only `top_speed` is known, and even that is wrong if two jumps agree.
    off = min(off, length_of(moved - motion.velocity * dt))
    return off > method.top_speed[tracked.label] * dt + tracked.body_width  # type: ignore[no-any-return]


@inlined
def _share(dt: float, averaging: float, age: float) -> float:
    """The weight of a new value in a running mean, which is a plain mean in a young track."""
    return max(-math.expm1(-dt / averaging), dt / age)
