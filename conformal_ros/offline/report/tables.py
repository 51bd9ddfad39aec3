"""The figures as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping

from conformal_ros.display.text_table import Table, render
from conformal_ros.offline.metrics.verdict import Figures, percent, shortfall
from conformal_ros.storage.calibration_file import REGIONS


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def coverage_table(title: str, rows: Mapping[str, Figures]) -> Table:
    header = [title, "agents", "futures", "target", "coverage", "95% interval", "area m²", ""]
    return [header] + [
        [
            name,
            str(figures["agents"]),
            str(figures["complete_futures"]),
            percent(figures["target"]),
            percent(figures["coverage"]),
            " to ".join(map(percent, figures["interval"]))
            if figures["interval"]
            else "too few agents",
            number(figures["area"]),
            shortfall(figures),
        ]
        for name, figures in rows.items()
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
    tables = [lead_table(summary), groups]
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
