"""The figures as tables of text, for the terminal and the report alike."""

import math
from collections.abc import Callable, Mapping

from conformal_ros.display.text_table import Table
from conformal_ros.offline.metrics.figures import FIGURES
from conformal_ros.offline.metrics.plan_figures import CAUGHT, MIN_CONTACTS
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


def plan_table(plans: Figures) -> Table:
    rows = {f"{100 * b['from']:g} to {100 * b['to']:g}%": b for b in plans["bands"] if b["plans"]}
    header = ["probability of contact", "plans", "contacts", "separate", "said", "touched"]
    return [[*header, "touched / said"]] + [
        [
            name,
            *(str(row[key]) for key in ("plans", "contacts", "separate_contacts")),
            *(f"{row[key]:.2%}" for key in ("said", "touched")),
            " to ".join(f"{end:.2f}" for end in row["ratio_interval"] or ()) or "too few contacts",
        ]
        for name, row in (rows | {"all": plans} if rows else {}).items()
    ]


def plan_text(plans: Figures) -> str:
    """What refusing plans would have cost."""
    separate, clear = f"{plans['separate_contacts']} separate", plans["clear_paths"]
    if not plans["plans"]:
        return f"No plan of {plans['topic'] or 'a recorded agent'} could be judged."
    if plans["topic"]:
        return (
            f"Of {plans['plans']} checks of {plans['topic']}, {percent(plans['over_limit'])} were "
            f"over the limit of {100 * plans['limit']:g}%. That caught {plans['caught']} of the "
            f"{plans['contacts']} that touched someone ({separate}), and refused "
            f"{percent(plans['refused'])} of the {clear} that did not."
        )
    if not plans["rules"]:
        return (
            f"Recorded agents as egos gave {separate} contacts and {clear} clear paths. "
            f"It takes {MIN_CONTACTS} contacts to say how many paths a limit refuses."
        )
    margins = [(r["refused"], name) for name, r in plans["rules"].items() if name != "probability"]
    return (
        f"For recorded egos, a limit of {100 * plans['limit']:.2g}% catches {CAUGHT:.0%} "
        f"of {plans['contacts']} contacts ({separate}), and refuses {percent(plans['refused'])} of "
        f"{clear} real paths. The best margin, a {min(margins)[1].split()[0]} one, refuses "
        f"{percent(min(margins)[0])}."
    )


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
