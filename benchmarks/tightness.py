"""The default against plain discs on real tracks, as recorded and as a poor tracker gives them."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from conformal_ros import Settings
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay, replay
from support.needs import SHARED

METHODS = {
    "default": Settings(horizon=3),
    "`scale: lead`, `shape: disc`": Settings(horizon=3, scale="lead", shape="disc"),
}


def degraded(tracks: pd.DataFrame) -> pd.DataFrame:
    """10 cm of noise; and in 0.5% of the rows each, a jump of about 2 m or a new id."""
    random, rows = np.random.default_rng(0), len(tracks)
    spread = np.where(random.random((rows, 1)) < 0.005, 2.0, 0.1)
    x, y = (tracks[["x", "y"]].to_numpy() + spread * random.normal(size=(rows, 2))).T
    switches = pd.Series(random.random(rows) < 0.005).groupby(tracks["id"]).cumsum()
    return tracks.assign(x=x, y=y, id=1000 * tracks["id"] + switches)


def measure() -> list[list[str]]:
    kitti = SHARED / "data/tracks/kitti.csv"
    if not kitti.exists():
        return [["Not measured"], ["../shared/data/tracks is absent"]]
    rows = [
        ["Tracks", "Method", "Coverage", "Between steps too", "Pull-aways", "All at once", "Area"]
    ]
    with tempfile.TemporaryDirectory() as folder:
        degraded(pd.read_csv(kitti)).to_csv(noisy := Path(folder, "noisy.csv"), index=False)
        inputs = {
            "KITTI": kitti,
            "KITTI, degraded": noisy,
            "Argoverse, 15 s": kitti.with_stem("argoverse"),
        }
        for name, path in inputs.items():
            for method, settings in METHODS.items():
                summary = summarise([replay(Replay(Input(path), settings, span=(0.2, 1)))])
                figures = summary["with_path"]
                shares = [figures[f"coverage{n}"] for n in ("", "_between_steps", "_of_pull_aways")]
                shares.append(summary["all_agents_at_once"])
                rows.append(
                    [name, method, *(f"{s:.1%}" for s in shares), f"{figures['area']:.1f} m²"]
                )
    return rows
