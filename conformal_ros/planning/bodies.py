"""An Autoware object's shape as sides that can each move out. All is in the frame of its pose.

Points and directions are complex numbers.
"""

import math

import numpy as np

from conformal_ros.jit import Array, Record, inlined, outlined

SIDE = np.dtype(
    [
        ("normal", "c16"),  # outwards, of length 1
        ("length", "f8"),  # of the polygon's edge that it comes from
        ("distance", "f8"),  # from the pose, along the normal
    ]
)
MOST_SIDES = 64  # a multiple of 4
_SAME_CORNER = 1e-3  # metres; a shorter edge has no direction once it is rounded to float32


@outlined
def find_sides(footprint: Array, sides: Array) -> int:
    """Write the sides anticlockwise, at a distance of 0, and return how many there are.

    They are the polygon's edges, and a box's four, which keep a sharp corner from growing a spike.
    Of those that face the same of `len(sides)` sectors, the longest is kept.
    """
    corners, area, count = len(footprint) // 3, 0.0, 0
    for sector in range(len(sides)):
        sides[sector].length = -1.0
    normal = 1 + 0j
    for sector in range(0, len(sides), len(sides) // 4):
        sides[sector].normal, sides[sector].length, normal = normal, 0.0, normal * 1j
    for k in range(corners):
        area += (_point(footprint, k).conjugate() * _point(footprint, (k + 1) % corners)).imag
    for k in range(corners):
        edge = _point(footprint, (k + 1) % corners) - _point(footprint, k)
        normal = edge * (-1j if area > 0 else 1j)
        turns = math.atan2(normal.imag, normal.real) / (2 * math.pi)
        side = sides[round(turns * len(sides)) % len(sides)]
        if abs(edge) > max(side.length, _SAME_CORNER):
            side.normal, side.length = normal / abs(edge), abs(edge)
    for side in sides:
        if side.length >= 0:
            sides[count].normal, sides[count].distance = side.normal, 0.0
            count += 1
    return count


@inlined
def body_reach(footprint: Array, row: Record, direction: complex) -> float:
    """How far the polygon reaches from its pose, or without one, the box of a table's `row`."""
    if not len(footprint):
        along, across = row.body_length * abs(direction.real), row.body_width * abs(direction.imag)
        return (along + across) / 2  # type: ignore[no-any-return]
    reach = -math.inf
    for k in range(len(footprint) // 3):
        reach = max(reach, (_point(footprint, k) * direction.conjugate()).real)
    return reach


@outlined
def write_corners(sides: Array, corners: Array) -> int:
    """Where each side meets the next. Returns how many distinct corners that gives."""
    count = 0
    for k in range(len(sides)):
        a, b = sides[k - 1], sides[k]
        sine = (a.normal.conjugate() * b.normal).imag
        corner = (b.distance * a.normal - a.distance * b.normal) * (1j / sine)
        apart = min(abs(corner - corners[max(count - 1, 0)]), abs(corner - corners[0]))
        if not count or apart > _SAME_CORNER:
            corners[count] = corner
            count += 1
    return count


@inlined
def _point(footprint: Array, k: int) -> complex:
    return complex(np.float64(footprint[3 * k]), np.float64(footprint[3 * k + 1]))
