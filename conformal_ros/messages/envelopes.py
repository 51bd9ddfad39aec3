"""Convex polygons around stretches of tubes. Places and directions are complex numbers.

A polygon's sides are tangents: each lies as far out as any region reaches in its direction. So it
holds every region of the stretch, also between steps, and every side touches one.
"""

import numpy as np

from conformal_ros.core.data.regions import SHAPE_BOX
from conformal_ros.jit import Array

_QUARTERS = np.array([1, 1j, -1, -1j])[:, None]


def envelopes(stretches: Array, sides: int) -> Array:
    """The corners, (n, sides), for rows of (n, times). `sides` is a multiple of 4.

    The first time only says where the stretch starts.
    """
    rows = stretches.T
    places = np.array(rows["x"] + 1j * rows["y"], order="C")
    centres, regions = places - places[0], rows[1:]
    turns = np.exp(1j * np.array(regions["yaw"], float, order="C"))
    lengths, widths = regions["half_length"] * turns, regions["half_width"] * 1j * turns
    boxes = (regions["shape"] == SHAPE_BOX)[:, None]

    def reach(normals: Array) -> Array:
        """The greatest dot product of each of (directions, n) with a point of its stretch."""
        turned = normals.conj()
        middle, u, v = ((vectors[:, None] * turned).real for vectors in (centres, lengths, widths))
        own = np.sqrt(u * u + v * v)
        if boxes.any():
            own = np.where(boxes, abs(u) + abs(v), own)
        # Within a step the centre moves linearly, and the later axes apply.
        return (np.maximum(middle[:-1], middle[1:]) + own).max(axis=0)  # type: ignore[no-any-return]

    # Directions are spread evenly as if the stretch were as wide as it is long.
    way = centres[-1]
    axis = np.where(abs(way) > abs(lengths[-1]), np.exp(1j * np.angle(way)), turns[-1])
    ahead, left, behind, right = reach(_QUARTERS * axis)
    angles = np.arange(sides)[:, None] * (2 * np.pi / sides)
    normals = axis * (np.cos(angles) / (ahead + behind) + 1j * np.sin(angles) / (left + right))
    offsets = reach(normals)

    following, next_offsets = np.roll(normals, -1, axis=0), np.roll(offsets, -1, axis=0)
    crossings = 1j * (next_offsets * normals - offsets * following)
    return (places[0] + crossings / (normals.conj() * following).imag).T  # type: ignore[no-any-return]
