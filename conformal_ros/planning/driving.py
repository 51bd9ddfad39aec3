"""Where a plan takes the ego's body. Places are complex numbers."""

import cmath
import math

import numpy as np

from conformal_ros.jit import Array, inlined, kernel
from conformal_ros.messages.geometry import placed_point, placed_yaw, quaternion_of
from conformal_ros.messages.plans import Plan
from conformal_ros.planning.support import turn

_WRONG_WAY = 0.5  # metres added to a stretch that runs against the ego, as on the way back


def drive(plan: Plan, frame: Array, ego: Array, leads: Array, offset: float) -> Array:
    """x, y and yaw of the body's centre, (1, leads, 3). Where the plan stops or ends, it stays.

    `frame` is the pose of the plan's frame, and `ego` that of the robot, both in the fixed frame.
    With times, `leads` count from the plan's stamp. With speeds, they count from when the ego is at
    its nearest point of the plan, and the acceleration between two points is constant.
    """
    driven = np.empty((1, len(leads), 3))
    _drive(plan.poses, plan.times, plan.speeds, frame, ego, leads, offset, driven[0])
    return driven


@kernel
def _drive(
    poses: Array,
    times: Array,
    speeds: Array,
    frame: Array,
    ego: Array,
    leads: Array,
    offset: float,
    driven: Array,
) -> None:
    heading, last = placed_yaw(ego[:0], quaternion_of(ego, 3)), len(poses) - 1
    first, skipped = _nearest(poses, speeds, frame, complex(ego[0], ego[1]), heading)
    start, k = times[0] if len(times) else 0.0, 0
    for i in range(first, last + 1):
        j = min(i + 1, last)
        a, b = _place(poses, frame, i), _place(poses, frame, j)
        done, v0, v1 = skipped if i == first else 0.0, 1.0, 1.0
        if len(times):
            duration = times[j] - times[i]
        else:
            v1 = abs(speeds[j])
            v0 = math.sqrt((1 - done) * speeds[i] ** 2 + done * v1**2)
            duration = 2 * (1 - done) * abs(b - a) / (v0 + v1) if v0 + v1 else math.inf
        heading = cmath.phase(b - a) if a != b else heading
        while k < len(leads) and (leads[k] < start + duration or i == last):
            u = max(leads[k] - start, 0.0) / duration if 0 < duration < math.inf else 0.0
            share = done + (1 - done) * (u * (2 * v0 + (v1 - v0) * u) / (v0 + v1) if u else 0.0)
            before = placed_yaw(frame, quaternion_of(poses[i], 3))
            yaw = before + share * turn(before, placed_yaw(frame, quaternion_of(poses[j], 3)))
            yaw = heading if math.isnan(yaw) else yaw
            centre = a + share * (b - a) + cmath.rect(offset, yaw)
            driven[k, 0], driven[k, 1], driven[k, 2] = centre.real, centre.imag, yaw
            k += 1
        if k == len(leads):
            return
        start += duration


@kernel
def passing_time(tubes: Array, width: float) -> float:
    """The least time that any agent takes to pass through a body of this width."""
    least = math.inf
    for i in range(len(tubes)):
        now, soon = tubes[i, 0], tubes[i, 1]
        travel = math.sqrt((soon.x - now.x) ** 2 + (soon.y - now.y) ** 2)
        least = min(least, soon.t * (now.body_length + width) / max(travel, 1e-9))
    return least


@inlined
def _nearest(
    poses: Array, speeds: Array, frame: Array, ego: complex, heading: float
) -> tuple[int, float]:
    """The stretch that the ego is on, and the share of it that is behind."""
    least, found, facing = math.inf, (0, 0.0), cmath.rect(1.0, -heading)
    for i in range(len(speeds) - 1):
        a = _place(poses, frame, i)
        way = _place(poses, frame, i + 1) - a
        squared = way.real**2 + way.imag**2
        if squared:
            share = min(max(((ego - a) * way.conjugate()).real / squared, 0.0), 1.0)
            off, against = a + share * way - ego, (way * facing).real * speeds[i] < 0
            distance = math.sqrt(off.real**2 + off.imag**2) + _WRONG_WAY * against
            if distance < least:
                least, found = distance, (i, share)
    return found


@inlined
def _place(poses: Array, frame: Array, i: int) -> complex:
    x, y = placed_point(frame, poses[i], 0)
    return complex(x, y)
