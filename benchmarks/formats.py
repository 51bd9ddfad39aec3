"""The standard load's agents in every other input format, patched into templates for speed."""

from collections.abc import Callable

import numpy as np

from benchmarks.load import PROBABILITIES, TIMES, Scene
from conformal_ros.core.data.arrays import prediction_columns
from support import trackers, wire

Encoder = Callable[[Scene], bytes]
# Marks that show where a template has its stamps, positions, velocities and rotations.
_SECONDS, _PLACE, _VELOCITY, _TURN = 1_234_567_891, 12345.625, 23456.625, 34567.625
_HEADER = wire.header(_SECONDS)


class _Template:
    def __init__(self, raw: bytes, kind: str = "<f8") -> None:
        self._raw, size = bytearray(raw), np.dtype(kind).itemsize
        self._numbers = np.frombuffer(self._raw, kind, (len(raw) - 4) // size, 4)
        self._marks = [np.flatnonzero(self._numbers == m) for m in (_PLACE, _VELOCITY, _TURN)]
        self._words = np.frombuffer(self._raw, "<i4", len(raw) // 4)
        self._stamps = np.flatnonzero(self._words == _SECONDS)

    def filled(self, stamps: int | np.ndarray, *pairs: np.ndarray) -> bytes:
        """Each mark and the number after it take the two parts of a complex number."""
        self._words[self._stamps], self._words[self._stamps + 1] = np.divmod(stamps, 10**9)
        for at, values in zip(self._marks, pairs, strict=False):
            if len(at):
                self._numbers[at], self._numbers[at + 1] = values.real.flat, values.imag.flat
        return bytes(self._raw)


def _z_and_w(yaws: np.ndarray) -> np.ndarray:
    return np.sin(yaws / 2) + 1j * np.cos(yaws / 2)


def _xy(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)


def arrays(walks: np.ndarray, scene: Scene) -> dict[str, object]:
    """The arguments of `frame_from_arrays` and `prediction_cloud`."""
    return {
        "ids": (np.arange(len(walks)) + len(walks) * scene.generations).tolist(),
        "positions": _xy(scene.places),
        "paths": _xy(scene.paths[:, :, 1:]),
        "leads": TIMES[1:],
        "probabilities": np.tile(PROBABILITIES, (len(walks), 1)),
        "labels": np.where(walks, 7, 1),
        "velocities": _xy(scene.velocities),
        "yaws": np.angle(scene.velocities),
        "sizes": np.tile([4.0, 2.0], (len(walks), 1)),
    }


def table(walks: np.ndarray, shuffled: bool = False) -> Encoder:
    rows = len(walks) * len(PROBABILITIES) * len(TIMES)
    order = np.random.default_rng(0).permutation(rows) if shuffled else slice(None)

    def encode(scene: Scene) -> bytes:
        columns = prediction_columns(**arrays(walks, scene))
        return wire.cloud(scene.stamp / 1e9, {name: c[order] for name, c in columns.items()})

    return encode


def trajectory(agents: int, velocities: bool) -> Encoder:
    """Of the top modes."""
    poses = [{"translation": {"x": _PLACE}, "rotation": {"z": _TURN}}] * agents
    twists = [{"linear": {"x": _VELOCITY}}] * agents * velocities
    points = [
        {"time_from_start": wire.time(t), "transforms": poses, "velocities": twists} for t in TIMES
    ]
    content = {"joint_names": [f"id{n}" for n in range(agents)], "points": points}
    template = _Template(wire.serialise(wire.TRAJECTORY, {"header": _HEADER, **content}))

    def encode(scene: Scene) -> bytes:
        yaws = scene.yaws[:, 0].T
        speeds = abs(scene.velocities) * np.exp(1j * yaws)
        return template.filled(scene.stamp, scene.paths[:, 0].T, speeds, _z_and_w(yaws))

    return encode


def path() -> Encoder:
    """Of the first agent's top mode."""
    pose = {"position": {"x": _PLACE}, "orientation": {"z": _TURN}}
    poses = [{"header": _HEADER, "pose": pose}] * len(TIMES)
    template = _Template(wire.serialise(wire.PATH, {"header": _HEADER, "poses": poses}))
    leads = np.append(0, TIMES * 10**9).astype(int)
    return lambda scene: template.filled(
        scene.stamp + leads, scene.paths[0, 0], scene.velocities, _z_and_w(scene.yaws[0, 0])
    )


def tracks(type_name: str, walks: np.ndarray) -> Encoder:
    """In the frame of a lidar on the robot that `robot` moves."""
    marks = (_PLACE, 0, 0), (_VELOCITY, 0, 0), (0, 0, _TURN, 0)
    agents = [trackers.Track(n, *marks, car=not walking) for n, walking in enumerate(walks)]
    raw = trackers.tracks(type_name, _SECONDS, agents, "lidar")
    template = _Template(raw, "<f4" if type_name == trackers.ZED else "<f8")

    def encode(scene: Scene) -> bytes:
        places, velocities = scene.places - _robot_at(scene.stamp), scene.velocities
        own = abs(velocities) if type_name == wire.TRACKED else velocities
        return template.filled(scene.stamp, places, own, _z_and_w(np.angle(velocities)))

    return encode


LIDAR = trackers.tf(0, ("base_link", "lidar", (0, 0, 1, 0, 0, 0, 1)))


def robot(stamp: int) -> bytes:
    """A message of TF."""
    place = _robot_at(stamp)
    return trackers.tf(stamp / 1e9, ("odom", "base_link", (place.real, place.imag, 0, 0, 0, 0, 1)))


def _robot_at(stamp: int) -> complex:
    return 383_000 + 3_948_000j + stamp / 1e9
