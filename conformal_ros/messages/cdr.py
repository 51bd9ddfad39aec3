"""Just enough of the CDR wire format for the messages that are too large to build as objects."""

import struct

from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError

LITTLE_ENDIAN = b"\x00\x01\x00\x00"
PREFIX = len(LITTLE_ENDIAN)  # alignment counts from the end of it


def read_header(raw: bytes) -> tuple[int, str, int]:
    """The stamp and frame of a message that starts with a header, and the offset after it."""
    if len(raw) < PREFIX + 12:
        raise cut_short(raw)
    if raw[:2] != LITTLE_ENDIAN[:2]:
        raise InputError(f"the encoding is {raw[:2].hex()}; only little-endian CDR can be read")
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
        padding = (PREFIX - len(self._bytes)) % struct.calcsize(code)
        return self.raw(struct.pack(f"<{padding}x{len(values)}{code}", *values))

    def string(self, text: str) -> "Writer":
        data = text.encode() + b"\0"
        return self.numbers("I", len(data)).raw(data)

    def time(self, nanoseconds: int) -> "Writer":
        return self.numbers("i", *divmod(nanoseconds, SECOND))

    def header(self, stamp: int, frame_id: str) -> "Writer":
        return self.time(stamp).string(frame_id)

    def raw(self, data: bytes) -> "Writer":
        self._bytes += data
        return self

    def finish(self) -> bytes:
        return bytes(self._bytes)
