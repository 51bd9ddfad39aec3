"""Just enough of CDR, the wire format of ROS 2, to read and write messages without objects."""

import struct
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, inlined

LITTLE_ENDIAN = b"\x00\x01\x00\x00"
PREFIX = len(LITTLE_ENDIAN)  # alignment counts from the end of it


class Wire(NamedTuple):
    """A message after its prefix, viewed as each type that it holds."""

    u8: Array
    u32: Array
    f32: Array
    f64: Array


@inlined
def wire_of(raw: Array) -> Wire:
    u8 = raw[PREFIX:]
    words, doubles = u8[: len(u8) & -4], u8[: len(u8) & -8]
    return Wire(u8, words.view(np.uint32), words.view(np.float32), doubles.view(np.float64))


@inlined
def aligned(at: int, size: int) -> int:
    return (at + size - 1) & -size


def check_encoding(raw: bytes) -> None:
    if len(raw) < PREFIX:
        raise cut_short(raw)
    if raw[:2] != LITTLE_ENDIAN[:2]:
        raise InputError(f"the encoding is {raw[:2].hex()}; only little-endian CDR can be read")


def read_header(raw: bytes) -> tuple[int, str, int]:
    """The stamp and frame of a message that starts with a header, and the offset after it."""
    check_encoding(raw)
    if len(raw) < PREFIX + 12:
        raise cut_short(raw)
    seconds, nanoseconds, length = struct.unpack_from("<iII", raw, PREFIX)
    if PREFIX + 12 + length > len(raw):
        raise cut_short(raw)
    frame_id = raw[PREFIX + 12 : PREFIX + 11 + min(length, 256)].decode(errors="replace")
    return seconds * SECOND + nanoseconds, frame_id, 12 + length


def cut_short(raw: bytes) -> InputError:
    return InputError(f"a message of {len(raw)} bytes is cut short or has an unknown layout")


class Writer:
    """Serialises fields in order."""

    def __init__(self) -> None:
        self._bytes = bytearray(LITTLE_ENDIAN)

    def numbers(self, code: str, *values: float) -> "Writer":
        """Values of one `struct` type."""
        return self.align(struct.calcsize(code)).raw(struct.pack(f"<{len(values)}{code}", *values))

    def align(self, size: int) -> "Writer":
        return self.raw(bytes((PREFIX - len(self._bytes)) % size))

    def string(self, text: str) -> "Writer":
        data = text.encode() + b"\0"
        return self.numbers("I", len(data)).raw(data)

    def time(self, nanoseconds: int) -> "Writer":
        return self.numbers("i", *divmod(nanoseconds, SECOND))

    def header(self, stamp: int, frame_id: str) -> "Writer":
        return self.time(stamp).string(frame_id)

    def raw(self, data: bytes | memoryview) -> "Writer":
        self._bytes += data
        return self

    def finish(self) -> bytes:
        return bytes(self._bytes)
