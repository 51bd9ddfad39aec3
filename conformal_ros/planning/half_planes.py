"""The regions as linear constraints around a reference path, for a gradient solver."""

from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array
from conformal_ros.planning.clearance import separations
from conformal_ros.planning.lanes import Ego


class HalfPlanes(NamedTuple):
    """normal · position ≥ offset, nearest first. Spare ones are 0 · position ≥ −1."""

    normals: Array  # (times, count, 2) unit vectors, away from the regions
    offsets: Array  # (times, count)
    trust: Array  # (times,) metres from the reference within which the other regions are clear too


def half_planes(regions: Array, path: Array, ego: Ego, count: int, any_heading: bool) -> HalfPlanes:
    """Each touches one region, grown by both bodies, where it is nearest to the path."""
    spare = np.tile([np.inf, 0.0, 0.0], (len(path), count + 1, 1))
    found = np.concatenate([separations(regions, path, ego, any_heading), spare], axis=1)
    found = np.take_along_axis(found, found[..., :1].argsort(axis=1, kind="stable"), axis=1)
    gaps, normals = found[:, :count, 0], found[:, :count, 1:]
    offsets = np.where(gaps < np.inf, (normals * path[:, None, :2]).sum(axis=2) - gaps, -1.0)
    return HalfPlanes(normals, offsets, found[:, count, 0])
