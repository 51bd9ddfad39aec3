"""From the numbers of a tracker's message to each agent's place, motion and body in the plane."""

import math

import numpy as np

from conformal_ros.core.data.geometry import direction
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, kernel
from conformal_ros.messages.geometry import (
    AXES,
    placed_point,
    placed_vector,
    quaternion_of,
    rotated,
)
from conformal_ros.messages.track_formats import TrackFormat

# Where each part starts in a row of states.
_POSITION, _ORIENTATION, _VELOCITY, _SIZE, _END = 0, 3, 7, 10, 13


def place_tracks(
    columns: dict[str, Array], layout: TrackFormat, frame: Array, moving: bool, agents: Array
) -> Array:
    """`columns` are by the names of `TrackFormat`, and `frame` is the pose of the message's.

    `moving` says that this is a sensor's frame or a robot's. Returns the positions as sent.
    """
    count = len(agents)
    states = np.full((count, _END), np.nan)
    for name, first in (("position", _POSITION), ("velocity", _VELOCITY), ("size", _SIZE)):
        if name in columns:
            numbers = _rows(columns, name, count)[:, :3]
            if numbers.shape[1] < 2 and name != "size":
                raise InputError(f"'track_fields.{name}' must lead to two or three numbers", "type")
            states[:, first + numbers.shape[1] : first + 3] = 0
            states[:, first : first + numbers.shape[1]] = numbers
    if layout.solid and "size#" in columns:
        is_round = (columns["size#"] == 1) | (columns["size#"] == 2)
        last = columns["size#"].cumsum().astype(int)[is_round] - 1
        states[is_round, _SIZE:] = 2 * columns["size"][last, None]
    if layout.size_order:
        states[:, _SIZE:] = states[:, _SIZE:][:, layout.size_order]
    if "orientation" in columns:
        states[:, _ORIENTATION:_VELOCITY] = _quaternions(_rows(columns, "orientation", count))
    if len(columns.get("outline", ())):
        owners = np.repeat(np.arange(count), columns["outline#"].astype(int))
        corners = columns["outline"].reshape(len(owners), -1)[:, :2]
        np.fmax.at(states[:, _SIZE : _SIZE + 2], owners, 2 * abs(corners))
    _place(states, layout.velocity_frame == "body", frame, moving, agents)
    return states[:, :_ORIENTATION]


def _rows(columns: dict[str, Array], name: str, count: int) -> Array:
    """A row for each agent. Of a list, the first three numbers count; NaN stands for the rest."""
    if f"{name}#" not in columns:
        return columns[name].reshape(count, -1)
    lengths, rows = columns[f"{name}#"].astype(int), np.full((count, 3), np.nan)
    if lengths.sum() != len(columns[name]):
        raise InputError(f"'track_fields.{name}' leads through a list, and so to many", "type")
    starts = np.cumsum(lengths) - lengths
    rows[lengths >= 3] = columns[name][starts[lengths >= 3, None] + np.arange(3)]
    rows[lengths == 2] = columns[name][starts[lengths == 2, None] + [0, 1, 1]] * [1, 1, 0]
    return rows


def _quaternions(given: Array) -> Array:
    if given.shape[1] == 1:
        return np.hstack([0 * given, 0 * given, np.sin(given / 2), np.cos(given / 2)])
    if given.shape[1] != 4:
        raise InputError("'track_fields.orientation' must be a quaternion or a yaw", "type")
    return given


@kernel
def _place(states: Array, body_frame: bool, frame: Array, moving: bool, agents: Array) -> None:
    for i in range(len(agents)):
        state, agent = states[i], agents[i]
        agent.x, agent.y = placed_point(frame, state, _POSITION)
        agent.observed = 1

        x, y, z, w = quaternion_of(state, _ORIENTATION)
        norm = math.sqrt(x * x + y * y + z * z + w * w)
        # In a sensor's frame, a tracker that measures no orientation leaves it at the identity.
        unmeasured = moving and w == norm and not body_frame
        oriented = 0 < norm < math.inf and not unmeasured
        turn = (x / norm, y / norm, z / norm, w / norm) if oriented else (0.0, 0.0, 0.0, 1.0)
        velocity = state[_VELOCITY], state[_VELOCITY + 1], state[_VELOCITY + 2]
        velocity = rotated(turn, velocity) if body_frame else velocity
        agent.vx, agent.vy, _ = placed_vector(frame, velocity)

        # The body's axis that is most nearly vertical is its height. Of the others, x comes first.
        ax = placed_vector(frame, rotated(turn, AXES[0]))
        ay = placed_vector(frame, rotated(turn, AXES[1]))
        az = placed_vector(frame, rotated(turn, AXES[2]))
        ahead, length, width = ax, state[_SIZE], state[_SIZE + 1]
        if abs(ay[2]) > abs(az[2]) and abs(ay[2]) >= abs(ax[2]):
            width = state[_SIZE + 2]
        elif abs(ax[2]) > abs(az[2]):
            ahead, length, width = ay, state[_SIZE + 1], state[_SIZE + 2]
        agent.yaw = direction(ahead[1], ahead[0]) if oriented else math.nan
        if not (oriented and width > 0):  # it may face any way; or this is a cylinder's diameter
            length = width = max(length, width)
        agent.length, agent.width = length, width
