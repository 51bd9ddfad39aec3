"""Generated traffic at 2 Hz, one frame a step. A test's time goes by frames, and not by agents."""

import dataclasses

import numpy as np

from support import wire
from support.streams import AHEAD, CARRIED, holds

EVERY = AHEAD[0]


def thin_csv(traffic, path):
    kept = np.arange(len(traffic.ids))[:, None] % EVERY == 0
    return dataclasses.replace(traffic, ids=np.where(kept, traffic.ids, -1)).write_csv(path)


def thin_bag(traffic, folder):
    raws = (wire.encode(traffic, n, wire.CLOUD) for n in range(0, len(traffic.ids), EVERY))
    return wire.write_bag(folder, [("/objects", wire.CLOUD, raw) for raw in raws])


def thin_miss_rate(traffic, engine):
    """Of complete futures. Every agent must be there in every frame."""
    missed = []
    for n in range(0, len(traffic.ids) - AHEAD[-1], EVERY):
        tubes = engine.step(traffic.frame(n)).tubes
        held = holds(tubes[tubes["flags"][:, 0] & CARRIED == 0, 1:], traffic.places[n + AHEAD].T)
        missed += [*~held.all(axis=1)[traffic.ids[n + AHEAD[-1]] == traffic.ids[n]]]
    return np.mean(missed)
