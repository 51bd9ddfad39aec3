"""`conformal-ros tune`: search, test the winner on data that the search never saw, and report."""

import dataclasses
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from conformal_ros.config.parameter_file import dump_settings
from conformal_ros.display.text_table import Table, render
from conformal_ros.errors import InputError
from conformal_ros.offline.commands.arguments import BAD_INPUT, inputs_of, settings_of, warn
from conformal_ros.offline.commands.output import staged, write_json
from conformal_ros.offline.metrics.verdict import percent
from conformal_ros.offline.report.pages import render as render_page
from conformal_ros.offline.report.tables import number
from conformal_ros.offline.runs.job import starts_cold
from conformal_ros.offline.runs.workers import open_workers
from conformal_ros.offline.tuning.bands import BAND_ALPHA, MIN_DESIGN, label, parameter_plot
from conformal_ros.offline.tuning.search import finalists, search
from conformal_ros.offline.tuning.space import Space, read_ranges
from conformal_ros.offline.tuning.trials import HELD_OUT, Bench, Trial

_TRIALS = "trials.json"
_COSTS = {"area": "area (m²)", "blocking": "share of paths blocked"}


def run(args: Namespace) -> int:
    sources, start, out = inputs_of(args, args.inputs), settings_of(args, args.params), args.out
    if start.calibration_file and not starts_cold(start, args.assignments):
        raise InputError("a calibration fits one setting only: tune with -p calibration_file:=none")
    space = Space(start, read_ranges(args.ranges, start.speed_bands))
    done: dict[int, Trial] = {}
    try:
        with (
            open_workers(args.trials * len(sources), args.jobs, args.scheduler) as workers,
            staged("tune", out, [_TRIALS, "params.yaml", "report.html"]) as stage,
        ):
            bench = Bench(sources, start.updated({"calibration_file": ""}), workers, args.minimise)
            search(space, bench, args.trials, args.seed, done)
            trials = _write_trials(stage / _TRIALS, done)
            text = _conclude(space, bench, trials, args.seed, stage)
    except BaseException:
        if done:  # an earlier run's files stay together
            name = f"interrupted_{_TRIALS}" if (out / "params.yaml").exists() else _TRIALS
            with staged("tune", out, [name]) as stage:
                _write_trials(stage / name, done)
            print(f"The {len(done)} finished trials are in {out / name}")
        raise
    print(f"{text}\n\nParameters: {out / 'params.yaml'}\nReport: {out / 'report.html'}")
    warn(bench.failed)
    return BAD_INPUT if bench.failed else 0


def _write_trials(path: Path, done: Mapping[int, Trial]) -> list[Trial]:
    trials = [done[i] for i in sorted(done)]
    write_json(path, [dataclasses.asdict(trial) for trial in trials])
    return trials


def judge(winner: Trial | None, start: Trial | None) -> tuple[bool, str]:
    """Whether the winner beats the start on the held-out data, and why."""
    if winner is None:
        return False, "it could not be measured there"
    if winner.margin < 0:
        too = ", as did the starting ones" if start and start.margin < 0 else ""
        return False, f"it missed the coverage target there, or fell back too often{too}"
    if start is None or start.margin < 0:
        return True, "the starting ones missed the coverage target there, or fell back too often"
    if winner.rank < start.rank:
        return True, "their regions cost less"
    return False, "its regions cost no less"


def _conclude(space: Space, bench: Bench, trials: list[Trial], seed: int, stage: Path) -> str:
    if not trials:
        raise InputError(
            "\n".join(["no trial left the fallback bound: too little data", *bench.failed])
        )
    ((_, start),) = bench.run([{}], "held out", HELD_OUT)
    rows = {"start, searched part": bench.start, "start, held out": start}
    for place, best in enumerate(finalists(trials, space.start.alpha), 1):
        ((_, held_out),) = bench.run([best.point], "held out", HELD_OUT)
        rows |= {f"finalist {place}, searched part": best, f"finalist {place}, held out": held_out}
        improved, reason = judge(held_out, start)
        if held_out and held_out.margin >= 0:
            break
    changes = {k: v for k, v in best.point.items() if v != getattr(space.start, k)}
    headline = (
        f"The tuned settings beat the starting ones on data that the search never saw: {reason}."
        if improved
        else "The last finalist did not beat the starting settings on data that the search never "
        f"saw: {reason}. So the starting settings are kept."
    )
    parameters = dump_settings(space.start.updated(changes) if improved else space.start)
    (stage / "params.yaml").write_text(parameters, encoding="utf-8")

    verdict = _table(rows)
    page = render_page(
        "tuning.html",
        improved=improved,
        headline=headline,
        recordings=[source.path for source in bench.sources],
        warnings=bench.failed,
        verdict_table=verdict,
        parameters=parameters,
        plot=parameter_plot(space, trials, seed, _COSTS[bench.minimise]),
        cost=_COSTS[bench.minimise],
        design=sum(trial.origin == "random" for trial in trials),
        min_design=MIN_DESIGN,
        band_alpha=BAND_ALPHA,
        trial_table=_table(
            {f"{n} {t.origin}": t for n, t in enumerate(trials, 1)}, list(space.ranges)
        ),
    )
    (stage / "report.html").write_text(page, encoding="utf-8")
    changed = "; ".join(f"{name}: {label(value)}" for name, value in changes.items())
    return (
        f"Finalist {place}: {changed or 'the starting settings'}\n\n{render(verdict)}\n\n{headline}"
    )


def _table(trials: Mapping[str, Trial | None], parameters: Sequence[str] = ()) -> Table:
    return [["", *parameters, "coverage", "moving", "fallback", "area m²", "blocked"]] + [
        [
            name,
            *(label(trial.point[parameter]) for parameter in parameters),
            percent(trial.coverage),
            percent(trial.moving_coverage),
            percent(trial.fallback),
            number(trial.area),
            percent(trial.blocked),
        ]
        for name, trial in trials.items()
        if trial
    ]
