"""The shapes of objects as outlines, so that boxes, cylinders and polygons are graded alike."""

from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array
from conformal_ros.messages.autoware import CYLINDER, Objects, footprint_of
from conformal_ros.messages.cdr import wire_of

_ROUNDING = 1e-3  # metres


class Outlines(NamedTuple):
    """Each is all that lies within its radius of the hull of its corners."""

    corners: Array  # (n, most corners) x + iy; a shorter list repeats its last corner
    radius: Array  # (n,)

    def take(self, rows: Array) -> "Outlines":
        return Outlines(self.corners[rows], self.radius[rows])

    def placed(self, places: Array, yaws: Array) -> "Outlines":
        return Outlines(places[:, None] + self.corners * np.exp(1j * yaws)[:, None], self.radius)

    def contain(self, others: "Outlines") -> Array:
        """Row by row. These must be convex and anticlockwise, as grown shapes are."""
        edges = (np.roll(self.corners, -1, axis=1) - self.corners)[..., None]
        inside = ((others.corners[:, None] - self.corners[..., None]) * edges.conj()).imag
        needed = (others.radius - _ROUNDING)[:, None, None] * abs(edges)
        return (inside >= needed).all(axis=(1, 2)) & edges.any(axis=(1, 2))  # type: ignore[no-any-return]


def outlines_of(
    ids: Array, lengths: Array, widths: Array, shapes: dict[bytes, Outlines]
) -> Outlines:
    """In the frame of each agent's pose. It is a box, unless `shapes` has the agent's id."""
    half = np.nan_to_num(np.column_stack([lengths, widths]), posinf=0, neginf=0)
    boxes = half / 2 @ np.array([[1, -1, -1, 1], [1j, 1j, -1j, -1j]])
    keys = enumerate(key.tobytes() for key in ids)
    others = {row: shapes[key] for row, key in keys if key in shapes}
    most = max([4, *(shape.corners.size for shape in others.values())])
    corners, radius = boxes.take(range(most), axis=1, mode="clip"), np.zeros(len(ids))
    for row, shape in others.items():
        corners[row], radius[row] = shape.corners.take(range(most), mode="clip"), shape.radius[0]
    return Outlines(corners, radius)


def other_shapes(objects: Objects) -> dict[bytes, Outlines]:
    """The cylinders and polygons of a message, by id."""
    shapes, wire = {}, wire_of(np.frombuffer(objects.raw, np.uint8))
    for agent, parts in zip(objects.frame.agents, objects.parts, strict=True):
        if parts["corners"]:
            x, y, _ = wire.f32[footprint_of(parts)].astype(float).reshape(-1, 1, 3).T
            shapes[agent["id"].tobytes()] = Outlines(x + 1j * y, np.zeros(1))
        elif wire.u8[parts["shape"]] == CYLINDER and np.isfinite(radius := agent["length"] / 2):
            shapes[agent["id"].tobytes()] = Outlines(np.zeros((1, 1), complex), np.array([radius]))
    return shapes
