"""Checks on the arrays that every surrogate takes."""

import numpy as np
from numpy.typing import ArrayLike

from conformal_ros.jit import Array


def inputs(x: ArrayLike) -> Array:
    """As (points, features). A flat array is one feature."""
    points = np.asarray(x, float)
    if points.ndim not in (1, 2) or not np.isfinite(points).all():
        raise ValueError("x must be finite, and shaped (points,) or (points, features)")
    return points if points.ndim == 2 else points[:, None]


def targets(y: ArrayLike, points: int) -> Array:
    values = np.asarray(y, float)
    if values.shape != (points,) or points < 2 or not np.isfinite(values).all():
        raise ValueError(
            f"y must be one finite value for each of at least two points; x has {points} "
            f"points and y has shape {values.shape}"
        )
    return values


def samples(x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    points = inputs(x)
    return points, targets(y, len(points))
