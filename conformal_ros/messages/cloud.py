"""sensor_msgs/PointCloud2 as a table with named columns: predictions in, regions out."""

import array
import functools
import struct
from typing import Any

import numpy as np

from conformal_ros.core.data.arrays import frame_from_columns, prediction_columns
from conformal_ros.core.data.frame import Frame, agent_ids
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import ROW, Regions
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.cdr import LITTLE_ENDIAN, PREFIX, Writer
from conformal_ros.messages.geometry import Message, nanoseconds

CLOUD = "sensor_msgs/msg/PointCloud2"
_DATATYPES = ("", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")  # by PointField's constants


def is_prediction_table(cloud: Message) -> bool:
    """Whether a cloud has the columns of a prediction table, unlike a lidar scan or regions."""
    names = {field.name for field in cloud.fields}
    return names >= {"id", "mode", "t", "x", "y"} and "half_length" not in names


def read_predictions(cloud: Message, name: str) -> Frame:
    stamp, names = nanoseconds(cloud.header.stamp), {field.name for field in cloud.fields}
    if "half_length" in names:
        raise InputError("the cloud holds regions, not predictions")
    rows = _rows(cloud, {"id": 16, "t": 1, "x": 1, "y": 1})
    columns = {name: rows[name] for name in rows.dtype.names or () if rows[name].ndim == 1}
    if rows["id"].ndim == 1:  # numbered agents
        numbers, agent_of_row = np.unique(rows["id"], return_inverse=True)
        columns["id"] = agent_ids(numbers.tolist())[agent_of_row]
    else:
        columns["id"] = rows["id"]
    return frame_from_columns(stamp, cloud.header.frame_id, columns)


def read_regions(cloud: Message) -> Regions:
    """The regions in a message from the node, whether rclpy or rosbags deserialised it."""
    if is_prediction_table(cloud):
        raise InputError("the cloud holds predictions, not regions")
    names = ROW.names or ()
    given = _rows(cloud, {name: 16 if name == "id" else 1 for name in names})
    rows = np.zeros(len(given), ROW)
    for name in names:
        rows[name] = given[name]
    return Regions(nanoseconds(cloud.header.stamp), cloud.header.frame_id, rows)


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


def _rows(cloud: Message, required: dict[str, int]) -> Array:
    """The cloud as a structured array. `required` gives each needed field's number of values."""
    if not cloud.width * cloud.height:
        return np.zeros(0, ROW)
    fields = {field.name: field for field in cloud.fields}
    if missing := [name for name in required if name not in fields]:
        raise InputError(f"the cloud has no {', '.join(missing)} among {', '.join(fields)}")
    for name, count in required.items():
        field = fields[name]
        if field.count > 1 and (field.count, field.datatype) != (count, _DATATYPES.index("u1")):
            raise InputError(f"the cloud's '{name}' has {field.count} values of an unusable type")
    order = ">" if cloud.is_bigendian else "<"
    try:
        layout: Any = {
            "names": list(fields),
            "formats": [
                (order + _DATATYPES[f.datatype], (f.count,) if f.count > 1 else ())
                for f in fields.values()
            ],
            "offsets": [f.offset for f in fields.values()],
            "itemsize": cloud.point_step,
        }
        shape, data = (cloud.height, cloud.width), np.frombuffer(cloud.data, np.uint8)
        if cloud.height * cloud.width * cloud.point_step > len(data):
            raise ValueError(f"{len(data)} bytes are too few")
        strides = (cloud.row_step, cloud.point_step)
        return np.ndarray(shape, np.dtype(layout), data, 0, strides).reshape(-1)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"the cloud's fields do not fit its data: {error}") from error
