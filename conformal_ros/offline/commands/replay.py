"""`conformal-ros replay`: recordings in, a summary, a report and the regions out."""

import re
import shutil
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from conformal_ros.config.settings import Settings
from conformal_ros.errors import InputError
from conformal_ros.offline.commands.arguments import BAD_INPUT, inputs_of, settings_of, workers_for
from conformal_ros.offline.commands.output import staged, write_json
from conformal_ros.offline.metrics.audit import WORST_MISSES, Findings
from conformal_ros.offline.metrics.summary import Figures, summarise
from conformal_ros.offline.metrics.verdict import HOLDS, SHORT, TOO_LITTLE_DATA
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.report import tables
from conformal_ros.offline.report.pages import replay_report
from conformal_ros.offline.runs.job import Replay
from conformal_ros.offline.runs.workers import Workers

_CHECK = {HOLDS: 0, SHORT: 1, TOO_LITTLE_DATA: 3}


def run(args: Namespace) -> int:
    sources, settings = inputs_of(args, args.inputs), settings_of(args, args.params)
    with workers_for(args, len(sources)) as workers:
        options = {"skip": args.skip, "bags": not args.scheduler, "markers": args.markers}
        summary = evaluate(sources, settings, args.out, workers, **options)
    print(tables.console_text(summary), f"\nReport: {args.out / 'report.html'}", sep="\n")
    if summary["failed"]:
        return BAD_INPUT
    return _CHECK[summary["verdict"]["state"]] if args.check else 0


def evaluate(
    sources: Sequence[Input],
    settings: Settings,
    out: Path,
    workers: Workers,
    *,
    skip: float = 0.0,
    bags: bool = True,
    markers: bool = False,
) -> Figures:
    """Replay each recording from the same start. Returns what it writes to summary.json."""
    with staged("replay", out, ["summary.json", "report.html", "regions"]) as stage:
        alone = len(sources) == 1
        jobs = [
            Replay(
                source,
                settings,
                skip,
                other_alphas=True,
                bag=stage / "regions" / ("" if alone else _bag_name(n, source)) if bags else None,
                markers=markers,
                progress=alone,
            )
            for n, source in enumerate(sources, 1)
        ]
        results = workers.run(jobs)
        replays = [result for result in results if isinstance(result, Findings)]
        failed = [result for result in results if isinstance(result, str)]
        if not replays:
            raise InputError("\n".join(failed))
        for job, result in zip(jobs, results, strict=True):
            if job.bag and isinstance(result, str):
                shutil.rmtree(job.bag, ignore_errors=True)

        total = summarise(replays)
        each = [
            {"name": r.name, **(summarise([r]) if len(replays) > 1 else total)} for r in replays
        ]
        worst = sorted(((r.name, c) for r in replays for c in r.worst), key=lambda c: -c[1].outside)
        summary = {
            **total,
            "worst_misses": [
                {"recording": name, "stamp": c.stamp, "id": c.agent, "metres_outside": c.outside}
                for name, c in worst[:WORST_MISSES]
            ],
            "skip": skip,
            "settings": replays[0].settings.flat(),
            "recordings": each,
            "failed": failed,
        }
        write_json(stage / "summary.json", summary)
        page = replay_report(summary, replays, worst[:WORST_MISSES])
        (stage / "report.html").write_text(page, encoding="utf-8")
    return summary


def _bag_name(number: int, source: Input) -> str:
    return f"{number}_" + re.sub(r"[^\w-]", "_", source.path.resolve().stem)
