"""`conformal-ros replay`: recordings in, a summary, a report and the regions out."""

import re
import shutil
from argparse import Namespace
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.errors import InputError
from conformal_ros.offline.commands.arguments import BAD_INPUT, inputs_of, settings_of
from conformal_ros.offline.commands.output import staged, write_json
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.gate import Requirements, sign_off
from conformal_ros.offline.metrics.moments import NAMED
from conformal_ros.offline.metrics.situations import SITUATIONS
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.metrics.sums import PULLING_AWAY
from conformal_ros.offline.metrics.verdict import SHORT, TOO_LITTLE_DATA, Figures
from conformal_ros.offline.recordings.hashes import sha256
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.report.brief import console_text
from conformal_ros.offline.report.misses import listed, write_csv
from conformal_ros.offline.report.pages import replay_report
from conformal_ros.offline.runs.job import Replay, starts_cold
from conformal_ros.offline.runs.workers import Workers, open_workers
from conformal_ros.storage.calibration_file import path_of

_EXIT_CODES = {SHORT: 1, TOO_LITTLE_DATA: 3}  # worst first
_OUTPUTS = ["summary.json", "misses.csv", "report.html", "regions"]


def run(args: Namespace) -> int:
    sources, settings = inputs_of(args, args.inputs), settings_of(args, args.params)
    required = _requirements(args)
    drives = [sources] if args.one_drive else [[source] for source in sources]
    with (
        open_workers(len(drives), args.jobs, args.scheduler) as workers,
        staged("replay", args.out, _OUTPUTS) as stage,
    ):
        jobs = _jobs(args, drives, settings, stage)
        calibration = path_of(settings)
        hashes = {str(calibration): sha256(calibration)} if calibration.is_file() else {}
        replays, bags, failed = _results(jobs, workers)
        summary = _summary(replays, jobs[0], failed, hashes)
        if required:
            summary["sign_off"] = sign_off(required, replays, summary)
        misses = listed(replays, [str(bag.relative_to(stage)) if bag else "" for bag in bags])
        write_json(stage / "summary.json", summary)
        write_csv(stage / "misses.csv", misses)
    # Drawing takes memory, so the results are in place first, even if the process is killed.
    _write_report(args.out, _shown(summary), replays, misses)
    print(console_text(_shown(summary)), f"\nReport: {args.out / 'report.html'}", sep="\n")
    if failed:
        return BAD_INPUT
    states = [summary["verdict"]["state"]] if args.check else []
    states += [summary["sign_off"]["state"]] if required else []
    return next((code for state, code in _EXIT_CODES.items() if state in states), 0)


def _jobs(
    args: Namespace, drives: Sequence[Sequence[Input]], settings: Settings, stage: Path
) -> list[Replay]:
    alone, cold = len(drives) == 1, starts_cold(settings, args.assignments)
    return [
        Replay(
            first,
            settings,
            args.skip,
            bag=None if args.scheduler else stage / "regions" / ("" if alone else _name(n, first)),
            markers=args.markers,
            progress=alone,
            cold=cold,
            later=tuple(later),
            scenes=tuple(args.scene),
        )
        for n, (first, *later) in enumerate(drives, 1)
    ]


def _requirements(args: Namespace) -> Requirements | None:
    limits = (
        args.min_coverage,
        args.max_area,
        args.max_blocked,
        args.max_contact_ratio,
        args.max_refused,
    )
    if args.sign_off is None:
        if args.situations or any(limit is not None for limit in limits):
            raise InputError(
                "--min-coverage, --situations and the --max options need --sign-off CLASSES"
            )
        return None
    classes = _names("--sign-off", args.sign_off, "class", CLASSES)
    situations = _names("--situations", args.situations, "situation", [*SITUATIONS, PULLING_AWAY])
    return Requirements(classes, *limits, situations)


def _names(option: str, given: Sequence[str], kind: str, known: Sequence[str]) -> tuple[str, ...]:
    """Letter case does not matter, and a hyphen or an underscore can stand for a space."""

    def plain(name: str) -> str:
        return re.sub(r"[-_ ]+", " ", name.strip().lower())

    meaning, typed = {plain(name): name for name in known}, [n for g in given for n in g.split(",")]
    for name in typed:
        if plain(name) not in meaning:
            raise InputError(f"{option}: '{name}' is not a {kind}; these are: {', '.join(known)}")
    return tuple(dict.fromkeys(meaning[plain(name)] for name in typed))


def _shown(summary: Figures) -> Figures:
    """For people, a sign-off heads the verdict."""
    if "sign_off" not in summary:
        return summary
    gate, verdict = summary["sign_off"], summary["verdict"]
    details = [*gate["details"], f"Over all classes: {verdict['headline']}", *verdict["details"]]
    return {**summary, "verdict": {**verdict, **gate, "details": details}}


def _results(
    jobs: Sequence[Replay], workers: Workers
) -> tuple[list[Findings], list[Path | None], list[str]]:
    """Run the jobs. Returns the replays that finished, their bags, and why the others failed."""
    replays, bags, failed = [], [], []
    for job, result in zip(jobs, workers.run(jobs), strict=True):
        if isinstance(result, Findings):
            replays.append(result)
            bags.append(job.bag)
        else:
            failed.append(result)
            if job.bag:
                shutil.rmtree(job.bag, ignore_errors=True)
    if not replays:
        raise InputError("\n".join(failed))
    return replays, bags, failed


def _summary(
    replays: Sequence[Findings], job: Replay, failed: list[str], calibration: dict[str, str]
) -> Figures:
    total, found = summarise(replays), {s.moment.key for r in replays for s in r.scenes}
    total["blind_spots"]["notes"] += [
        f"--scene {words}: no agent has that id, or no message is within 1 s of that stamp"
        for words in job.scenes or ()
        if (NAMED, words) not in found
    ]
    each = [{"name": r.name, **(summarise([r]) if len(replays) > 1 else total)} for r in replays]
    inputs = {name: digest for replay in replays for name, digest in replay.hashes.items()}
    return {
        **total,
        "skip": job.skip,
        "settings": replays[0].settings.flat(),
        "version": version("conformal_ros"),
        "sha256": {"inputs": inputs, "calibration": calibration},
        "recordings": each,
        "failed": failed,
    }


def _write_report(
    folder: Path, summary: Figures, replays: list[Findings], misses: pd.DataFrame
) -> None:
    try:
        page = replay_report(summary, replays, misses)
    except MemoryError as error:
        raise InputError(
            f"ran out of memory while drawing the report; the results are in "
            f"{folder / 'summary.json'}. For a report, give fewer or shorter recordings"
        ) from error
    with staged("replay", folder, ["report.html"]) as stage:
        (stage / "report.html").write_text(page, "utf-8", "backslashreplace")


def _name(number: int, source: Input) -> str:
    return f"{number}_" + re.sub(r"[^\w-]", "_", source.path.resolve().stem)
