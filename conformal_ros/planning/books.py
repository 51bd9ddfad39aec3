"""Keeping books on plans: whether each touched anyone, and a correction that follows from that.

A planner seeks out the plans for which the probability is too low. So theta is added to the
log-odds, and for each plan

    theta = max(theta + GAIN × (touched − said), 0)

Summed over any plans, the contacts exceed the probabilities that were said by at most theta / GAIN.
Likely and unlikely contacts each have a part of theta, so that plans which were rightly feared, and
then dropped, cannot excuse those that were called safe.
"""

import math

import numpy as np

from conformal_ros.core.data.frame import is_angle
from conformal_ros.core.data.regions import FLAG_ROUND_BODY
from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.planning.lanes import Ego
from conformal_ros.planning.support import Box, box_of, box_reach, turn

GAIN = 0.05
_LIKELY = 0.1
_LEAST = 1e-5  # of a probability, since no theta could raise 0


class Correction:
    """Attributes: `theta`, and how many `plans` were judged, `touched`, and were `said` to."""

    def __init__(self) -> None:
        self._parts, self.said, self.plans, self.touched = [0.0, 0.0], 0.0, 0, 0

    @property
    def theta(self) -> float:
        return sum(self._parts)

    def raised(self, probability: Array) -> Array:
        """What to say, given the formula's probability."""
        probability, odds = np.maximum(probability, _LEAST), math.exp(self.theta)
        return probability * odds / (1 + probability * (odds - 1))

    def record(self, said: float, touched: bool) -> None:
        part = int(said > _LIKELY)
        self._parts[part] = max(self._parts[part] + GAIN * (touched - said), 0.0)
        self.plans, self.touched, self.said = (
            self.plans + 1,
            self.touched + touched,
            self.said + said,
        )


def touches(outcomes: Array, leads: Array, poses: Array, ego: Ego) -> Array:
    """Whether each candidate of `poses` touched an agent where that really went.

    `outcomes` are tubes of one frame, and `leads` the seconds after its stamp. Between two steps an
    agent moves linearly. It counts for as long as it was seen.
    """
    touched = np.zeros(len(poses), bool)
    _find_touches(outcomes, leads, poses, ego, touched)
    return touched


@kernel
def _find_touches(tubes: Array, leads: Array, poses: Array, ego: Ego, touched: Array) -> None:
    for time in range(len(leads) if len(tubes) else 0):
        place = max(leads[time], 0.0) / tubes[0, 1].t
        step = min(int(place - 1e-6), tubes.shape[1] - 2)
        for tube in tubes:
            a, b, u = tube[step], tube[step + 1], place - step
            if b.mode or math.isnan(b.true_x):
                continue
            x, y = a.true_x + u * (b.true_x - a.true_x), a.true_y + u * (b.true_y - a.true_y)
            far = (b.true_length + b.true_width + ego.length + ego.width) / 2 + ego.radius
            for c in range(len(poses)):
                dx, dy = poses[c, time, 0] - x, poses[c, time, 1] - y
                if dx * dx + dy * dy <= far * far:
                    ours = box_of(poses[c, time, 2], ego.length / 2, ego.width / 2)
                    theirs, radius = _true_body(a, b, u)
                    gap = max(_gap(dx, dy, ours, theirs), _gap(dx, dy, theirs, ours))
                    touched[c] |= gap <= radius + ego.radius


@inlined
def _true_body(a: Record, b: Record, u: float) -> tuple[Box, float]:
    """A box, rounded outwards by a radius. With no reported yaw, it has the predicted one."""
    if b.flags & FLAG_ROUND_BODY:
        return box_of(0.0, 0.0, 0.0), max(b.true_length, b.true_width) / 2
    before = a.true_yaw if is_angle(a.true_yaw) else a.body_yaw
    after = b.true_yaw if is_angle(b.true_yaw) else b.body_yaw
    return box_of(after - (1 - u) * turn(before, after), b.true_length / 2, b.true_width / 2), 0.0


@inlined
def _gap(dx: float, dy: float, box: Box, other: Box) -> float:
    """From a box to the other's bounding box on its axes. That is 0 if they overlap."""
    cos, sin, length, width = box
    along = abs(cos * dx + sin * dy) - length - box_reach(other, cos, sin)
    across = abs(cos * dy - sin * dx) - width - box_reach(other, -sin, cos)
    return math.hypot(max(along, 0.0), max(across, 0.0))
