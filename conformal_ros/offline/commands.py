"""What each offline command does with its arguments. Each returns its exit code."""

import dataclasses
import zipfile
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from conformal_ros import calibration_file
from conformal_ros.core.calibration import score_counts
from conformal_ros.core.engine import Engine
from conformal_ros.core.groups import group_names
from conformal_ros.errors import InputError
from conformal_ros.offline import compare as comparing
from conformal_ros.offline import tables
from conformal_ros.offline.calibrate import calibrate as calibrate_from
from conformal_ros.offline.evaluate import evaluate
from conformal_ros.offline.output import staged, write_json
from conformal_ros.offline.recording import Input
from conformal_ros.offline.verdict import HOLDS, SHORT, TOO_LITTLE_DATA
from conformal_ros.offline.workers import Workers, open_workers
from conformal_ros.parameter_file import load_settings
from conformal_ros.settings import Settings
from conformal_ros.text_table import render

BAD_INPUT = 2
_CHECK = {HOLDS: 0, SHORT: 1, TOO_LITTLE_DATA: 3}


def replay(args: Namespace) -> int:
    sources, settings = _inputs(args, args.inputs), _settings(args, args.params)
    with _workers(args, len(sources)) as workers:
        options = {"skip": args.skip, "bags": not args.scheduler, "markers": args.markers}
        summary = evaluate(sources, settings, args.out, workers, **options)
    print(tables.console_text(summary), f"\nReport: {args.out / 'report.html'}", sep="\n")
    if summary["failed"]:
        return BAD_INPUT
    return _CHECK[summary["verdict"]["state"]] if args.check else 0


def compare(args: Namespace) -> int:
    candidates = {str(file): _settings(args, [*args.params, file]) for file in args.files}
    candidates = candidates or comparing.baselines(_settings(args, args.params))
    with _workers(args, len(candidates)) as workers:
        summaries = comparing.compare(
            _inputs(args, [args.input])[0], candidates, workers, args.skip
        )
    print(render(comparing.comparison_table(summaries)))
    failed = [f"{name}: {s['failed']}" for name, s in summaries.items() if "failed" in s]
    warnings = [w for s in summaries.values() if "failed" not in s for w in tables.warnings(s)]
    _warn([*failed, *dict.fromkeys(warnings)])
    if args.out:
        with staged("compare", args.out, ["comparison.json"]) as stage:
            write_json(stage / "comparison.json", summaries)
    return BAD_INPUT if failed else 0


def calibrate(args: Namespace) -> int:
    if args.out.exists() and not zipfile.is_zipfile(args.out):
        raise InputError(f"{args.out}: exists, and is no calibration; choose another --out")
    if args.out.exists() and not args.force:
        raise InputError(f"{args.out}: exists; choose another --out, or replace it with --force")
    settings = load_settings(
        *args.params, assignments=[*args.assignments, "calibration_file:=being made"]
    )
    result = calibrate_from(_inputs(args, args.inputs), settings)
    calibration_file.save(args.out, result.parts)

    def counts(engine: Engine) -> list[int]:
        sizes = score_counts(engine.calibration)
        return sizes[:, : settings.channels].min(axis=1).tolist()  # type: ignore[no-any-return]

    names = group_names(settings, [source.name for source in result.rolling.sources])
    rows = zip(names, counts(result.rolling), counts(result.split), strict=True)
    table = [[name, str(scores), str(independent)] for name, scores, independent in rows if scores]
    print(render([["group", "scores", "independent scores (for frozen)"], *table]))
    _warn(result.warnings)
    print(f"\nCalibration: {args.out}")
    return 0


def tune(args: Namespace) -> int:
    from conformal_ros.offline.tuning import command  # scikit-learn is slow to import

    sources, settings = _inputs(args, args.inputs), _settings(args, args.params)
    with _workers(args, args.trials * len(sources)) as workers:
        outcome = command.tune(
            sources, settings, args.out, workers, args.trials, args.seed, args.ranges
        )
    print(outcome.text)
    _warn(outcome.failed)
    return BAD_INPUT if outcome.failed else 0


def _inputs(args: Namespace, paths: Sequence[Path]) -> list[Input]:
    """Workers on a cluster have another working folder, so they get absolute paths."""
    seen = set()
    for path in paths:
        if (resolved := path.resolve()) in seen:
            raise InputError(f"{path}: is given twice, so its agents would count twice")
        seen.add(resolved)
        if path.suffix in (".yaml", ".yml") and path.name != "metadata.yaml":
            raise InputError(f"{path}: is not a recording; a parameter file goes after --params")
    return [Input(path.absolute() if args.scheduler else path, args.frame_rate) for path in paths]


def _settings(args: Namespace, files: Sequence[Path]) -> Settings:
    settings = load_settings(*files, assignments=args.assignments)
    if args.scheduler and settings.calibration_file:
        path = calibration_file.path_of(settings).absolute()
        return dataclasses.replace(settings, calibration_file=str(path))
    return settings


def _workers(args: Namespace, jobs: int) -> AbstractContextManager[Workers]:
    return open_workers(jobs, args.jobs, args.scheduler)


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}")
