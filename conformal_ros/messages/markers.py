"""visualization_msgs/MarkerArray: the outlines of regions, for RViz and Foxglove."""

import numpy as np

from conformal_ros.core.data.frame import MAX_COORDINATE, Frame, X, Y
from conformal_ros.core.data.regions import FLAG_ROUND_BODY, STATUS_NAMES, Regions
from conformal_ros.jit import Array
from conformal_ros.messages.cdr import Writer
from conformal_ros.messages.envelopes import envelopes

MARKERS = "visualization_msgs/msg/MarkerArray"
_Floats = tuple[float, ...]
_LINE_LIST, _TEXT = 5, 9
_ADD, _DELETE = 0, 2
_COLOURS = ((0.1, 0.7, 0.9, 0.8), (1.0, 0.7, 0.1, 0.8), (0.9, 0.2, 0.2, 0.4))  # by status
_WHITE, _ORANGE = (1.0, 1.0, 1.0, 1.0), (1.0, 0.5, 0.0, 0.8)
_ROUND = np.exp(2j * np.pi * (np.arange(16) + 0.5) / 16)
_SQUARE = np.sign(_ROUND.real) + 1j * np.sign(_ROUND.imag)
_SIDES = 12, 16  # of a tube's near and far outline. A side takes 48 bytes


def write_markers(regions: Regions, lifetime: int) -> bytes:
    """Each tube as two outlines, which hold the first and the second half of its horizon.

    There is one marker for each status, and an outline has the worst status among its regions.
    They vanish after `lifetime` nanoseconds.
    """
    tubes = regions.tubes
    middle = (tubes.shape[1] - 1) // 2
    # Renderers work in float32, so points are given relative to a pose near them.
    origin = (tubes["x"][0, 0], tubes["y"][0, 0]) if len(tubes) else (0.0, 0.0)
    outlines = [
        (half["status"][:, 1:].max(axis=1), envelopes(half, sides) - complex(*origin))
        for half, sides in zip((tubes[:, : middle + 1], tubes[:, middle:]), _SIDES, strict=True)
        if half.shape[1] > 1
    ]
    message = Writer().numbers("I", len(STATUS_NAMES))
    for status, name in enumerate(STATUS_NAMES):
        lines = [_lines(corners[worst == status]) for worst, corners in outlines]
        points = np.concatenate([np.zeros((0, 3)), *lines])
        message.header(regions.stamp, regions.frame_id).string(name)
        _marker(message, origin, _COLOURS[status], lifetime, points)
    return message.finish()


def write_agents(regions: Regions, frame: Frame, lifetime: int) -> bytes:
    """The input: each agent's body as the regions have it, and the predictor's paths."""
    now = regions.tubes[regions.tubes["mode"][:, 0] == 0, 0]
    places = now["x"] + 1j * now["y"]
    origin = places[0] if len(now) else 0j
    unit = np.where(now["flags"][:, None] & FLAG_ROUND_BODY, _ROUND, _SQUARE) / 2
    bodies = unit.real * now["body_length"][:, None] + 1j * unit.imag * now["body_width"][:, None]
    bodies = (places - origin)[:, None] + bodies * np.exp(1j * now["body_yaw"])[:, None]

    # Both ends of each line between two consecutive points of a path.
    pieces = np.maximum(frame.paths["points"] - 1, 0)
    starts = np.repeat(frame.paths["first_point"] - pieces.cumsum() + pieces, pieces)
    ends = frame.points[(starts + np.arange(len(starts)))[:, None] + [0, 1]][..., [X, Y]]
    ends = ends[(abs(ends) <= MAX_COORDINATE).all(axis=(1, 2))].reshape(-1, 2)
    paths = np.column_stack([ends - [origin.real, origin.imag], np.zeros(len(ends))])

    message = Writer().numbers("I", 2)
    for name, colour, points in ("bodies", _WHITE, _lines(bodies)), ("paths", _ORANGE, paths):
        message.header(regions.stamp, regions.frame_id).string(name)
        _marker(message, (origin.real, origin.imag), colour, lifetime, points)
    return message.finish()


def write_notice(text: str, frame_id: str, place: tuple[float, float], lifetime: int) -> bytes:
    """A red line of text."""
    message = Writer().numbers("I", 1).header(0, frame_id).string("notice")
    return _marker(message, place, (1, 0, 0, 1), lifetime, np.zeros((0, 3)), text).finish()


def write_contact(
    stamp: int,
    frame_id: str,
    lifetime: int,
    pose: _Floats | None,
    body: _Floats,
    probability: float,
    fails: bool,
) -> bytes:
    """The ego's outline at a pose, with the probability. `body` is its length, width and radius."""
    (x, y, yaw), (length, width, radius) = pose or (0, 0, 0), body
    box = _SQUARE.real * length / 2 + 1j * _SQUARE.imag * width / 2
    outline = _lines((box + radius * _ROUND)[None] * np.exp(1j * yaw))[: None if pose else 0]
    colour, text = _COLOURS[2 if fails else 0][:3], f"{probability:.1%}" if pose else ""
    message = Writer().numbers("I", 2).header(stamp, frame_id).string("body")
    _marker(message, (x, y), (*colour, 1), lifetime, outline)
    message.header(stamp, frame_id).string("probability")
    return _marker(message, (x, y), (*colour, 1), lifetime, outline[:0], text).finish()


def _lines(corners: Array) -> Array:
    """Both ends of every side of some polygons, (points, 3)."""
    ends = corners[:, np.roll(np.arange(corners.shape[1]).repeat(2), -1)].ravel()
    points = np.zeros((len(ends), 3))
    points[:, 0], points[:, 1] = ends.real, ends.imag
    return points


def _marker(
    message: Writer, place: _Floats, colour: _Floats, lifetime: int, points: Array, text: str = ""
) -> Writer:
    """All that follows the namespace, for lines or for text. With neither, it is a deletion."""
    kind, scale = (_TEXT, (0, 0, 2)) if text else (_LINE_LIST, (0.05, 0, 0))
    message.numbers("i", 0, kind, _ADD if text or len(points) else _DELETE)
    message.numbers("d", *place, 0, 0, 0, 0, 1, *scale).numbers("f", *colour)
    message.time(lifetime).numbers("B", 0).numbers("I", len(points))
    if len(points):
        message.align(8).raw(points.tobytes())
    message.numbers("I", 0).string("")  # colors, texture_resource
    message.header(0, "").string("").numbers("I", 0, 0)  # texture, uv_coordinates
    message.string(text).string("")  # text, mesh_resource
    return message.string("").numbers("I", 0).numbers("B", 0)  # mesh_file, and its materials
