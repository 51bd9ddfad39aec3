"""Recorded scenes: KITTI's tracks, and pedestrians with Trajectron++'s predictions."""

import functools

import numpy as np
import pandas as pd

from conformal_ros import Engine, Settings
from conformal_ros.core.data.arrays import prediction_columns
from support import needs, wire
from support.streams import AHEAD, RATE, holds

STEP, STEPS = 0.4, 12
LEADS = STEP * np.arange(1, STEPS + 1)


@functools.cache
def kitti():
    """Its rows by frame `n`, with each place `at` as x + iy."""
    table = pd.read_csv(needs.data("data/tracks/kitti.csv"))
    table["n"], table["at"] = (table["t"] * RATE).round().astype(int), table["x"] + 1j * table["y"]
    return table.sort_values("n", kind="stable", ignore_index=True)


def places_after(table, frames):
    """Where the agent of each row is some frames later, or NaN. `frames` may differ by row."""
    places = table.set_index(["id", "n"])["at"]
    return places.reindex(pd.MultiIndex.from_arrays([table["id"], table["n"] + frames])).to_numpy()


def futures_of(table):
    return np.transpose([places_after(table, ahead) for ahead in AHEAD])


def by_frame(table, *columns):
    """Each frame's time, and its part of each column."""
    numbers, starts = np.unique(table["n"], return_index=True)
    parts = (np.split(np.asarray(column), starts[1:]) for column in columns)
    return zip(numbers / RATE, *parts, strict=True)


class Scene:
    def __init__(self, path):
        data = dict(np.load(path))
        self.t, self.ids = data["obs_t"].round(3), data["obs_id"]
        self.places = data["obs_xy"].astype(float) @ [1, 1j]
        self.row_of = {key: row for row, key in enumerate(zip(self.t, self.ids, strict=True))}
        rows = [self.row_of[k] for k in zip(data["pred_t"].round(3), data["pred_id"], strict=True)]
        self.predictions = {}
        for name in ("pred_xy", "pred_cov", "pred_prob"):
            self.predictions[name] = np.full((len(self.t), *data[name].shape[1:]), np.nan)
            self.predictions[name][rows] = data[name]

    def frames(self):
        """Each time, its rows, and the frame that its PointCloud2 decodes to."""
        for now in np.unique(self.t):
            rows = np.flatnonzero(self.t == now)
            paths, covariances, probabilities = (
                column[rows] for column in self.predictions.values()
            )
            columns = prediction_columns(
                self.ids[rows].tolist(),
                np.stack([self.places[rows].real, self.places[rows].imag], axis=1),
                paths,
                LEADS,
                covariances=covariances,
                probabilities=probabilities,
                labels=["pedestrian"] * len(rows),
                sizes=np.full((len(rows), 2), 0.4),
            )
            yield now, rows, wire.frame_of(wire.cloud(now, columns), wire.CLOUD)

    def coverage(self, **settings):
        """Of the complete futures that were predicted, after the first fifth."""
        engine, held = (
            Engine(Settings(horizon=STEP * STEPS, step=STEP, carry_time=0, **settings)),
            [],
        )
        warm = np.quantile(self.t, 0.2)
        for now, rows, frame in self.frames():
            tubes = engine.step(frame).tubes
            agents = np.split(tubes, np.flatnonzero(tubes["mode"][:, 0] == 0)[1:])
            for row, modes in zip(rows, agents, strict=True):
                future = [self.row_of.get((t, self.ids[row])) for t in (now + LEADS).round(3)]
                if now >= warm and None not in future and not modes["flags"][0, 0] & 1:
                    held.append(holds(modes[:, 1:], self.places[future]).any(axis=0).all())
        return np.mean(held)
