"""The rectangle that stands for an Autoware object's shape, and how far another overhangs it."""

import math

import numpy as np

from conformal_ros.jit import Array, Record, inlined, kernel
from conformal_ros.messages.autoware import POLYGON
from conformal_ros.messages.cdr import aligned, wire_of
from conformal_ros.planning.support import box_of, box_reach

# A rectangle on a pose. Places are complex numbers.
BODY = np.dtype(
    [
        ("place", "c16"),
        ("yaw", "f8"),
        ("centre", "c16"),  # of the rectangle, in the pose's frame
        ("slant", "f8"),  # of its length, likewise
        ("half", "f8", (2,)),  # half its length and width
        ("fitted", "?"),  # to a polygon; otherwise `centre` and `slant` are zero
    ],
    align=True,
)
_WASTE = 3.0  # a polygon is fitted if the box on its pose has over this many times the area
_MOST_EDGES = 64  # that are tried as the direction of the fit


def overhang(bodies: Array, others: Array) -> Array:
    """Metres by which `others` stick out past the ends and the sides of `bodies`, (n, 2)."""
    metres = np.empty((len(bodies), 2))
    _overhang(np.ascontiguousarray(bodies), np.ascontiguousarray(others), metres)
    return metres


@kernel
def _overhang(bodies: Array, others: Array, metres: Array) -> None:
    for i in range(len(bodies)):
        body, other = bodies[i], others[i]
        axis = body.yaw + body.slant
        apart = (_middle(other) - _middle(body)) * _unit(-axis)
        box = box_of(other.yaw + other.slant - axis, other.half[0], other.half[1])
        metres[i, 0] = abs(apart.real) + box_reach(box, 1.0, 0.0) - body.half[0]
        metres[i, 1] = abs(apart.imag) + box_reach(box, 0.0, 1.0) - body.half[1]


def corners(bodies: Array) -> Array:
    """In the pose's frame and anticlockwise, (n, 4)."""
    local = bodies["half"] @ np.array([[1, -1, -1, 1], [1j, 1j, -1j, -1j]])
    return bodies["centre"][:, None] + local * np.exp(1j * bodies["slant"])[:, None]  # type: ignore[no-any-return]


@inlined
def _middle(body: Record) -> complex:
    return body.place + body.centre * _unit(body.yaw)  # type: ignore[no-any-return]


@inlined
def _unit(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


@kernel
def fit_polygons(raw: Array, shapes: Array, bodies: Array) -> None:
    """Give the smallest rectangle around it to each polygon that a box on its pose fits badly.

    `shapes` are offsets into the message. The smallest rectangle lies along an edge of the hull.
    """
    wire = wire_of(raw)
    for i in range(len(bodies)):
        body, at = bodies[i], aligned(shapes[i] + 1, 4) >> 2
        if wire.u8[shapes[i]] != POLYGON or math.isnan(body.yaw):
            continue
        count = wire.u32[at] + 0
        points, best = wire.f32[at + 1 : at + 1 + 3 * count], body.half[0] * body.half[1] / _WASTE
        for k in range(0, count, 1 + count // _MOST_EDGES):
            edge = _point(points, (k + 1) % count) - _point(points, k)
            slant = math.atan2(edge.imag, edge.real)
            centre, along, across = _bounds(points, _unit(slant))
            if along * across < best and math.isfinite(along + across):
                if across > along:
                    along, across, slant = across, along, slant + math.pi / 2
                best, body.centre, body.slant, body.fitted = along * across, centre, slant, True
                body.half[0], body.half[1] = along, across


@inlined
def _point(points: Array, k: int) -> complex:
    return complex(np.float64(points[3 * k]), np.float64(points[3 * k + 1]))


@inlined
def _bounds(points: Array, axis: complex) -> tuple[complex, float, float]:
    """The centre and the half sizes of the rectangle along `axis`; NaN if a point is not finite."""
    left = low = math.inf
    right = high = -math.inf
    for k in range(len(points) // 3):
        local = _point(points, k) * axis.conjugate()
        if not math.isfinite(local.real + local.imag):
            return 0j, math.nan, math.nan
        left, right = min(left, local.real), max(right, local.real)
        low, high = min(low, local.imag), max(high, local.imag)
    return complex(left + right, low + high) * axis * 0.5, (right - left) / 2, (high - low) / 2
