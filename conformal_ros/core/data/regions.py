"""The engine's output: a table with one row per agent, mode and time."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from conformal_ros.core.data.frame import is_angle
from conformal_ros.core.data.geometry import direction
from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import FALLBACK, SETTING_OFF, Batch, region_of
from conformal_ros.jit import Array, Record, inlined

SHAPE_ELLIPSE, SHAPE_BOX = 0, 1
FLAG_NO_PATH, FLAG_CAPPED, FLAG_SETTING_OFF, FLAG_CARRIED, FLAG_ROUND_BODY = 1, 2, 4, 8, 16
STATUS_NAMES = ("calibrated", "borrowed", "fallback")
# The spread of an agent's error, as a share of the half axes: of a region that is missed at this
# alpha, of the box for setting off, and of the fallback bound.
USUAL_ALPHA, USUAL_SPREAD, SETTING_OFF_SPREAD, FALLBACK_SPREAD = 0.1, 0.27, 0.5, 0.25


def row_type(*more: tuple[Any, ...]) -> "list[np.dtype[np.void]]":
    """A row with further fields, and the same bytes as kernels write them."""
    singles = ("t", "yaw", "half_length", "half_width", "alpha", "probability")
    body = ("body_length", "body_width", "body_yaw")
    small = ("mode", "shape", "status", "flags", "label")
    fields = [("x", "<f8"), ("y", "<f8"), *((name, "<f4") for name in singles + body)]
    fields += [(name, "u1") for name in small]
    more = (("spread", "<f4"), *more)
    public = [("id", "u1", (16,)), *fields, *more]
    written = [("id", "<u8", (2,)), *fields, ("padding", "u1", (3,)), *more]
    return [np.dtype(each, align=True) for each in (public, written)]


ROW, KERNEL_ROW = row_type()


@dataclass(frozen=True)
class Regions:
    """The answer to one prediction message. docs/messages.md describes the columns.

    Attributes:
        stamp: In nanoseconds.
        frame_id: The fixed frame that they are in.
        rows: By agent, then mode, then time.
    """

    stamp: int
    frame_id: str
    rows: Array  # ROW

    @property
    def tubes(self) -> Array:
        """The rows as (all modes of all agents, times)."""
        tubes = np.count_nonzero(self.rows["t"] == 0)
        return self.rows.reshape(tubes, -1) if tubes else self.rows.reshape(0, 1)


@dataclass(frozen=True)
class Answer(Regions):
    """Regions, and what the engine made of the frame that they are for.

    An "untrusted" frame has a late or repeated stamp. It is bounded, but not learned from. For a
    "repeated" one, from a tracker that has hung, these are the last good regions.
    """

    state: Literal["answered", "untrusted", "repeated"]
    predictions: Array  # PREDICTION, for each of the frame's agents


@inlined
def tubes_of(prediction: Record) -> int:
    """How many modes are published."""
    return prediction.kept - prediction.first_mode  # type: ignore[no-any-return]


@inlined
def write_rows(batch: Batch, prediction: Record, method: Record, table: Array) -> int:
    """Write one agent's published modes to `table`, of KERNEL_ROW. Returns the number of rows."""
    times = method.steps + 1
    for number in range(tubes_of(prediction)):
        mode = number if number < prediction.kept else SETTING_OFF
        first, tube = region_of(batch, prediction, 0, mode), table[number * times :]
        now = tube[0]
        _describe(now, prediction, method)
        now.mode, now.probability, now.status = number, first.probability, first.status
        now.shape = SHAPE_BOX if first.box else SHAPE_ELLIPSE
        now.flags |= FLAG_SETTING_OFF * (mode == SETTING_OFF)
        now.body_yaw = prediction.yaw if is_angle(prediction.yaw) else first.body_yaw
        now.yaw = direction(first.sin, first.cos)
        for step in range(method.steps):
            tube[step + 1] = now
            row, region = tube[step + 1], region_of(batch, prediction, step, mode)
            row.t, row.x, row.y = lead_of(method, step), region.x, region.y
            row.yaw, row.body_yaw = direction(region.sin, region.cos), region.body_yaw
            row.half_length, row.half_width = region.half_length, region.half_width
            row.status, row.spread = region.status, region.spread
            row.flags |= FLAG_CAPPED * region.capped
    return tubes_of(prediction) * times  # type: ignore[no-any-return]


@inlined
def _describe(row: Record, prediction: Record, method: Record) -> None:
    """The agent as it is now."""
    row.id[0], row.id[1] = prediction.id[0], prediction.id[1]
    for byte in range(3):
        row.padding[byte] = 0
    row.t, row.spread = 0.0, USUAL_SPREAD
    row.x = prediction.x
    row.y = prediction.y
    row.label = prediction.label
    row.alpha = prediction.alpha
    row.half_length = row.half_width = method.min_radius
    row.flags = (
        FLAG_NO_PATH * prediction.pathless + FLAG_ROUND_BODY * method.round[prediction.label]
    )
    row.body_length, row.body_width = prediction.body_length, prediction.body_width


def spread_by_alpha(rows: Array) -> Array:
    """For the tables of releases that had no `spread`. The tail of the errors falls as x ** −4."""
    usual = USUAL_SPREAD * (rows["alpha"] / USUAL_ALPHA) ** 0.25
    spread = np.where(rows["status"] == FALLBACK, FALLBACK_SPREAD, usual)
    return np.where(rows["flags"] & FLAG_SETTING_OFF, SETTING_OFF_SPREAD, spread)


def outlines(rows: Array, corners: int) -> Array:
    """The boundary of each row's region as a polygon, (rows, corners, 2); a multiple of 8."""
    angle = np.arange(corners) * (2 * np.pi / corners)
    u, v = np.cos(angle), np.sin(angle)
    reach = np.where(rows["shape"][:, None] == SHAPE_BOX, 1 / np.maximum(abs(u), abs(v)), 1)
    local = reach * (rows["half_length"][:, None] * u + 1j * rows["half_width"][:, None] * v)
    points = (rows["x"] + 1j * rows["y"])[:, None] + local * np.exp(1j * rows["yaw"])[:, None]
    return np.stack([points.real, points.imag], axis=-1)
