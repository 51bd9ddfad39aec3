"""Changes to the bytes of a PredictedObjects message, for the grown objects."""

import numpy as np

from conformal_ros.jit import Array
from conformal_ros.messages.autoware import BOUNDING_BOX, POLYGON, POSE_BYTES, Objects, footprint_of
from conformal_ros.messages.cdr import Writer, wire_of
from conformal_ros.messages.geometry import composed, inverted


def with_shapes(objects: Objects, rows: Array, sizes: Array, polygons: dict[int, Array]) -> bytes:
    """The objects in `rows` get dimensions of at least `sizes`, and the header the frame's stamp.

    They become boxes, but for `polygons`, which has the corners by row, as complex numbers.
    """
    wire, parts = wire_of(np.frombuffer(objects.raw, np.uint8).copy()), objects.parts
    xy = parts["dimensions"][rows, None] // 8 + np.arange(2)
    wire.u8[parts["shape"][rows]], wire.f64[xy] = BOUNDING_BOX, np.fmax(wire.f64[xy], sizes)
    message, copied = Writer().time(objects.frame.stamp), 8  # the bytes of the old stamp
    for row, corners in polygons.items():
        height = wire.f32[footprint_of(parts[row])][2]
        points = np.full((len(corners), 3), height, "<f4")
        points[:, 0], points[:, 1] = corners.real, corners.imag
        message.raw(wire.u8[copied : parts["shape"][row]].data).numbers("B", POLYGON)
        message.numbers("I", len(corners)).raw(points.tobytes()).align(8)
        copied = parts["dimensions"][row]
    return message.raw(wire.u8[copied:].data).finish()


def with_objects(
    objects: Objects, now: Array, earlier: Objects, then: Array, rows: Array, places: Array
) -> bytes:
    """Add some `rows` of an `earlier` message, at new `places` in the fixed frame, as x + iy.

    `now` and `then` are the poses of the two messages' frames.
    """
    ours, theirs = (wire_of(np.frombuffer(each.raw, np.uint8)) for each in (objects, earlier))
    moved = wire_of(np.frombuffer(earlier.raw, np.uint8).copy())
    first, count = objects.first, len(objects.parts)
    message = Writer().raw(ours.u8[: first - 4].data).numbers("I", count + len(places))
    message.raw(ours.u8[first : objects.parts["end"].max(initial=first)].data)
    for row, place in zip(rows, places, strict=True):
        # From the earlier message's frame into the fixed one, on by the shift, and into this one's.
        agent, parts = earlier.frame.agents[row], earlier.parts[row]
        shift = place.real - agent["x"], place.imag - agent["y"], 0, 0, 0, 0, 1
        change = composed(shift, then.tolist()) if len(then) else shift
        change = composed(inverted(now.tolist()), change) if len(now) else change

        spans = earlier.path_spans[agent["first_path"] :][: agent["paths"]].tolist()
        starts = [parts["pose"], *(at for a, b in spans for at in range(a, b, POSE_BYTES))]
        poses = np.array(starts) // 8 + np.arange(7)[:, None]
        moved.f64[poses] = composed(change, [*theirs.f64[poses]])
        message.raw(moved.u8[parts["start"] : parts["classes_end"]].data).align(8)
        message.raw(moved.u8[parts["pose"] : parts["end"]].data)
    return message.finish()
