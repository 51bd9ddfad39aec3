"""Coverage by place, on a grid that gets coarser as the recordings get wider.

A *visit* is one agent's predictions from one cell within one minute. Those overlap, so a visit
counts as one piece of evidence, with the share of them that missed.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from conformal_ros.health import UNLIKELY, chance
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.verdict import Figures

_FINEST, _MOST_CELLS = 2, 400  # metres; occupied cells
_VISIT = ["frame", "column", "row", "agent", "minute", "label"]
_SUMS = ["trials", "misses"]


class Places:
    """Attributes: `cell`, its side in metres; `visits`, with _VISIT and _SUMS."""

    def __init__(self) -> None:
        self.cell, self.visits = _FINEST, pd.DataFrame(0, [], _VISIT + _SUMS)

    def add(self, futures: pd.DataFrame) -> None:
        tried = futures.loc[futures["trials"] > 0, ["frame", "agent", "label", "x", "y", *_SUMS]]
        cells = {"column": tried.pop("x") // self.cell, "row": tried.pop("y") // self.cell}
        rows = tried.assign(**cells, minute=futures["elapsed"][tried.index] // 60)
        self.visits, factor = _fitted(pd.concat([self.visits, rows.astype(np.int32)]), _VISIT)
        self.cell *= factor


def maps(recordings: Sequence[tuple[str, list[str], Places]], alphas: Array) -> list[Figures]:
    """One for each frame, from each recording's name, frames and places.

    Odometry starts anew with every drive, so each recording has its own map of that.
    """
    cell, parts = max(places.cell for *_, places in recordings), []
    for number, (name, frames, places) in enumerate(recordings):
        own = f" of {name}" * (len(recordings) > 1)
        names = np.array([frame + own * frame.endswith("odom") for frame in frames], object)
        visits = _coarser(places.visits, cell // places.cell)
        parts.append(visits.assign(frame=names[visits["frame"].to_numpy(int)], recording=number))
    visits, factor = _fitted(pd.concat(parts), [*_VISIT, "recording"])
    visits["missed"] = visits["misses"] / visits["trials"]
    visits["alpha"] = alphas[visits["label"].to_numpy(int)]
    cells = visits.groupby(["frame", "column", "row"], as_index=False).agg(
        visits=("missed", "size"), missed=("missed", "mean"), alpha=("alpha", "mean")
    )
    found: dict[str, list[Figures]] = {}
    for each in cells.itertuples():
        unlikely = chance(each.missed, each.visits, each.alpha) < UNLIKELY / len(cells)
        corner = {"x": each.column * cell * factor, "y": each.row * cell * factor}
        figures = {"visits": each.visits, "coverage": 1 - each.missed, "short": unlikely}
        found.setdefault(each.frame, []).append(corner | figures)
    return [{"frame": name, "cell": cell * factor, "cells": its} for name, its in found.items()]


def _fitted(visits: pd.DataFrame, keys: list[str]) -> tuple[pd.DataFrame, int]:
    """Summed on a grid with few enough cells, and how many times as coarse that is."""
    cells, factor = visits[["column", "row"]].drop_duplicates(), 1
    while len(_coarser(cells, factor).drop_duplicates()) > _MOST_CELLS:
        factor *= 2
    return _coarser(visits, factor).groupby(keys, as_index=False, sort=False).sum(), factor


def _coarser(rows: pd.DataFrame, factor: int) -> pd.DataFrame:
    return rows.assign(column=rows["column"] // factor, row=rows["row"] // factor)
