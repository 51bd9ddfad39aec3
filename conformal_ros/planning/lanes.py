"""Regions and the ego's poses, laid out so that one instruction works on many poses.

All is in float32, relative to a pose nearby. A literal would widen it, so constants are named.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array, Record, inlined, vectorised
from conformal_ros.planning.support import body_of, box_reach, region_reach

BLOCK = 1024  # candidates at a time
f32: Callable[[float], float] = np.float32  # type: ignore[assignment]
ZERO, ONE, TINY = f32(0), f32(1), f32(1e-12)

# One block of candidates at one time. The gap and its direction are scratch.
LANES = np.dtype([(name, "f4", (BLOCK,)) for name in ("x", "y", "cos", "sin", "gap", "ux", "uy")])


class Ego(NamedTuple):
    """The ego's body around its position: a box, rounded outwards by `radius`. In metres."""

    length: float = 0.0
    width: float = 0.0
    radius: float = 0.0


class Poses(NamedTuple):
    places: Array  # (candidates, times, 3)
    cos: Array  # (candidates, times) of the yaw; empty for a round ego
    sin: Array


class Pair(NamedTuple):
    """One region with its agent's body, and the ego's body. Sizes are half axes."""

    x: float
    y: float
    cos: float
    sin: float
    length: float
    width: float
    shape: int
    body_cos: float
    body_sin: float
    body_length: float
    body_width: float
    ego_length: float
    ego_width: float
    rounding: float  # of both bodies


def poses_of(poses: Array, ego: Ego) -> Poses:
    yaws = poses[: len(poses) if ego.length or ego.width else 0, :, 2].astype(np.float32)
    return Poses(poses, np.cos(yaws), np.sin(yaws))


@inlined
def load(lanes: Record, poses: Poses, first: int, time: int) -> tuple[int, complex]:
    """Fill the lanes from candidate `first` on. Returns how many are in use, and their origin."""
    places = poses.places[first : first + BLOCK, time]
    for c in range(len(places)):
        lanes.x[c], lanes.y[c] = places[c, 0] - places[0, 0], places[c, 1] - places[0, 1]
        lanes.cos[c], lanes.sin[c] = ONE, ZERO
    cos, sin = poses.cos[first : first + BLOCK, time], poses.sin[first : first + BLOCK, time]
    for c in range(len(cos)):
        lanes.cos[c], lanes.sin[c] = cos[c], sin[c]
    return len(places), complex(places[0, 0], places[0, 1])


@vectorised
def radius_of(lanes: Record, count: int) -> float:
    """How far the poses are from their origin, at most."""
    farthest = np.int32(0)  # the bits of positive floats sort as they do, and compare in vectors
    for c in range(count):
        square = np.float32(lanes.x[c] * lanes.x[c] + lanes.y[c] * lanes.y[c])
        farthest = max(farthest, square.view(np.int32))
    return math.sqrt(np.int32(farthest).view(np.float32))


@inlined
def rough_gap(row: Record, origin: complex, ego: Ego) -> tuple[float, float]:
    """The distance from the origin to a region's centre, and how much of it the bodies can take."""
    dx, dy = row.x - origin.real, row.y - origin.imag
    bodies = (row.body_length + row.body_width + ego.length + ego.width) / 2 + ego.radius
    return math.sqrt(dx * dx + dy * dy), bodies


@inlined
def pair_of(row: Record, origin: complex, ego: Ego, any_heading: bool) -> Pair:
    body, rounding = body_of(row, row.body_yaw, any_heading)
    return Pair(
        f32(row.x - origin.real),
        f32(row.y - origin.imag),
        math.cos(row.yaw),
        math.sin(row.yaw),
        row.half_length,
        row.half_width,
        row.shape,
        f32(body[0]),
        f32(body[1]),
        f32(body[2]),
        f32(body[3]),
        f32(ego.length / 2),
        f32(ego.width / 2),
        f32(rounding + ego.radius),
    )


@inlined
def bodies_extent(pair: Pair, cos: float, sin: float, ux: float, uy: float) -> float:
    """How far both boxes together reach along u. `cos` and `sin` are of the ego's yaw."""
    theirs = pair.body_cos, pair.body_sin, pair.body_length, pair.body_width
    ours = cos, sin, pair.ego_length, pair.ego_width
    return box_reach(theirs, ux, uy) + box_reach(ours, ux, uy)


@inlined
def region_extent(pair: Pair, ux: float, uy: float) -> float:
    """How far the region reaches along u, times the length of u."""
    return region_reach((pair.cos, pair.sin, pair.length, pair.width), pair.shape, ux, uy)
