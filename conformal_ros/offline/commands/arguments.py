"""The arguments that the offline commands share."""

import filecmp
import itertools
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from conformal_ros.config.parameter_file import load_settings
from conformal_ros.config.settings import Settings
from conformal_ros.errors import InputError
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.storage import calibration_file

BAD_INPUT = 2


def inputs_of(args: Namespace, paths: Sequence[Path]) -> list[Input]:
    """Workers on a cluster have another working folder, so they get absolute paths."""
    largest = {path: _largest_file(path) for path in paths}
    for other, path in itertools.combinations(paths, 2):
        if path.resolve() == other.resolve():
            raise InputError(f"{path}: is given twice, so its agents would count twice")
        ours, theirs = largest[path], largest[other]
        if ours and theirs and filecmp.cmp(ours, theirs, shallow=False):
            raise InputError(f"{path}: is a copy of {other}, so its agents would count twice")
    for path in paths:
        if path.suffix.lower() in (".yaml", ".yml") and path.name != "metadata.yaml":
            raise InputError(f"{path}: is not a recording; a parameter file goes after --params")
    table = args.frame_rate, ",".join(args.columns)
    return [Input(path.absolute() if args.scheduler else path, *table) for path in paths]


def _largest_file(path: Path) -> Path | None:
    """The file itself, or a bag's largest. Two bags are copies if those files are equal."""
    bag = path.parent if path.name == "metadata.yaml" else path
    files = [file for file in (bag, *bag.glob("*")) if file.is_file()]
    return max(files, key=lambda file: file.stat().st_size, default=None)


def settings_of(args: Namespace, files: Sequence[Path]) -> Settings:
    settings = load_settings(*files, assignments=args.assignments)
    if args.scheduler and settings.calibration_file:
        path = calibration_file.path_of(settings).absolute()
        return settings.updated({"calibration_file": str(path)})
    return settings


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}")
