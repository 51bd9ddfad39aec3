"""`conformal-ros replay`: recordings in, a summary, a report and the regions out."""

import re
import shutil
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from conformal_ros.config.settings import CLASSES
from conformal_ros.errors import InputError
from conformal_ros.offline.commands.arguments import BAD_INPUT, inputs_of, settings_of
from conformal_ros.offline.commands.output import staged, write_json
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.gate import Requirements, sign_off
from conformal_ros.offline.metrics.pictures import WORST_MISSES, Miss
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.metrics.verdict import SHORT, TOO_LITTLE_DATA, Figures
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.report import tables
from conformal_ros.offline.report.pages import replay_report
from conformal_ros.offline.runs.job import Replay, starts_cold
from conformal_ros.offline.runs.workers import Workers, open_workers

_EXIT_CODES = {SHORT: 1, TOO_LITTLE_DATA: 3}  # worst first
_Misses = list[tuple[str, Miss]]  # each with the name of its recording


def run(args: Namespace) -> int:
    sources, settings = inputs_of(args, args.inputs), settings_of(args, args.params)
    required = _requirements(args)
    with (
        open_workers(len(sources), args.jobs, args.scheduler) as workers,
        staged("replay", args.out, ["summary.json", "report.html", "regions"]) as stage,
    ):
        alone, jobs = len(sources) == 1, []
        options = {"markers": args.markers, "progress": alone}
        options["cold"] = starts_cold(settings, args.assignments)
        for number, source in enumerate(sources, 1):
            bag = stage / "regions" / ("" if alone else _bag_name(number, source))
            jobs.append(
                Replay(source, settings, args.skip, bag=None if args.scheduler else bag, **options)
            )
        summary, replays, worst = _evaluate(jobs, workers, required)
        write_json(stage / "summary.json", summary)
    # Drawing takes memory, so the results are in place first, even if the process is killed.
    _write_report(args.out, _shown(summary), replays, worst)
    print(tables.console_text(_shown(summary)), f"\nReport: {args.out / 'report.html'}", sep="\n")
    if summary["failed"]:
        return BAD_INPUT
    states = [summary["verdict"]["state"]] if args.check else []
    states += [summary["sign_off"]["state"]] if required else []
    return next((code for state, code in _EXIT_CODES.items() if state in states), 0)


def _requirements(args: Namespace) -> Requirements | None:
    limits = (
        args.min_coverage,
        args.max_area,
        args.max_blocked,
        args.max_contact_ratio,
        args.max_refused,
    )
    if args.sign_off is None:
        if any(limit is not None for limit in limits):
            raise InputError("--min-coverage and the --max options need --sign-off CLASSES")
        return None
    names = [name.strip().lower() for name in ",".join(args.sign_off).split(",")]
    for name in names:
        if name not in CLASSES:
            raise InputError(
                f"--sign-off: '{name}' is not a class; these are: {', '.join(CLASSES)}"
            )
    return Requirements(tuple(dict.fromkeys(names)), *limits)


def _shown(summary: Figures) -> Figures:
    """For people, a sign-off heads the verdict."""
    if "sign_off" not in summary:
        return summary
    gate, verdict = summary["sign_off"], summary["verdict"]
    details = [*gate["details"], f"Over all classes: {verdict['headline']}", *verdict["details"]]
    return {**summary, "verdict": {**verdict, **gate, "details": details}}


def _evaluate(
    jobs: Sequence[Replay], workers: Workers, required: Requirements | None
) -> tuple[Figures, list[Findings], _Misses]:
    """Run the jobs. Returns the summary, the replays that finished and their worst misses."""
    replays, failed = [], []
    for job, result in zip(jobs, workers.run(jobs), strict=True):
        if isinstance(result, Findings):
            replays.append(result)
        else:
            failed.append(result)
            if job.bag:
                shutil.rmtree(job.bag, ignore_errors=True)
    if not replays:
        raise InputError("\n".join(failed))

    total = summarise(replays)
    each = [{"name": r.name, **(summarise([r]) if len(replays) > 1 else total)} for r in replays]
    misses = [(r.name, miss) for r in replays for miss in r.pictures.worst.values()]
    worst = sorted(misses, key=lambda miss: -miss[1].outside)[:WORST_MISSES]
    summary = {
        **total,
        "worst_misses": [
            {"recording": name, "stamp": c.stamp, "id": c.agent, "metres_outside": c.outside}
            for name, c in worst
        ],
        "skip": jobs[0].skip,
        "settings": replays[0].settings.flat(),
        "recordings": each,
        "failed": failed,
    }
    if required:
        summary["sign_off"] = sign_off(required, replays, summary)
    return summary, replays, worst


def _write_report(folder: Path, summary: Figures, replays: list[Findings], worst: _Misses) -> None:
    try:
        page = replay_report(summary, replays, worst)
    except MemoryError as error:
        raise InputError(
            f"ran out of memory while drawing the report; the results are in "
            f"{folder / 'summary.json'}. For a report, give fewer or shorter recordings"
        ) from error
    with staged("replay", folder, ["report.html"]) as stage:
        (stage / "report.html").write_text(page, encoding="utf-8")


def _bag_name(number: int, source: Input) -> str:
    return f"{number}_" + re.sub(r"[^\w-]", "_", source.path.resolve().stem)
