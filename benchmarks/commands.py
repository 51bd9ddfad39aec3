"""Whole processes: `calibrate` and `compare` beside a replay, and the memory for a long table."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import process
from benchmarks.load import Load
from benchmarks.replay import write_bag
from benchmarks.timing import HEADER, slower
from support import wire

_AGENTS, _LEADS = 100, np.arange(11) * 0.5


def write_table(path: Path, rows: int) -> Path:
    """The standard load's top modes."""
    load = Load(_AGENTS)
    scenes = [load.next_scene() for _ in range(-(-rows // (_AGENTS * len(_LEADS))))]
    places = np.array([scene.paths[:, 0, : len(_LEADS)] for scene in scenes])
    columns = {
        "t": np.array([scene.stamp / 1e9 for scene in scenes])[:, None, None],
        "id": np.array([s.generations * _AGENTS + np.arange(_AGENTS) for s in scenes])[..., None],
        "class": np.where(load.walks, "pedestrian", "car")[:, None],
        **{"lead": _LEADS, "mode": 0, "probability": 1.0, "x": places.real, "y": places.imag},
    }
    table = {name: np.broadcast_to(c, places.shape).ravel() for name, c in columns.items()}
    pd.DataFrame(table).to_csv(path, index=False)
    return path


def measure() -> list[list[str]]:
    rows = [HEADER]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def replay(recording: Path) -> process.Cost:
            return process.conformal_ros("replay", recording, "--out", folder / "out")

        for seconds, shown in ((8, False), (10, True), (120, True)):  # first, fill the kernel cache
            bag = write_bag(folder / f"bag_{seconds}", wire.OBJECTS, _AGENTS, seconds)
            replayed = replay(bag).seconds
            for command, options in (("calibrate", ["--out", f"{bag}.npz"]), ("compare", [])):
                cost = process.conformal_ros(command, bag, *options)
                if shown:
                    what = f"`{command}`, {seconds} s of the standard load"
                    rows.append(slower(what, cost.seconds, "`replay`", replayed))
        small, large = (
            replay(write_table(folder / "table.csv", count)).megabytes for count in (70_000, 10**6)
        )
    figures = [f"{large:.0f} MB", f"70,000 rows: {small:.0f} MB", f"{large - small:.0f} MB more"]
    return [*rows, ["Peak memory for a table of a million predicted rows", *figures]]
