"""From the numbers of a tracker's message to each agent's place, motion and body in the plane."""

import math

import numpy as np

from conformal_ros.core.data.geometry import direction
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


def states_of(columns: dict[str, Array], layout: TrackFormat) -> Array:
    """A row for each agent, in its own frame. `columns` are by the names of `TrackFormat`."""
    states = np.full((len(columns["position"]), _END), np.nan)
    for name, first in (("position", _POSITION), ("velocity", _VELOCITY), ("size", _SIZE)):
        if name in columns and columns[name].ndim == 2:
            states[:, first : first + 3] = _xyz(columns[name])
    if (turn := columns.get("orientation")) is not None:
        if turn.shape[1] == 1:  # a yaw
            turn = np.hstack([0 * turn, 0 * turn, np.sin(turn / 2), np.cos(turn / 2)])
        states[:, _ORIENTATION:_VELOCITY] = turn

    sizes = states[:, _SIZE:]
    if layout.size_order:
        sizes[:] = sizes[:, layout.size_order]
    if layout.size_is_turned:  # all that a rotation keeps is the diagonal
        sizes[:, 0] = sizes[:, 1] = np.hypot(sizes[:, 0], sizes[:, 1])
    if layout.diameters and "kind" in columns:
        for kind in layout.diameters.keys() & set(columns["kind"][:, 0].tolist()):
            (index, factor), rows = layout.diameters[kind], columns["kind"][:, 0] == kind
            diameter = factor * sizes[rows, index, None]
            sizes[rows] = np.hstack([diameter, diameter, np.fmax(diameter, sizes[rows, 2:])])
    if "outline" in columns:
        sizes[:, :2] = np.fmax(sizes[:, :2], 2 * np.fmax.reduce(abs(columns["outline"]), 1)[:, :2])
    if (is_polygon := columns["position"].ndim == 3) or "radius" in columns:
        extent = _centre_polygons(_xyz(columns["position"]), states) if is_polygon else 0
        sizes[:] = np.fmax(abs(sizes), extent + 2 * np.abs(columns.get("radius", 0)))
    return states


def _xyz(vectors: Array) -> Array:
    """Cut, or filled up with zeros."""
    if vectors.shape[-1] < 3:
        vectors = np.concatenate([vectors, np.zeros((*vectors.shape[:-1], 2))], axis=-1)
    return vectors[..., :3]


def _centre_polygons(corners: Array, states: Array) -> Array:
    """Puts each agent in the middle of its corners. Returns the sizes that hold them."""
    states[:, :_ORIENTATION] = (np.fmin.reduce(corners, 1) + np.fmax.reduce(corners, 1)) / 2
    dx, dy, dz = (corners - states[:, None, :_ORIENTATION]).T
    x, y, z, w = states[:, _ORIENTATION:_VELOCITY].T
    oriented = abs(x * x + y * y + z * z + w * w - 1) < 1e-3
    along_body, any_way = rotated((-x, -y, -z, w), (dx, dy, dz)), (*[np.hypot(dx, dy)] * 2, dz)
    return 2 * np.fmax.reduce(abs(np.where(oriented, along_body, any_way)), 1).T  # type: ignore[no-any-return]


@kernel
def place(
    states: Array, rows: Array, in_body: bool, frame: Array, moving: bool, age: float, agents: Array
) -> int:
    """Fills in some `rows` of `agents`, and returns how many are at their frame's origin.

    `frame` is the pose of that frame, and `moving` says that it is a sensor's or a robot's. The
    states are `age` seconds older than their message, and their velocity may be `in_body` axes.
    """
    at_origin = 0
    for i in rows:
        state, agent = states[i], agents[i]
        agent.x, agent.y = placed_point(frame, state, _POSITION)
        at_origin += state[0] == 0 and state[1] == 0 and state[2] == 0

        x, y, z, w = quaternion_of(state, _ORIENTATION)
        norm = math.sqrt(x * x + y * y + z * z + w * w)
        # In a sensor's frame, a tracker that measures no orientation leaves it at the identity.
        unmeasured = moving and w == norm and not in_body
        oriented = 0 < norm < math.inf and not unmeasured
        turn = (x / norm, y / norm, z / norm, w / norm) if oriented else (0.0, 0.0, 0.0, 1.0)
        velocity = state[_VELOCITY], state[_VELOCITY + 1], state[_VELOCITY + 2]
        velocity = rotated(turn, velocity) if in_body else velocity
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
