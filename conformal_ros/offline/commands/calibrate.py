"""`conformal-ros calibrate`: a calibration file from recordings."""

import zipfile
from argparse import Namespace

from conformal_ros.display.text_table import render
from conformal_ros.errors import InputError
from conformal_ros.offline.commands.arguments import inputs_of, settings_of, warn
from conformal_ros.offline.runs.calibration import calibrate
from conformal_ros.storage import calibration_file


def run(args: Namespace) -> int:
    if args.out.exists() and not zipfile.is_zipfile(args.out):
        raise InputError(f"{args.out}: exists, and is no calibration; choose another --out")
    if args.out.exists() and not args.force:
        raise InputError(f"{args.out}: exists; choose another --out, or replace it with --force")
    result = calibrate(inputs_of(args, args.inputs), settings_of(args, args.params))
    calibration_file.save(args.out, result.parts)
    split = result.split.tallies()
    table = [
        [name, f"{tally['scores']:.0f}", f"{split[name]['scores']:.0f}"]
        for name, tally in result.rolling.tallies().items()
        if tally["scores"]
    ]
    print(render([["group", "scores", "independent scores (for frozen)"], *table]))
    warn(result.warnings)
    print(f"\nCalibration: {args.out}")
    return 0
