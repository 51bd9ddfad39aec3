"""`conformal-ros calibrate`: a calibration file from recordings."""

import zipfile
from argparse import Namespace

from conformal_ros.config.parameter_file import load_settings
from conformal_ros.core.calibration.groups import group_names
from conformal_ros.core.calibration.thresholds import score_counts
from conformal_ros.core.engine import Engine
from conformal_ros.display.text_table import render
from conformal_ros.errors import InputError
from conformal_ros.offline.commands.arguments import inputs_of, warn
from conformal_ros.offline.runs.calibration import calibrate
from conformal_ros.storage import calibration_file


def run(args: Namespace) -> int:
    if args.out.exists() and not zipfile.is_zipfile(args.out):
        raise InputError(f"{args.out}: exists, and is no calibration; choose another --out")
    if args.out.exists() and not args.force:
        raise InputError(f"{args.out}: exists; choose another --out, or replace it with --force")
    settings = load_settings(
        *args.params, assignments=[*args.assignments, "calibration_file:=being made"]
    )
    result = calibrate(inputs_of(args, args.inputs), settings)
    calibration_file.save(args.out, result.parts)

    def counts(engine: Engine) -> list[int]:
        sizes = score_counts(engine.calibration)
        return sizes[:, : settings.channels].min(axis=1).tolist()  # type: ignore[no-any-return]

    names = group_names(settings, [source.name for source in result.rolling.sources])
    rows = zip(names, counts(result.rolling), counts(result.split), strict=True)
    table = [[name, str(scores), str(independent)] for name, scores, independent in rows if scores]
    print(render([["group", "scores", "independent scores (for frozen)"], *table]))
    warn(result.warnings)
    print(f"\nCalibration: {args.out}")
    return 0
