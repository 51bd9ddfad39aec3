"""Agents that were each logged on a clock of their own, brought to common times."""

import numpy as np
import pandas as pd

from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND

_OUT_OF_STEP = 0.1  # the share of steps that a few stray stamps do not reach


def on_one_clock(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Otherwise each message would hold one agent, and no figure would be about the scene.

    A track is moved in time as a whole, and only what is left is interpolated. Interpolating it
    all would smooth the noise and look ahead, which makes regions too small.
    """
    seen = rows[~(rows["lead"] > 0)] if "lead" in rows else rows
    seen = seen[["agent", "stamp"]].drop_duplicates().sort_values(["agent", "stamp"])
    stamps, gaps = seen["stamp"].to_numpy(), np.append(np.diff(seen["stamp"]), 0)
    gaps[(seen["agent"].diff(-1) != 0).to_numpy() | (gaps > MAX_GAP)] = 0  # the track ends
    if not gaps.any():
        return rows
    usual = abs(gaps / np.sort(gaps[gaps > 0])[np.count_nonzero(gaps) // 2] - 1) < 0.5
    period, times = round(gaps[usual].mean()), np.unique(stamps)
    interrupted = np.searchsorted(times, stamps + gaps) - np.searchsorted(times, stamps) > 1
    if interrupted[usual].mean() < _OUT_OF_STEP:
        return rows
    if "lead" in rows:  # a prediction cannot be moved to another time
        notes.append("agents have times of their own, so a message holds only a part of the scene")
        return rows

    starts = np.append(True, gaps[:-1] == 0)
    late = (stamps[starts] - times[0] + period // 2) % period - period // 2
    stamps = stamps - late[starts.cumsum() - 1]
    # Each row yields the ticks from its own stamp to just before its agent's next.
    first, end = (-((times[0] - t) // period) for t in (stamps, stamps + np.maximum(gaps, 1)))
    source = np.repeat(np.arange(len(seen)), end - first)
    ticks = first[source] + np.arange(len(source)) - np.searchsorted(source, source)
    moved = rows.loc[seen.index[source]].assign(stamp=times[0] + ticks * period)
    share = (moved["stamp"].to_numpy() - stamps[source]) / np.maximum(gaps[source], 1)
    for name in {"x", "y", "yaw"} & {*rows}:
        change = rows[name][seen.index[source + (share > 0)]].to_numpy() - moved[name].to_numpy()
        moved[name] += share * (np.angle(np.exp(1j * change)) if name == "yaw" else change)
    notes.append(
        f"agents have times of their own, so each track was moved by up to "
        f"{abs(late).max() / SECOND:.2g} s, to common times {period / SECOND:.3g} s apart"
    )
    return moved[np.minimum(share, 1 - share) * gaps[source] < 0.75 * period]  # a miss stays one
