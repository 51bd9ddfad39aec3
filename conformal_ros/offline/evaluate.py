"""`conformal-ros replay`: recordings in, a summary, a report and the regions out."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from conformal_ros.errors import InputError
from conformal_ros.offline.audit import WORST_MISSES, Findings
from conformal_ros.offline.output import staged, write_json
from conformal_ros.offline.recording import Input
from conformal_ros.offline.replay import Replay
from conformal_ros.offline.report import replay_report
from conformal_ros.offline.summary import Figures, summarise
from conformal_ros.offline.workers import Workers
from conformal_ros.settings import Settings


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
