"""The engine's input: the agents of one message, with their predicted paths."""

import contextlib
import functools
import hashlib
import uuid
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from conformal_ros.errors import InputError
from conformal_ros.jit import Array, inlined

MAX_AGENTS = 4096
MAX_MODES = 64
MAX_COORDINATE = 1e9  # metres; anything larger is as useless as infinity, and would overflow

AGENT = np.dtype(
    [
        ("id", "u8", (2,)),
        *((name, "f8") for name in ("x", "y", "yaw", "vx", "vy", "length", "width")),  # or NaN
        ("label", "i8"),
        ("first_path", "i8"),
        ("paths", "i8"),
        ("observed", "i8"),  # x, y is where it is at the stamp, not just a point of its path
    ]
)
PATH = np.dtype([("first_point", "i8"), ("points", "i8"), ("probability", "f8")])
_FLOAT = np.dtype(float)
T, X, Y, YAW = range(4)  # the columns of `Frame.points`


@dataclass(frozen=True)
class Frame:
    """One message as arrays. `frame_from_arrays` and `frame_from_columns` build one."""

    stamp: int  # nanoseconds
    frame_id: str
    agents: Array  # (agents,) AGENT
    paths: Array  # (paths,) PATH
    points: Array  # (points, 4): seconds after the stamp, x, y, and yaw or NaN
    covariance: Array | None = None  # (points, 3): xx, xy, yy
    quantiles: Array | None = None  # (points, 4): x_lo, x_hi, y_lo, y_hi
    tracks_only: bool = False  # it comes from a tracker, so the engine predicts
    remark: str = ""  # why its paths had to be left out, if they were
    sent: Array | None = None  # (agents, 3): x, y, z in the message's own frame, if TF moved them

    def __post_init__(self) -> None:
        """Kernels take these on trust. The engine checks the indices."""
        for name, dtype, shape in (
            ("agents", AGENT, self.agents.shape[:1]),
            ("paths", PATH, self.paths.shape[:1]),
            ("points", _FLOAT, (len(self.points), 4)),
            ("covariance", _FLOAT, (len(self.points), 3)),
            ("quantiles", _FLOAT, (len(self.points), 4)),
        ):
            array = getattr(self, name)
            if array is not None and not (
                array.dtype == dtype and array.shape == shape and array.flags.carray
            ):
                raise InputError(
                    f"a frame's {name} must be a contiguous, writable array of shape {shape} and "
                    f"type {dtype}; these have {array.shape} and {array.dtype}"
                )


def fingerprint(frame: Frame) -> int | None:
    """Of its stamp and of the sum of its agents' places, coarsely enough to survive an export.

    One frame in ten has one. The stamp decides which, so a thinned recording keeps its share.
    """
    stamp = b"%.3f" % (frame.stamp / 1e9)
    if zlib.crc32(stamp) % 10 or not len(frame.agents):
        return None
    places = np.array([frame.agents["x"], frame.agents["y"]])
    x, y = places.sum(axis=1, where=abs(places) <= MAX_COORDINATE).tolist()
    text = b"%b %d %.1f %.1f" % (stamp, len(frame.agents), x, y)
    return int.from_bytes(hashlib.blake2b(text, digest_size=7).digest(), "little")


def too_many(what: str, count: int, limit: int) -> InputError:
    return InputError(f"a message has {count} {what}; the limit is {limit}", "too large")


@inlined
def is_place(x: float, y: float) -> bool:
    return (abs(x) <= MAX_COORDINATE) & (abs(y) <= MAX_COORDINATE)


@inlined
def is_angle(yaw: float) -> bool:
    return abs(yaw) <= 1e6


@inlined
def id_hash(key: Array) -> int:
    """24 well-mixed bits of an id, given as two words."""
    mixed = key[0] * np.uint64(0x9E3779B97F4A7C15) ^ key[1]
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(mixed >> np.uint64(40))  # type: ignore[return-value]


def agent_ids(names: Iterable[object]) -> Array:
    """The 16-byte id of each name or UUID, (n, 16): the name in UTF-8, hashed if it is longer."""

    names = list(names)
    try:
        return np.frombuffer(b"".join(map(_id_of, names)), np.uint8).reshape(-1, 16)
    except TypeError:  # the cache takes no arrays or lists
        if (raw := np.array(names, object)).shape != (len(names), 16):
            raise InputError("'ids' must be names, numbers, UUIDs or 16 bytes each") from None
        return raw.astype(np.uint8)


def ids_named(names: Iterable[str]) -> Array:
    """The ids that people could mean by these: as names, or as UUIDs in hex digits."""
    meant: list[object] = list(names := list(names))
    for name in names:
        with contextlib.suppress(ValueError):
            meant.append(uuid.UUID(name))
    return agent_ids(meant)


@functools.lru_cache(4 * MAX_AGENTS, typed=True)
def _id_of(name: object) -> bytes:
    if isinstance(name, uuid.UUID):
        return name.bytes
    if isinstance(name, float | np.floating) and name % 1 == 0:
        name = int(name)
    text = name if isinstance(name, bytes) else str(name).encode()
    if len(text) > 16:
        return hashlib.blake2b(text, digest_size=16).digest()
    return text.ljust(16, b"\0")


def agent_name(agent_id: Array) -> str:
    """An id for people to read: the name that it spells, or else its 32 hex digits.

    >>> agent_name(agent_ids(["bus 7"])[0])
    'bus 7'
    """
    raw = agent_id.tobytes()
    text = raw.rstrip(b"\0").decode(errors="replace")
    return text if text and text.isprintable() and "\ufffd" not in text else raw.hex()
