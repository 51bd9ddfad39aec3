"""Changes to the bytes of a PredictedObjects message, for the grown objects."""

import struct

import numpy as np

from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Array
from conformal_ros.messages.autoware import (
    BOUNDING_BOX,
    POLYGON,
    POSE_BYTES,
    POSE_WITH_COVARIANCE,
    TWIST_WITH_COVARIANCE,
    decode_objects,
)
from conformal_ros.messages.cdr import PREFIX, aligned, read_header, wire_of
from conformal_ros.messages.geometry import Placement, composed, inverted


def offsets_of(raw: bytes) -> Array:
    """Of each object, its pose, its shape and the shape's dimensions, (objects, 4)."""
    return decode_objects(raw, horizon=0.0)[1]


def with_boxes(raw: bytes, offsets: Array, sizes: Array, stamp: int) -> bytes:
    """The objects at `offsets` become boxes of at least `sizes`, and the header gets `stamp`."""
    types, dimensions = offsets[:, 2:].T
    message = np.frombuffer(raw, np.uint8).copy()
    wire, xy = wire_of(message), dimensions[:, None] // 8 + np.arange(2)
    wire.u8[types] = BOUNDING_BOX
    wire.f64[xy] = np.fmax(wire.f64[xy], sizes)
    struct.pack_into("<iI", message.data, PREFIX, *divmod(stamp, SECOND))
    return message.tobytes()


def with_polygons(raw: bytes, offsets: Array, corners: list[Array]) -> bytes:
    """The polygons at `offsets` get new `corners`, as complex numbers, at their old height.

    Dimensions are aligned to 8 bytes, so all that follows a new footprint stays aligned.
    """
    message, copied = bytearray(), 0
    for (shape, dimensions), outline in zip(
        (PREFIX + offsets[:, 2:]).tolist(), corners, strict=True
    ):
        footprint = PREFIX + aligned(shape + 1 - PREFIX, 4)
        (z,) = struct.unpack_from("<f", raw, footprint + 12)
        message += raw[copied:shape] + bytes([POLYGON]) + raw[shape + 1 : footprint]
        message += struct.pack("<I", len(outline))
        points = np.full((len(outline), 3), z, "<f4")
        points[:, 0], points[:, 1] = outline.real, outline.imag
        message += points.tobytes()
        message += bytes(-(len(message) - PREFIX) % 8)
        copied = dimensions
    return bytes(message) + raw[copied:]


def with_objects(
    raw: bytes, now: Placement, earlier: bytes, then: Placement, rows: Array
) -> tuple[bytes, Array]:
    """Add the objects of an `earlier` message that table rows name, moved to the rows' places.

    Returns the message, and which of the rows had an object.
    """
    old, offsets = decode_objects(earlier, lambda *_: then, 0.0)
    ids = np.frombuffer(old.agents["id"].tobytes(), "V16").tolist()
    index_of = {agent_id: i for i, agent_id in enumerate(ids)}
    found = np.array([row["id"].tobytes() in index_of for row in rows])
    count_at, present = aligned(read_header(raw)[2], 4), offsets_of(raw)
    end = PREFIX + (present[-1, 3] + 24 if len(present) else count_at + 4)
    message = bytearray(memoryview(raw)[:end])
    struct.pack_into("<I", message, PREFIX + count_at, len(present) + found.sum())
    for row in rows[found]:
        i = index_of[row["id"].tobytes()]
        start, pose, _, dimensions = PREFIX + offsets[i]
        classes = struct.unpack_from("<I", earlier, start + 20)[0]
        message += earlier[start : start + 24 + 8 * classes]
        message += bytes(-(len(message) - PREFIX) % 8)

        # From the earlier message's frame into the fixed one, on by the shift, and into this one's.
        shift = row["x"] - old.agents["x"][i], row["y"] - old.agents["y"][i], 0, 0, 0, 0, 1
        change = composed(shift, then.pose.tolist()) if len(then.pose) else shift
        change = composed(inverted(now.pose.tolist()), change) if len(now.pose) else change
        rest = bytearray(earlier[pose : dimensions + 24])
        f64, poses = np.frombuffer(rest, np.float64), _poses(rest) + np.arange(7)[:, None]
        f64[poses] = composed(change, [*f64[poses]])
        message += rest
    return bytes(message), found


def _poses(motion: bytearray) -> Array:
    """Where each pose starts, in doubles, among an object's bytes from its own pose on."""
    starts, at = [0], POSE_WITH_COVARIANCE + 2 * TWIST_WITH_COVARIANCE
    (paths,), at = struct.unpack_from("<I", motion, at), at + 4
    for _ in range(paths):
        (poses,) = struct.unpack_from("<I", motion, at)
        at = aligned(at + 4, 8) if poses else at + 4
        starts += range(at // 8, at // 8 + 7 * poses, 7)
        at += poses * POSE_BYTES + 12
    return np.array(starts)
