"""visualization_msgs/MarkerArray: the outlines of regions, for RViz and Foxglove."""

import numpy as np

from conformal_ros.core.data.regions import STATUS_NAMES, Regions, outlines
from conformal_ros.jit import Array
from conformal_ros.messages.cdr import Writer

MARKERS = "visualization_msgs/msg/MarkerArray"
_LINE_LIST, _TEXT = 5, 9
_ADD, _DELETE = 0, 2
_COLOURS = ((0.1, 0.7, 0.9, 0.8), (1.0, 0.7, 0.1, 0.8), (0.9, 0.2, 0.2, 0.4))  # by status


def write_markers(regions: Regions, lifetime: int) -> bytes:
    """One marker for each status. They vanish after `lifetime` nanoseconds."""
    rows = regions.rows[regions.rows["t"] > 0]
    # Renderers work in float32, so points are given relative to a pose near them.
    origin = (rows["x"][0], rows["y"][0]) if len(rows) else (0.0, 0.0)
    message = Writer().numbers("I", len(STATUS_NAMES))
    for status, name in enumerate(STATUS_NAMES):
        corners = outlines(rows[rows["status"] == status], 16) - origin
        points = np.zeros((*corners.shape[:2], 2, 3))
        points[:, :, 0, :2], points[:, :, 1, :2] = corners, np.roll(corners, -1, axis=1)
        message.header(regions.stamp, regions.frame_id).string(name)
        message.numbers("i", 0, _LINE_LIST, _ADD if points.size else _DELETE)
        _appearance(message, origin, (0.05, 0, 0), _COLOURS[status], lifetime)
        _content(message, points.reshape(-1, 3), "")
    return message.finish()


def write_notice(text: str, frame_id: str, place: tuple[float, float], lifetime: int) -> bytes:
    """A red line of text."""
    message = Writer().numbers("I", 1).header(0, frame_id).string("notice")
    _appearance(message.numbers("i", 0, _TEXT, _ADD), place, (0, 0, 2), (1, 0, 0, 1), lifetime)
    _content(message, np.zeros((0, 3)), text)
    return message.finish()


def _appearance(
    message: Writer,
    place: tuple[float, float],
    scale: tuple[float, ...],
    colour: tuple[float, ...],
    lifetime: int,
) -> None:
    message.numbers("d", *place, 0, 0, 0, 0, 1, *scale).numbers("f", *colour)
    message.time(lifetime).numbers("B", 0)


def _content(message: Writer, points: Array, text: str) -> None:
    message.numbers("I", len(points))
    if len(points):
        message.numbers("d").raw(points.tobytes())
    message.numbers("I", 0).string("")  # colors, texture_resource
    message.header(0, "").string("").numbers("I", 0, 0)  # texture, uv_coordinates
    message.string(text).string("")  # text, mesh_resource
    message.string("").numbers("I", 0).numbers("B", 0)  # mesh_file, mesh_use_embedded_materials
