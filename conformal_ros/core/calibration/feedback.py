"""What an outcome teaches, which depends on what alpha bounds."""

import math

import numpy as np

from conformal_ros.core.data.method import APS, AVERAGE, TRACKING, TUBE, channel_of
from conformal_ros.core.data.records import region_of
from conformal_ros.core.tracking.pending import UNSEEN, Queue
from conformal_ros.jit import Array, Record, inlined, kernel, outlined

MAX_PER_OUTCOME = 3

# For one threshold of one group: a loss for its controller, a score for its window, or both.
LESSON = np.dtype(
    [
        ("id", "u8", (2,)),  # of the agent
        ("score", "f8"),  # or NaN
        ("miss", "f8"),
        ("weight", "f8"),
        ("lean", "f4"),
        ("group", "i4"),
        ("channel", "i2"),
        ("step", "i2"),
    ],
    align=True,
)


@kernel
def draw_lessons(queue: Queue, outcomes: Array, method: Record, lessons: Array) -> int:
    """Fill `lessons`, and return how many there are.

    An empty set always misses. The smallest region is published in its place, and if its hits
    counted, they would wind ACI up without end.
    """
    n = 0
    for outcome in outcomes:
        p = queue.predictions[outcome.prediction]
        complete = outcome.last and outcome.step != UNSEEN
        if method.coverage == TUBE:
            if outcome.first_miss:  # it counts at once: waiting for the horizon would only delay it
                _write(lessons[n], p, 0, math.nan, 1.0, 1.0)
                n += 1
            if outcome.last and p.seen:
                # An incomplete score is only a lower bound. But with no path it is all but the
                # agent's speed, and to leave it out would drop the fast agents, which go soonest.
                scored = complete or (p.pathless and method.adaptation == TRACKING)
                score = p.score if scored else math.nan
                weight = 0.0 if p.missed else p.seen / method.steps
                empty = region_of(queue.regions, p, 0, 0).empty > 0
                _write(lessons[n], p, 0, score, weight * empty, weight)
                lessons[n].step, lessons[n].lean = p.worst_step, p.worst_lean
                n += 1
        elif outcome.step != UNSEEN:
            weight = 1 / method.steps if method.coverage == AVERAGE else 1.0
            for axis in range(method.axes):
                score = outcome.score if method.axes == 1 else outcome.axis_score[axis]
                missed = outcome.missed if method.axes == 1 else outcome.axis_missed[axis] > 0
                missed |= (region_of(queue.regions, p, outcome.step, 0).empty & 1 << axis) > 0
                channel = channel_of(method, outcome.step, axis)
                _write(lessons[n], p, channel, score, weight * missed, weight)
                lessons[n].step, lessons[n].lean = outcome.step, outcome.lean
                n += 1
        if method.modes == APS and complete:
            mass = _mass_to_true_mode(p, queue.regions, method)
            _write(lessons[n], p, method.channels, mass, 0.0, 0.0)
            n += 1
    return n


@inlined
def _write(
    lesson: Record, p: Record, channel: int, score: float, miss: float, weight: float
) -> None:
    lesson.id[0], lesson.id[1] = p.first_id[0], p.first_id[1]
    lesson.group, lesson.channel = p.group, channel
    lesson.score, lesson.miss, lesson.weight = score, miss, weight


@outlined
def _mass_to_true_mode(p: Record, regions: Array, method: Record) -> float:
    """The probability of all modes down to the one that stayed nearest to the agent."""
    mass, best_mass, best_distance = 0.0, 0.0, math.inf
    for mode in range(p.modes):
        mass += region_of(regions, p, 0, mode).probability
        distance = 0.0
        for step in range(method.steps):
            region = region_of(regions, p, step, mode)
            distance += math.sqrt(region.error_x**2 + region.error_y**2)
        if distance < best_distance:
            best_mass, best_distance = mass, distance
    return best_mass
