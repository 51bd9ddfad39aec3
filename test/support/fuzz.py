"""NUMBA_BOUNDSCHECK=1 python -m support.fuzz COUNT: mutated messages through readers and engine."""

import contextlib
import random
import struct
import sys

import numba
import numpy as np

from conformal_ros import Engine, InputError, Settings
from conformal_ros.messages.geometry import in_own_frame
from conformal_ros.messages.readers import READERS, reader_for
from conformal_ros.messages.tf import TfReader, Transforms
from conformal_ros.offline.recordings.definitions import known_definitions
from support import trackers, wire
from support.streams import crowd
from support.wire import agent, objects, path

WORDS = [struct.pack("<I", n) for n in (0, 1, 2, 7, 64, 65, 4097, 2**31 - 1, 2**31, 2**32 - 1)]
WORDS += [struct.pack("<d", x) for x in (np.nan, np.inf, -np.inf, 1e308, -1e9, 5e-324)]


def original(type_name):
    if type_name in trackers.TYPES and type_name != wire.TRACKED:
        return trackers.tracks(
            type_name, 1, [trackers.Track(n, (n, 2, 0), (1, 0, 0)) for n in (1, 2)]
        )
    if not type_name.endswith("Objects"):
        return wire.encode(crowd(1, 2), 1, type_name)
    predicted, polygon = (
        "Predicted" in type_name,
        {"type": 2, "footprint": {"points": [{"x": 1}] * 3}},
    )
    paths = [[path(range(4)), path([0, 1j], 0.1, 0.3), path([])], []] if predicted else [None] * 2
    return objects(
        1, [agent("a", 0, paths[0], 2), agent("b", 9, paths[1], shape=polygon)], "map", type_name
    )


def mutated(raw, stamp, lots):
    data = bytearray(raw)
    if stamp:
        data[4:12] = struct.pack("<iI", *divmod(stamp, 10**9))
    telling = [at for at in range(0, len(raw), 4) if any(raw[max(at - 8, 0) : at + 12])]
    for _ in range(lots.randint(1, 3)):
        at, kind = min(lots.choice(telling), len(data)), lots.random()
        if kind < 0.15:
            del data[lots.randrange(len(raw)) :]
        elif kind < 0.25:
            data[at : at + lots.randint(0, 8)] = lots.randbytes(lots.randint(0, 8))
        else:
            word = lots.choice(WORDS) if kind < 0.7 else lots.randbytes(4)
            data[at : at + len(word)] = word
    return bytes(data)


def main(count):
    assert numba.config.BOUNDSCHECK
    lots, engine, accepted = random.Random(0), Engine(Settings(window=100)), 0
    kinds = [*READERS, *trackers.TYPES, wire.ODOMETRY]
    readers = {kind: reader_for(known_definitions, kind, "/a", engine.settings) for kind in kinds}
    originals, transforms = {kind: original(kind) for kind in kinds}, Transforms()
    read_tf = TfReader(known_definitions, transforms, static=False)
    link = trackers.tf(1, ("map", "odom", (1, 2, 3, 0, 0, 0, 1)))
    for n in range(count):
        with contextlib.suppress(InputError):
            read_tf(mutated(link, 0, lots))
            assert np.isfinite(transforms.pose("odom", "map")).all()
        kind = lots.choice(kinds)
        raw = mutated(originals[kind], n * 10**7 * (kind != trackers.MARKERS), lots)
        try:
            if not (frame := readers[kind](raw, in_own_frame)):
                continue
            rows = engine.step(frame).rows
        except InputError:
            continue
        accepted += 1
        assert all(np.isfinite(rows[name]).all() for name in rows.dtype.names), (n, rows)
        assert (rows["half_length"] > 0).all()
        assert (rows["half_width"] > 0).all()
    print(f"{accepted} accepted {count - accepted} refused")


if __name__ == "__main__":
    main(int(sys.argv[1]))
