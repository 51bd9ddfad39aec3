"""sensor_msgs/PointCloud2 as a table with named columns: predictions in, regions out."""

import array
import functools
import math
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.arrays import frame_from_columns, prediction_columns
from conformal_ros.core.data.frame import Frame, agent_ids
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import ROW, Regions, spread_by_alpha
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.cdr import LITTLE_ENDIAN, PREFIX, Writer
from conformal_ros.messages.cloud_placement import placed_columns
from conformal_ros.messages.decoder import Decoder, header_of, text_of, texts
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import Locate, Message

CLOUD = "sensor_msgs/msg/PointCloud2"
# By PointField's constants. The last is its bool.
_DATATYPES = ("", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "u1")


class Cloud(NamedTuple):
    fields: Mapping[str, tuple[int, ...]]  # by name: offset, datatype and count
    shape: tuple[int, ...]  # height and width
    steps: tuple[int, ...]  # bytes from row to row, and from point to point
    big_endian: bool
    data: Any

    @property
    def is_prediction_table(self) -> bool:
        """Whether it is beyond doubt a predictor's table, and neither a scan nor regions."""
        return (
            self.fields.keys() >= {"id", "mode", "t", "x", "y"} and "half_length" not in self.fields
        )


class TableReader:
    def __init__(
        self, definitions: Definitions, type_name: str, topic: str, settings: Settings
    ) -> None:
        fields = (f"fields.{name}" for name in ("name", "offset", "datatype", "count"))
        numbers = "height", "width", "row_step", "point_step", "is_bigendian"
        self._decoder = Decoder(definitions, type_name, ["header", "data", *fields, *numbers])

    def cloud(self, raw: bytes) -> tuple[tuple[int, str], Cloud]:
        """With its header's stamp and frame."""
        header, data, names, *rest = self._decoder.read(raw).values()
        *about, [height], [width], [row], [point], [big] = (c.astype(int).tolist() for c in rest)
        fields = dict(zip(map(text_of, texts(raw, names)), zip(*about, strict=True), strict=True))
        content = memoryview(raw)[int(data[0]) :][: int(data[1])]
        cloud = Cloud(fields, (height, width), (row, point), bool(big), content)
        return header_of(raw, header), cloud

    def __call__(self, raw: bytes, locate: Locate) -> Frame:
        header, cloud = self.cloud(raw)
        if "half_length" in cloud.fields:
            raise InputError("the cloud holds regions, not predictions")
        rows, placement = _rows(cloud, {"id": 16, "t": 1, "x": 1, "y": 1}), locate(*header)
        columns = {name: c for name in rows.dtype.names or () if (c := rows[name]).ndim == 1}
        if rows["id"].ndim == 1:  # numbered agents
            numbers, agent_of_row = np.unique(rows["id"], return_inverse=True)
            columns["id"] = agent_ids(numbers.tolist())[agent_of_row]
        else:  # as single values, which numpy copies much faster than rows of 16
            columns["id"] = rows.getfield(
                np.dtype("V16"), cloud.fields["id"][0] if len(rows) else 0
            )
        sent = None
        if len(placement.pose) and len(rows):
            sent = np.column_stack([columns.get(axis, np.zeros(len(rows))) for axis in "xyz"])
            columns |= placed_columns(columns, placement.pose)
        return frame_from_columns(placement.stamp, placement.frame_id, columns, sent)


def read_regions(message: Message) -> Regions:
    """The regions in a message from the node, whether rclpy or rosbags deserialised it."""
    fields = {f.name: (f.offset, f.datatype, f.count) for f in message.fields}
    shape, steps = (message.height, message.width), (message.row_step, message.point_step)
    cloud, header = Cloud(fields, shape, steps, message.is_bigendian, message.data), message.header
    if cloud.is_prediction_table:
        raise InputError("the cloud holds predictions, not regions")
    names = [name for name in ROW.names or () if name != "spread" or name in fields]
    given = _rows(cloud, {name: 16 if name == "id" else 1 for name in names})
    rows = np.zeros(len(given), ROW)
    for name in names:
        rows[name] = given[name]
    if "spread" not in fields:
        rows["spread"] = spread_by_alpha(rows)
    stamp = int(header.stamp.sec) * SECOND + int(header.stamp.nanosec)
    return Regions(stamp, header.frame_id, rows)


def write_regions(regions: Regions) -> bytes:
    """The serialised message."""
    rows, (seconds, nanoseconds) = regions.rows, divmod(regions.stamp, SECOND)
    start = struct.pack("<4siI", LITTLE_ENDIAN, seconds, nanoseconds)
    layout = _region_layout(regions.frame_id, len(rows))
    data, is_dense = np.ndarray(rows.nbytes, np.uint8, rows).data, b"\x01"
    return b"".join([start, layout, data, is_dense])


def prediction_cloud(header: Message, *arrays: Any, **details: Any) -> Message:
    """The message for a Python predictor to publish. It takes `prediction_columns`'s arguments."""
    from sensor_msgs.msg import PointCloud2, PointField

    columns = prediction_columns(*arrays, **details)
    layout = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    rows = np.zeros(len(columns["t"]), np.dtype(layout, align=True))
    for name, column in columns.items():
        rows[name] = column
    return PointCloud2(
        header=header,
        height=1,
        width=len(rows),
        fields=[
            PointField(name=name, offset=offset, datatype=datatype, count=count)
            for name, offset, datatype, count in _fields(rows.dtype)
        ],
        point_step=rows.itemsize,
        row_step=rows.nbytes,
        data=array.array("B", rows.tobytes()),
    )


def _fields(dtype: Any) -> list[tuple[str, int, int, int]]:
    return [
        (name, offset, _DATATYPES.index(kind.base.str[1:]), kind.itemsize // kind.base.itemsize)
        for name, (kind, offset) in dtype.fields.items()
    ]


@functools.lru_cache(256)
def _region_layout(frame_id: str, rows: int) -> bytes:
    """Everything between the stamp and the rows."""
    message = Writer().string(frame_id).numbers("I", 1, rows, len(_fields(ROW)))
    for name, offset, datatype, count in _fields(ROW):
        message.string(name).numbers("I", offset).numbers("B", datatype).numbers("I", count)
    message.numbers("B", 0).numbers("I", ROW.itemsize, rows * ROW.itemsize, rows * ROW.itemsize)
    return message.finish()[PREFIX:]


def _rows(cloud: Cloud, required: dict[str, int]) -> Array:
    """The cloud as a structured array. `required` gives each needed field's number of values."""
    if not math.prod(cloud.shape):
        return np.zeros(0, ROW)
    fields = cloud.fields
    if missing := [name for name in required if name not in fields]:
        raise InputError(f"the cloud has no {', '.join(missing)} among {', '.join(fields)}")
    for name, needed in required.items():
        _, datatype, count = fields[name]
        if count > 1 and (count, datatype) != (needed, _DATATYPES.index("u1")):
            raise InputError(f"the cloud's '{name}' has {count} values of an unusable type")
    try:
        data = np.frombuffer(cloud.data, np.uint8)
        (height, width), (row_step, point_step) = cloud.shape, cloud.steps
        if (height - 1) * max(row_step, width * point_step) + width * point_step > len(data):
            raise ValueError(f"{len(data)} bytes are too few")
        layout = _layout(tuple(fields.items()), cloud.steps[1], cloud.big_endian)
        return np.ndarray(cloud.shape, layout, data, 0, cloud.steps).reshape(-1)
    except (TypeError, ValueError) as error:
        raise InputError(f"the cloud's fields do not fit its data: {error}") from error


@functools.lru_cache(64)
def _layout(fields: tuple[Any, ...], size: int, big_endian: bool) -> "np.dtype[Any]":
    layout = {}
    for name, (offset, kind, count) in fields:
        if not 0 < kind < len(_DATATYPES):
            raise ValueError(f"'{name}' has the datatype {kind}, which PointField does not define")
        value = np.dtype("<>"[big_endian] + _DATATYPES[kind])
        if offset + max(count, 1) * value.itemsize > size:  # numpy overflows
            raise ValueError(f"'{name}' ends after the point's {size} bytes")
        layout[name] = (value, (count,) if count > 1 else ()), offset
    formats, offsets = zip(*layout.values(), strict=True)
    return np.dtype(
        {"names": list(layout), "formats": formats, "offsets": offsets, "itemsize": size}
    )
