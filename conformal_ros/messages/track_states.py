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


def states_of(columns: dict[str, Array], count: int, layout: TrackFormat) -> Array:
    """A row for each agent, in its own frame. `columns` are by the names of `TrackFormat`."""
    states = np.full((count, _END), np.nan)
    if not count:
        return states
    for name, first in (("position", _POSITION), ("velocity", _VELOCITY), ("size", _SIZE)):
        if name in columns:
            numbers = _rows(columns, name, count)
            if numbers.shape[1] < 2 and name != "size":
                raise InputError(f"'track_fields.{name}' must lead to two or three numbers", "type")
            if numbers.shape[1] < 3:
                states[:, first + numbers.shape[1] : first + 3] = 0
            states[:, first : first + numbers.shape[1]] = numbers
    if "orientation" in columns:
        states[:, _ORIENTATION:_VELOCITY] = _quaternions(columns, count)

    sizes = states[:, _SIZE:]
    if layout.size_order:
        sizes[:] = sizes[:, layout.size_order]
    if layout.size_is_turned:  # all that a rotation keeps is the diagonal
        sizes[:, 0] = sizes[:, 1] = np.hypot(sizes[:, 0], sizes[:, 1])
    if layout.diameters and "kind" in columns:
        for kind in layout.diameters.keys() & set(columns["kind"].tolist()):
            (index, factor), rows = layout.diameters[kind], columns["kind"] == kind
            diameter = factor * sizes[rows, index, None]
            sizes[rows] = np.hstack([diameter, diameter, np.fmax(diameter, sizes[rows, 2:])])
    if len(columns.get("outline", ())):
        owners, corners = _points(columns, "outline")
        np.fmax.at(sizes[:, :2], owners, 2 * abs(corners[:, :2]))
    if "corners" in columns or "radius" in columns:
        extent = _centre_polygons(columns, states) if len(columns.get("corners", ())) else 0
        radius = _rows(columns, "radius", count) if "radius" in columns else np.zeros(1)
        sizes[:] = np.fmax(abs(sizes), extent + 2 * abs(radius))
    return states


def _rows(columns: dict[str, Array], name: str, count: int) -> Array:
    """Up to three numbers for each agent. A list that is too short gives NaN."""
    if f"{name}#" not in columns:
        return columns[name].reshape(count, -1)[:, :3]
    if columns[f"{name}#"].tolist().count(3) == count == len(columns[name]) / 3:
        return columns[name].reshape(count, 3)
    lengths = columns[f"{name}#"].astype(int)[:, None]
    if lengths.sum() != len(columns[name]):
        raise InputError(f"'track_fields.{name}' is a list; name a field in it", "type")
    indices = lengths.cumsum(axis=0) - lengths + np.arange(3)
    rows = np.append(columns[name], 0)[np.where(np.arange(3) < lengths, indices, -1)]
    return np.where(lengths > (name != "size"), rows, np.nan)


def _points(columns: dict[str, Array], name: str) -> tuple[Array, Array]:
    """The index of each point's agent, and its x, y and z."""
    owners = np.repeat(np.arange(len(columns[f"{name}#"])), columns[f"{name}#"].astype(int))
    points = columns[name].reshape(len(owners), -1)
    return owners, np.hstack([points, np.zeros((len(owners), 2))])[:, :3]


def _centre_polygons(columns: dict[str, Array], states: Array) -> Array:
    """Puts each agent in the middle of its corners. Returns the sizes that hold them."""
    owners, corners = _points(columns, "corners")
    low, high, extent = np.full((3, len(states), 3), np.nan)
    np.fmin.at(low, owners, corners)
    np.fmax.at(high, owners, corners)
    states[:, :_ORIENTATION] = (low + high) / 2
    offsets, (x, y, z, w) = corners - states[owners, :3], states[owners, _ORIENTATION:_VELOCITY].T
    along_body = np.transpose(rotated((-x, -y, -z, w), tuple(offsets.T)))
    any_way = np.hstack([np.hypot(offsets[:, :1], offsets[:, 1:2])] * 2 + [offsets[:, 2:]])
    oriented = abs(x * x + y * y + z * z + w * w - 1) < 1e-3
    np.fmax.at(extent, owners, 2 * abs(np.where(oriented[:, None], along_body, any_way)))
    return extent  # type: ignore[no-any-return]


def _quaternions(columns: dict[str, Array], count: int) -> Array:
    given = (
        np.zeros((0, 0)) if "orientation#" in columns else columns["orientation"].reshape(count, -1)
    )
    if given.shape[1] == 1:
        return np.hstack([0 * given, 0 * given, np.sin(given / 2), np.cos(given / 2)])
    if given.shape[1] != 4:
        raise InputError("'track_fields.orientation' must be a quaternion or a yaw", "type")
    return given


@kernel
def place(
    states: Array, body_frame: bool, frame: Array, moving: bool, age: float, agents: Array
) -> int:
    """Fills in `agents`, and returns how many are at their frame's origin.

    `frame` is the pose of that frame, and `moving` says that it is a sensor's or a robot's. The
    states are `age` seconds older than their message.
    """
    at_origin = 0
    for i in range(len(agents)):
        state, agent = states[i], agents[i]
        agent.x, agent.y = placed_point(frame, state, _POSITION)
        at_origin += state[0] == 0 and state[1] == 0 and state[2] == 0

        x, y, z, w = quaternion_of(state, _ORIENTATION)
        norm = math.sqrt(x * x + y * y + z * z + w * w)
        # In a sensor's frame, a tracker that measures no orientation leaves it at the identity.
        unmeasured = moving and w == norm and not body_frame
        oriented = 0 < norm < math.inf and not unmeasured
        turn = (x / norm, y / norm, z / norm, w / norm) if oriented else (0.0, 0.0, 0.0, 1.0)
        velocity = state[_VELOCITY], state[_VELOCITY + 1], state[_VELOCITY + 2]
        velocity = rotated(turn, velocity) if body_frame else velocity
        agent.vx, agent.vy, _ = placed_vector(frame, velocity)
        if age and math.isfinite(agent.vx + agent.vy):
            agent.x, agent.y = agent.x + age * agent.vx, agent.y + age * agent.vy

        # The body's axis that is most nearly vertical is its height. Of the others, x comes first.
        ax = placed_vector(frame, rotated(turn, AXES[0]))
        ay = placed_vector(frame, rotated(turn, AXES[1]))
        az = placed_vector(frame, rotated(turn, AXES[2]))
        sx, sy, sz = state[_SIZE], state[_SIZE + 1], state[_SIZE + 2]
        if sy == 0 and sz == 0:  # one number is a diameter
            sy = sz = sx
        ahead, length, width = ax, sx, sy
        if abs(ay[2]) > abs(az[2]) and abs(ay[2]) >= abs(ax[2]):
            width = sz
        elif abs(ax[2]) > abs(az[2]):
            ahead, length, width = ay, sy, sz
        agent.yaw = direction(ahead[1], ahead[0]) if oriented else math.nan
        if length < 0 or width < 0:  # the size was rotated as a vector, which keeps its diagonal
            length = width = math.hypot(length, width)
        elif not (oriented and length > 0 and width > 0):  # it may face any way, or be a cylinder
            length = width = max(length, width)
        agent.length, agent.width = length, width
    return at_origin
