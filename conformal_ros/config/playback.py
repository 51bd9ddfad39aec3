"""What play.launch.py makes of its arguments: a bag through the node, or a replay at a miss."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import yaml

from conformal_ros.errors import InputError

_LEAD_IN = 3.0  # seconds before the miss


class Playback(NamedTuple):
    player: list[str]  # the arguments of `ros2 bag play`
    view: str  # RViz's configuration
    needs_node: bool


def playback(given: Mapping[str, str], view: str) -> Playback:
    options = ["--rate", given["rate"], "--delay", given["delay"], "--clock", "100"]
    if bool(given["bag"]) == bool(given["replay"]):
        raise InputError("give either bag:=, or replay:= with the folder that a replay wrote")
    if given["bag"]:
        return Playback([given["bag"], *options], view, True)

    miss = _miss(folder := Path(given["replay"]).expanduser(), given["miss"])
    metadata = folder / miss["bag"] / "metadata.yaml"
    if not metadata.is_file() or "/conformal/markers" not in metadata.read_text():
        raise InputError(f"{folder}: has nothing that RViz can draw; replay with --markers")
    rviz = yaml.safe_load(view)
    manager = rviz["Visualization Manager"]
    manager["Global Options"]["Fixed Frame"] = miss["frame_id"]
    manager["Views"]["Current"] |= {"X": float(miss["x"]), "Y": float(miss["y"])}
    options += ["--start-offset", f"{max(float(miss['bag_seconds']) - _LEAD_IN, 0):.2f}"]
    return Playback([str(metadata.parent), *options], yaml.safe_dump(rviz), False)


def _miss(folder: Path, number: str) -> dict[str, str]:
    if not (path := folder / "misses.csv").is_file():
        raise InputError(f"{path}: no such file; replay:= takes the --out folder of a replay")
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            if row.get("miss") == number:
                return row
    raise InputError(f"{path}: has no miss '{number}'; they are numbered from 1, the worst")
