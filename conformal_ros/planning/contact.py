"""The probability that the ego touches an agent, and the cost that follows from it.

On each axis, an agent's error is Student's t with four degrees of freedom, at the table's `spread`.
The error's mass inside the sum of both bodies is the probability at one time. A mode counts by its
worst time, the modes add up by their probability, and agents are taken as independent.
"""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.geometry import is_longer
from conformal_ros.core.data.records import FALLBACK
from conformal_ros.core.data.regions import FLAG_SETTING_OFF
from conformal_ros.jit import Array, Record, inlined, kernel, vectorised
from conformal_ros.planning.lanes import BLOCK, LANES, ZERO, Ego, Poses, f32, load, radius_of
from conformal_ros.planning.support import body_of, box_reach, turn

RISK_SCALE = 2.0  # the cost of a certain contact, now
_DISCOUNT = 0.75 ** (1 / 0.4)  # for each second ahead, since there is time to plan again
_LEAST_SPREAD = 0.02  # metres
_LEAST_WEIGHT = 0.003  # coverage counts on every published mode, however unlikely
# Nothing is known of where an agent is in a fallback region, so the body is taken to fill this
# share of it. That gives over 80% at the centre, and 8% at the edge.
_UNKNOWN = 0.6
_NEGLIGIBLE, _FAR = 2e-4, 11.0  # a probability that counts as none; the spreads at which it is
_SQUARE = math.sqrt(math.pi) / 2  # half the side of a square with the unit disc's area
_QUARTER, _THREE, _FOUR = f32(0.25), f32(3), f32(4)

# What is known of a candidate so far.
CONTACT = np.dtype(
    [
        ("clear", "f8"),  # the probability that it touches nobody
        ("sum", "f8"),  # of the probabilities for each agent
        ("most", "f8"),  # the largest of those,
        ("agent", "u1", (16,)),  # that agent's id,
        ("time", "i8"),  # and the index of its worst time
    ]
)
_WORST = np.dtype([("mass", "f4", (BLOCK,)), ("time", "f4", (BLOCK,))])  # for one mode
# A circle beyond which a mode is negligible throughout one step; and whether it has ever been near.
_STRETCH = np.dtype([("x", "f8"), ("y", "f8"), ("radius", "f8"), ("is_near", "i8")])


class Table(NamedTuple):
    tubes: Array  # (tubes, steps + 1) ROW
    leads: Array  # seconds after its stamp, for each of the ego's poses


def contacts(tables: list[Table], poses: Poses, weights: Array, ego: Ego) -> Array:
    """A CONTACT for each candidate, with the probability at each time multiplied by its weight."""
    found = np.zeros(len(poses.places), CONTACT)
    found["clear"], found["time"] = 1, -1
    for tubes, leads in tables:
        scratch = np.empty(1, LANES), np.empty(len(tubes), _WORST), np.empty(len(tubes), _STRETCH)
        _add_table(tubes, leads, weights, poses, ego, *scratch, found)
    return found


def risks(tables: list[Table], poses: Poses, ahead: Array, ego: Ego) -> Array:
    """The discounted form. `ahead` has the seconds from now of each of the poses."""
    sums: Array = contacts(tables, poses, _DISCOUNT ** ahead.clip(min=0), ego)["sum"]
    return RISK_SCALE * sums


@kernel
def _add_table(
    tubes: Array,
    leads: Array,
    weights: Array,
    poses: Poses,
    ego: Ego,
    scratch: Array,
    worst: Array,
    stretches: Array,
    found: Array,
) -> None:
    lanes, bulk = scratch[0], math.hypot(ego.length, ego.width) / 2 + ego.radius
    for first in range(0, len(found) if len(tubes) else 0, BLOCK):
        for stretch in stretches:
            stretch.is_near = False
        current = -1
        for time in range(len(leads)):
            count, origin = load(lanes, poses, first, time)
            reach, place = bulk + radius_of(lanes, count), max(leads[time], 0.0) / tubes[0, 1].t
            step = min(int(place - 1e-6), tubes.shape[1] - 2)
            for i in range(len(tubes) if step != current else 0):
                _enclose(tubes[i, step], tubes[i, step + 1], stretches[i])
            current = step
            for i, stretch in enumerate(stretches):
                if is_longer(complex(stretch.x, stretch.y) - origin, reach + stretch.radius):
                    continue
                a, b, u = tubes[i, step], tubes[i, step + 1], min(place - step, 1.0)
                x, y = a.x + u * (b.x - a.x) - origin.real, a.y + u * (b.y - a.y) - origin.imag
                long = _between(a.spread * a.half_length, b.spread * b.half_length, u)
                wide = _between(a.spread * a.half_width, b.spread * b.half_width, u)
                unknown = _UNKNOWN * _between(a.half_length, b.half_length, u) * _is_unknown(b)
                far = reach + (b.body_length + b.body_width) / 2 + unknown + _FAR * max(long, wide)
                if is_longer(complex(x, y), far):
                    continue
                if not stretch.is_near:
                    stretch.is_near, worst[i].mass[:count] = True, _NEGLIGIBLE
                yaw = b.body_yaw - (1 - u) * turn(a.body_yaw, b.body_yaw)
                agent = _agent_of(b, yaw, x, y, long, wide, unknown + _SQUARE * ego.radius)
                _raise_worst(worst[i], lanes, count, agent, ego, f32(weights[time]), f32(time))
        start = 0
        for end in range(1, len(tubes) + 1):
            if end == len(tubes) or tubes[end, 0].mode == 0:
                modes = slice(start, end)
                _add_agent(tubes[modes, 0], worst[modes], stretches[modes], found[first:][:BLOCK])
                start = end


@inlined
def _enclose(a: Record, b: Record, stretch: Record) -> None:
    size = max(a.half_length, a.half_width, b.half_length, b.half_width)
    far = (_FAR * max(a.spread, b.spread) + _UNKNOWN * _is_unknown(b)) * size
    travel, body = abs(b.x - a.x) + abs(b.y - a.y), b.body_length + b.body_width
    stretch.x, stretch.y = (a.x + b.x) / 2, (a.y + b.y) / 2
    stretch.radius = (travel + body) / 2 + far + (_FAR + 1) * _LEAST_SPREAD


@inlined
def _between(a: float, b: float, u: float) -> float:
    return _LEAST_SPREAD + a + u * (b - a)


@inlined
def _is_unknown(row: Record) -> bool:
    return row.status == FALLBACK and not row.flags & FLAG_SETTING_OFF


_Box = tuple[float, float, float, float]
_Agent = tuple[float, float, _Box, _Box, float]  # x, y, its spreads, its body, and a margin on that


@inlined
def _agent_of(
    row: Record, yaw: float, x: float, y: float, long: float, wide: float, margin: float
) -> _Agent:
    (cos, sin, length, width), radius = body_of(row, yaw)
    spreads = math.cos(row.yaw), math.sin(row.yaw), f32(long), f32(wide)
    cos, sin = (spreads[0], spreads[1]) if radius else (cos, sin)
    body = f32(cos), f32(sin), f32(length), f32(width)
    return f32(x), f32(y), spreads, body, f32(margin + _SQUARE * radius)


@vectorised
def _raise_worst(
    worst: Record, lanes: Record, count: int, agent: _Agent, ego: Ego, weight: float, time: float
) -> None:
    """The sum of two boxes lies within its bounding box on either one's axes."""
    length, width, (x, y, _, body, _) = f32(ego.length / 2), f32(ego.width / 2), agent
    on_ours, masses, rises = length + width > ZERO, lanes.gap, 1
    if body[2] + body[3] > ZERO or not on_ours:
        rises = 0
        for c in range(count):
            ours = lanes.cos[c], lanes.sin[c], length, width
            masses[c] = weight * _mass_on(body, lanes.x[c] - x, lanes.y[c] - y, agent, ours)
            rises += masses[c] > worst.mass[c]
    else:
        masses[:count] = weight
    for c in range(count if on_ours and rises else 0):
        ours = lanes.cos[c], lanes.sin[c], length, width
        mass = weight * _mass_on(ours, lanes.x[c] - x, lanes.y[c] - y, agent, ours)
        masses[c] = min(masses[c], mass)
    for c in range(count if rises else 0):
        worst.time[c] = time if masses[c] > worst.mass[c] else worst.time[c]
        worst.mass[c] = max(worst.mass[c], masses[c])


@inlined
def _mass_on(axes: _Box, dx: float, dy: float, agent: _Agent, ours: _Box) -> float:
    cos, sin, _, _ = axes
    return _mass(dx, dy, cos, sin, agent, ours) * _mass(dx, dy, -sin, cos, agent, ours)


@inlined
def _mass(dx: float, dy: float, ux: float, uy: float, agent: _Agent, ours: _Box) -> float:
    """The probability that the bodies overlap along the unit direction u."""
    _, _, (cos, sin, long, wide), body, margin = agent
    along, across = long * (cos * ux + sin * uy), wide * (cos * uy - sin * ux)
    apart, both = dx * ux + dy * uy, box_reach(body, ux, uy) + box_reach(ours, ux, uy) + margin
    variance = along * along + across * across
    return _student(both - apart, variance) + _student(both + apart, variance)


@inlined
def _student(x: float, squared_spread: float) -> float:
    """The mass between 0 and x."""
    u = x / math.sqrt(_FOUR * squared_spread + x * x)
    return _QUARTER * u * (_THREE - u * u)


@inlined
def _add_agent(modes: Array, worst: Array, stretches: Array, found: Array) -> None:
    """The modes that were published stand for any that were not."""
    published, near = 0.0, 0
    for i, mode in enumerate(modes):
        near += stretches[i].is_near
        published += 0.0 if mode.flags & FLAG_SETTING_OFF else mode.probability
    for c, candidate in enumerate(found[: len(found) if near else 0]):
        total = most = time = 0.0
        for i in range(len(modes)):
            if stretches[i].is_near and worst[i].mass[c] > f32(_NEGLIGIBLE):
                weight = max(modes[i].probability / (published or 1.0), _LEAST_WEIGHT)
                part = weight * worst[i].mass[c]
                total += part
                most, time = (part, worst[i].time[c]) if part > most else (most, time)
        total = min(total, 1.0)
        candidate.clear *= 1 - total
        candidate.sum += total
        if total > candidate.most:
            candidate.most, candidate.time = total, int(time)
            for byte in range(16):
                candidate.agent[byte] = modes[0].id[byte]
