"""Support functions: how far a convex shape reaches from its centre in a unit direction.

The reach of a region plus a body is the sum of theirs, and any direction in which a point lies
beyond it proves a clearance at least that large. So sampling directions errs on the safe side.
"""

import math
from typing import Any

import numpy as np

from conformal_ros.core.data.regions import FLAG_ROUND_BODY, SHAPE_BOX
from conformal_ros.jit import Record, inlined

Box = tuple[float, float, float, float]  # cos and sin of its yaw, half length, half width


@inlined
def box_of(yaw: float, half_length: float, half_width: float) -> Box:
    """In float64, whatever it is given."""
    return math.cos(yaw + 0.0), math.sin(yaw + 0.0), half_length + 0.0, half_width + 0.0


@inlined
def region_axes(row: Record) -> Box:
    return box_of(row.yaw, row.half_length, row.half_width)


@inlined
def body_of(row: Record, yaw: float, any_heading: bool = False) -> tuple[Box, float]:
    """An agent's body: a box, rounded outwards by a radius. A round one is all radius."""
    body = box_of(yaw, row.body_length / 2, row.body_width / 2)
    if row.flags & FLAG_ROUND_BODY:
        return (1.0, 0.0, 0.0, 0.0), body[2]
    return ((1.0, 0.0, 0.0, 0.0), math.hypot(body[2], body[3])) if any_heading else (body, 0.0)


@inlined
def box_reach(box: Box, ux: float, uy: float) -> float:
    cos, sin, half_length, half_width = box
    return half_length * abs(cos * ux + sin * uy) + half_width * abs(cos * uy - sin * ux)


@inlined
def region_reach(axes: Box, shape: int, ux: float, uy: float) -> float:
    if shape == SHAPE_BOX:
        return box_reach(axes, ux, uy)
    cos, sin, half_length, half_width = axes
    along, across = half_length * (cos * ux + sin * uy), half_width * (cos * uy - sin * ux)
    return math.sqrt(along * along + across * across)


@inlined
def turn(before: Any, after: Any) -> Any:
    """The smallest rotation between two headings of a box, for which half a turn is none.

    It is NaN if a heading is unknown. `%` would warn of that in numpy 1.21.
    """
    return after - before - math.pi * np.rint((after - before) / math.pi)
