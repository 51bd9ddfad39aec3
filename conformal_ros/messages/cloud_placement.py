"""Moves the columns of a prediction table into the fixed frame."""

import math
from collections.abc import Mapping

import numpy as np

from conformal_ros.core.data.arrays import COVARIANCE_COLUMNS, QUANTILE_COLUMNS
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.geometry import AXES, quaternion_of, rotated

_PLANAR = ("yaw", "vx", "cov_xx", "x_lo")


def placed_columns(columns: Mapping[str, Array], frame: Array) -> dict[str, Array]:
    """The columns that change, given the pose of their frame. Only positions can have a `z`."""
    turn = quaternion_of(frame, 3)
    (xx, yx, _), (xy, yy, _), (xz, yz, up) = (rotated(turn, axis) for axis in AXES)
    if abs(up) < math.cos(math.pi / 4) and ("z" not in columns or columns.keys() & _PLANAR):
        raise InputError(
            "the table's frame is not level, so it needs a column z, and can have none of "
            + ", ".join(_PLANAR),
            "frame",
        )
    given = {name: column.astype(float) for name, column in columns.items() if name != "id"}
    z = given.get("z", 0.0)

    def turned(x: Array, y: Array) -> tuple[Array, Array]:
        return xx * x + xy * y, yx * x + yy * y

    def moved(x: Array, y: Array) -> tuple[Array, Array]:
        x, y = turned(x, y)
        return frame[0] + x + xz * z, frame[1] + y + yz * z

    placed = dict(zip("xy", moved(given["x"], given["y"]), strict=True))
    if given.keys() >= {"vx", "vy"}:
        placed["vx"], placed["vy"] = turned(given["vx"], given["vy"])
    if "yaw" in given:
        cos, sin = turned(np.cos(given["yaw"]), np.sin(given["yaw"]))
        placed["yaw"] = np.arctan2(sin, cos)
    if given.keys() >= set(COVARIANCE_COLUMNS):  # R · covariance · Rᵀ
        a, b, c = (given[name] for name in COVARIANCE_COLUMNS)
        (ax, ay), (bx, by) = turned(a, b), turned(b, c)
        placed["cov_xx"], placed["cov_xy"] = turned(ax, bx)
        placed["cov_yy"] = turned(ay, by)[1]
    if given.keys() >= set(QUANTILE_COLUMNS):  # the box around the turned one
        x_lo, x_hi, y_lo, y_hi = (given[name] for name in QUANTILE_COLUMNS)
        x, y = moved((x_lo + x_hi) / 2, (y_lo + y_hi) / 2)
        dx, dy = (x_hi - x_lo) / 2, (y_hi - y_lo) / 2
        dx, dy = abs(xx) * dx + abs(xy) * dy, abs(yx) * dx + abs(yy) * dy
        placed |= zip(QUANTILE_COLUMNS, (x - dx, x + dx, y - dy, y + dy), strict=True)
    return placed
