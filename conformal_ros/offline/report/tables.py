"""The figures as tables of text, for the terminal and the report alike."""

import math
from collections.abc import Callable, Mapping

from conformal_ros.display.text_table import Table, render
from conformal_ros.offline.metrics.figures import FIGURES
from conformal_ros.offline.metrics.verdict import (
    Figures,
    is_short,
    percent,
    published_parts,
    shortfall,
)
from conformal_ros.storage.calibration_file import REGIONS


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def figure_table(summary: Figures) -> Table:
    rows = [
        [each.title, *map(percent if each.is_share else number, values)]
        for name, each in FIGURES.items()
        if (values := (summary["overall"][name], summary["with_path"][name]))[0] is not None
    ]
    at_once = percent(summary["all_agents_at_once"])
    at_once_row = ["frames with all agents held at once (not promised)", at_once, ""]
    return [["", "all agents", "with a path"], *rows, at_once_row]


def coverage_table(title: str, rows: Mapping[str, Figures]) -> Table:
    header = [title, "agents", "futures", "target", "coverage", "95% interval", "area m²"]
    return [[*header, "blocked", ""]] + [
        [
            name,
            str(figures["agents"]),
            str(figures["complete_futures"]),
            percent(figures["target"]),
            percent(figures["coverage"]),
            _interval(figures),
            number(figures["area"]),
            percent(figures["blocked"]),
            shortfall(figures),
        ]
        for name, figures in rows.items()
    ]


def _interval(figures: Figures) -> str:
    if figures["interval"]:
        return " to ".join(map(percent, figures["interval"]))
    return "none" if is_short(figures) else "too few agents"


def _tally_table(title: str, rows: Mapping[str, Figures], note: Callable[[Figures], str]) -> Table:
    return [[title, "agents", "trials", "target", "coverage", "95% interval", ""]] + [
        [
            name,
            *(str(figures[key]) for key in ("agents", "trials")),
            *(percent(figures[key]) for key in ("target", "coverage")),
            _interval(figures),
            note(figures),
        ]
        for name, figures in rows.items()
    ]


def _below_target(figures: Figures) -> str:
    return "below the target" if shortfall(figures) else ""


def situation_table(summary: Figures) -> Table:
    return _tally_table("situation (not promised)", summary["by_situation"], _below_target)


def published_tables(summary: Figures) -> list[Table]:
    bounds, costs = (published_parts(summary["published"], promised) for promised in (True, False))
    both = [
        _tally_table("whole bodies in", bounds, shortfall),
        _tally_table("a cost under the agent (not promised)", costs, _below_target),
    ]
    return [table for table in both if table[1:]]


def blocking_table(summary: Figures) -> Table:
    """At up to four leads, the last of which is the horizon."""
    leads, bounds = summary["blocking"]["leads"], summary["blocking"]["bounds"]
    steps = range(len(leads))[:: -math.ceil(len(leads) / 4)][::-1]
    return [["bound", "coverage", *(f"blocked within {leads[k]:g} s" for k in steps)]] + [
        [name, percent(figures["coverage"]), *(percent(figures["blocked"][k]) for k in steps)]
        for name, figures in bounds.items()
    ]


def output_table(summary: Figures) -> Table:
    """Each output has a calibration of its own."""
    outputs = {REGIONS: summary, **summary["other_outputs"]}
    return [["output", "target", "coverage", "borrowed", "fell back"]] + [
        [
            name,
            *(percent(figures["overall"][key]) for key in ("target", "coverage")),
            *(percent(figures["blind_spots"][key]) for key in ("borrowed_share", "fallback_share")),
        ]
        for name, figures in outputs.items()
    ]


def lead_table(summary: Figures) -> Table:
    header = ["lead s", "coverage", "longitudinal ± m", "lateral ± m", "area m²", "mean error m"]
    sizes = ("half_length", "half_width", "area", "error")
    return [header] + [
        [f"{row['lead']:g}", percent(row["coverage"]), *(number(row[name]) for name in sizes)]
        for row in summary["by_lead"]
    ]


def warnings(summary: Figures) -> list[str]:
    """Everything that was lost or refused."""
    blind = summary["blind_spots"]
    problems = [f"{p['latest']} ({p['count']} in all)" for p in blind["input_problems"].values()]
    return [*summary.get("failed", ()), *blind["notes"], *problems]


def console_text(summary: Figures) -> str:
    groups = coverage_table("group", {**summary["by_group"], "all": summary["overall"]})
    tables = [lead_table(summary), blocking_table(summary), situation_table(summary), groups]
    if summary["pooled_classes"]:
        tables.append(coverage_table("class and motion", summary["pooled_classes"]))
    tables += published_tables(summary)
    if len(summary["recordings"]) > 1:
        rows = {recording["name"]: recording["overall"] for recording in summary["recordings"]}
        tables.append(coverage_table("recording", rows))
    if summary["other_outputs"]:
        tables.append(output_table(summary))
    blind, verdict = summary["blind_spots"], summary["verdict"]
    whose = " in the table of regions" if summary["other_outputs"] else ""
    lines = [
        f"Of {blind['predictions']} predictions{whose}, "
        f"{blind['never_resolved']} were never resolved, "
        f"{percent(blind['borrowed_share'])} borrowed "
        f"and {percent(blind['fallback_share'])} fell back."
    ]
    if (loss := summary["with_path"]["pinball_loss"]) is not None:
        lines.append(f"The pinball loss of the predictor's quantiles is {number(loss)} m.")
    lines += [f"Warning: {warning}" for warning in warnings(summary)]
    conclusion = "\n".join([verdict["headline"], *verdict["details"]])
    return "\n\n".join([*map(render, tables), "\n".join(lines), conclusion])
