"""`conformal-ros compare`: one recording under several settings."""

import contextlib
from argparse import Namespace
from collections.abc import Mapping

from conformal_ros.config.settings import Settings
from conformal_ros.display.text_table import Table, render
from conformal_ros.errors import InputError
from conformal_ros.offline.commands.arguments import BAD_INPUT, inputs_of, settings_of, warn
from conformal_ros.offline.commands.output import staged, write_json
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.metrics.verdict import Figures, percent
from conformal_ros.offline.report import tables
from conformal_ros.offline.report.tables import number
from conformal_ros.offline.runs.job import Replay, starts_cold
from conformal_ros.offline.runs.workers import open_workers
from conformal_ros.storage import calibration_file

BASELINES = {
    "per step": {"coverage": "per_step"},
    "Bonferroni": {"coverage": "bonferroni"},
    "ACI": {"coverage": "bonferroni", "adaptation": "aci"},
}


def run(args: Namespace) -> int:
    candidates = {str(file): settings_of(args, [*args.params, file]) for file in args.files}
    candidates = candidates or baselines(settings_of(args, args.params))
    if args.alphas:
        first = next(iter(candidates.values()))
        candidates = {f"alpha {alpha}": first.updated({"alpha": alpha}) for alpha in args.alphas}
    (source,) = inputs_of(args, [args.input])
    jobs = [
        Replay(source, each, args.skip, cold=starts_cold(each, args.assignments))
        for each in candidates.values()
    ]
    with open_workers(len(jobs), args.jobs, args.scheduler) as workers:
        results = workers.run(jobs)
    if all(isinstance(result, str) for result in results):
        raise InputError(str(results[0]))
    summaries: dict[str, Figures] = {}
    failed, warnings = [], []
    for name, result in zip(candidates, results, strict=True):
        if isinstance(result, str):
            summaries[name] = {"failed": result}
            failed.append(f"{name}: {result}")
        else:
            summaries[name] = {**summarise([result]), "settings": result.settings.flat()}
            warnings += tables.warnings(summaries[name])
    done = {name: summary for name, summary in summaries.items() if "failed" not in summary}
    print(render(comparison_table(done)), render(situation_table(done)), sep="\n\n")
    warn([*failed, *dict.fromkeys(warnings)])
    if args.out:
        with staged("compare", args.out, ["comparison.json"]) as stage:
            write_json(stage / "comparison.json", summaries)
    return BAD_INPUT if failed else 0


def baselines(settings: Settings) -> dict[str, Settings]:
    """These settings, and the methods of the literature: discs that grow with the lead."""
    plain = {"scale": "lead", "shape": "disc", "adaptation": "none"}
    plain |= {"calibration_file": "", "confidence": "0"}
    with contextlib.suppress(InputError):  # the replay reports a file that cannot be used
        plain["horizon"] = str(calibration_file.Start.of(settings).settings.horizon)
    return {"default": settings} | {
        name: settings.updated(plain | method) for name, method in BASELINES.items()
    }


def comparison_table(summaries: Mapping[str, Figures]) -> Table:
    """What alpha bounds depends on `coverage`, so compare rows by their whole futures."""
    coverages = ["target", "reached", "whole futures", "moving"]
    return [
        ["settings", *coverages, "path area m²", "blocked", "refused", "fallback", "verdict"]
    ] + [
        [
            name,
            percent(summary["overall"]["target"]),
            percent(summary["overall"]["coverage"]),
            percent(summary["overall"]["coverage_of_complete_futures"]),
            percent(summary["by_motion"].get("moving", {}).get("coverage_of_complete_futures")),
            number(summary["with_path"]["area"]),
            percent(summary["overall"]["blocked"]),
            percent(summary["plans"]["refused"]),
            percent(summary["blind_spots"]["fallback_share"]),
            summary["verdict"]["state"],
        ]
        for name, summary in summaries.items()
    ]


def situation_table(summaries: Mapping[str, Figures]) -> Table:
    """What each reached in the situations that occurred, in the terms of its own target."""
    each = [summary["by_situation"] for summary in summaries.values()]
    return [["reached in (not promised)", "agents", *summaries]] + [
        [name, str(first["agents"]), *(percent(theirs[name]["coverage"]) for theirs in each)]
        for name, first in each[0].items()
        if any(theirs[name]["agents"] for theirs in each)
    ]
