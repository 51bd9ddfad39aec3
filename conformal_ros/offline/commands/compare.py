"""`conformal-ros compare`: one recording under several settings."""

from argparse import Namespace
from collections.abc import Mapping

from conformal_ros.config.settings import Settings
from conformal_ros.display.text_table import Table, render
from conformal_ros.errors import InputError
from conformal_ros.offline.commands.arguments import (
    BAD_INPUT,
    inputs_of,
    settings_of,
    warn,
    workers_for,
)
from conformal_ros.offline.commands.output import staged, write_json
from conformal_ros.offline.metrics.summary import Figures, summarise
from conformal_ros.offline.metrics.verdict import percent
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.report import tables
from conformal_ros.offline.report.tables import number
from conformal_ros.offline.runs.job import Replay
from conformal_ros.offline.runs.workers import Workers

BASELINES = {
    "per step": {"coverage": "per_step"},
    "Bonferroni": {"coverage": "bonferroni"},
    "ACI": {"coverage": "bonferroni", "adaptation": "aci"},
}


def run(args: Namespace) -> int:
    candidates = {str(file): settings_of(args, [*args.params, file]) for file in args.files}
    candidates = candidates or baselines(settings_of(args, args.params))
    with workers_for(args, len(candidates)) as workers:
        summaries = compare(inputs_of(args, [args.input])[0], candidates, workers, args.skip)
    print(render(comparison_table(summaries)))
    failed = [f"{name}: {s['failed']}" for name, s in summaries.items() if "failed" in s]
    warnings = [w for s in summaries.values() if "failed" not in s for w in tables.warnings(s)]
    warn([*failed, *dict.fromkeys(warnings)])
    if args.out:
        with staged("compare", args.out, ["comparison.json"]) as stage:
            write_json(stage / "comparison.json", summaries)
    return BAD_INPUT if failed else 0


def baselines(settings: Settings) -> dict[str, Settings]:
    """These settings, and the methods of the literature: discs that grow with the lead."""
    plain = {"scale": "lead", "shape": "disc", "adaptation": "none"}
    plain |= {"calibration_file": "", "confidence": "0"}
    return {"default": settings} | {
        name: settings.updated(plain | method) for name, method in BASELINES.items()
    }


def compare(
    source: Input, candidates: Mapping[str, Settings], workers: Workers, skip: float = 0.0
) -> dict[str, Figures]:
    results = workers.run([Replay(source, settings, skip) for settings in candidates.values()])
    if all(isinstance(result, str) for result in results):
        raise InputError(str(results[0]))
    return {
        name: {"failed": result}
        if isinstance(result, str)
        else {**summarise([result]), "settings": result.settings.flat()}
        for name, result in zip(candidates, results, strict=True)
    }


def comparison_table(summaries: Mapping[str, Figures]) -> Table:
    """Whole futures are the common measure, since alpha may bound another thing in each."""
    coverages = ["target", "reached", "whole futures", "moving"]
    return [["settings", *coverages, "path area m²", "fallback", "verdict"]] + [
        [
            name,
            percent(summary["overall"]["target"]),
            percent(summary["overall"]["coverage"]),
            percent(summary["overall"]["coverage_of_complete_futures"]),
            percent(summary["by_motion"].get("moving", {}).get("coverage_of_complete_futures")),
            number(summary["with_path"]["area"]),
            percent(summary["blind_spots"]["fallback_share"]),
            summary["verdict"]["state"],
        ]
        for name, summary in summaries.items()
        if "failed" not in summary
    ]
