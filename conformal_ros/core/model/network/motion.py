"""What the network remembers of each track: running means, so that it needs no history."""

import math

import numpy as np

from conformal_ros.core.data.method import SECOND
from conformal_ros.core.model.network.outputs import growth
from conformal_ros.jit import Record, inlined

AVERAGING = (0.1, 0.3, 1.0, 3.0)  # seconds, for the velocities
_BASELINE = 0.09  # seconds: over less, a velocity is mostly the tracker's noise

MOTION = np.dtype(
    [
        ("stamp", "i8"),  # of `place`; 0 in a new track
        ("place", "c16"),
        ("velocity", "c16"),  # over the last interval
        ("velocities", "c16", (len(AVERAGING),)),
        *((name, "f8") for name in ("age", "interval", "top_speed", "yaw", "yaw_rate")),
        ("jitter", "f8", (2,)),  # the mean change of `velocity`, over 0.5 s and over 3 s
        # The top mode's last half axes, smoothed, and when and in which group that was.
        *((name, "f8") for name in ("length", "width")),
        *((name, "i8") for name in ("sized_at", "group")),
    ]
)


@inlined
def follow(motion: Record, prediction: Record, top_speed: float) -> None:
    """Add where an agent is now."""
    place, dt = complex(prediction.x, prediction.y), (prediction.stamp - motion.stamp) / SECOND
    if motion.stamp and dt < _BASELINE:
        return
    velocity = (place - motion.place) * (1 / dt) if motion.stamp else 0j
    if not motion.stamp or length_of(velocity) > top_speed:  # the tracker jumped
        motion.age = 0.0
    else:
        change, before = length_of(velocity - motion.velocity), motion.age
        motion.age, motion.interval, motion.velocity = before + dt, dt, velocity
        for i in range(len(AVERAGING)):
            motion.velocities[i] += _share(dt, AVERAGING[i], motion.age) * (
                velocity - motion.velocities[i]
            )
        if before:
            motion.jitter[0] += _share(dt, 0.5, before) * (change - motion.jitter[0])
            motion.jitter[1] += _share(dt, 3.0, before) * (change - motion.jitter[1])
        motion.top_speed = max(motion.top_speed * (1 - dt / 20), length_of(motion.velocities[2]))
        turned = prediction.heading - motion.yaw
        if not math.isnan(turned):
            turned -= math.pi * math.floor(turned / math.pi + 0.5)
            motion.yaw_rate += _share(dt, 0.4, motion.age) * (turned / dt - motion.yaw_rate)
    motion.stamp, motion.place, motion.yaw = prediction.stamp, place, prediction.heading


@inlined
def length_of(vector: complex) -> float:
    return math.sqrt(vector.real * vector.real + vector.imag * vector.imag)


@inlined
def _share(dt: float, averaging: float, age: float) -> float:
    """The weight of a new value in a running mean, which is a plain mean in a young track."""
    return max(1 - growth(max(-dt / averaging, -16.0)), dt / age)
