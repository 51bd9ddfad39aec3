"""Self-contained HTML pages."""

import base64
import io
from collections.abc import Sequence
from importlib import resources

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from conformal_ros.config.parameter_file import dump_settings
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.verdict import Figures, percent
from conformal_ros.offline.report import brief, plots, tables
from conformal_ros.offline.report.misses import MOST_LISTED, explorer, stamp_text


def render(template: str, **content: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters.update(percent=percent, png=_png, stamp=stamp_text)
    return pages.get_template(template).render(**content)


def replay_report(summary: Figures, replays: Sequence[Findings], misses: pd.DataFrame) -> str:
    each = {recording["name"]: recording["overall"] for recording in summary["recordings"]}
    return render(
        "replay.html",
        **summary,
        warnings=tables.warnings(summary),
        parameters=dump_settings(replays[0].settings),
        figure_table=tables.figure_table(summary),
        recording_table=tables.coverage_table("recording", each),
        group_table=tables.coverage_table("group", summary["by_group"]),
        class_table=tables.coverage_table("class", summary["by_class"]),
        motion_table=tables.coverage_table("motion", summary["by_motion"]),
        output_table=tables.output_table(summary),
        pooled_table=tables.coverage_table("class and motion", summary["pooled_classes"]),
        situation_table=tables.situation_table(summary),
        published_tables=tables.published_tables(summary),
        blocking_table=tables.blocking_table(summary),
        blocking_plot=plots.blocking(summary) if summary["blocking"]["paths"] else None,
        plan_text=tables.plan_text(summary["plans"]),
        plan_table=tables.plan_table(summary["plans"]),
        plan_plot=plots.plans(summary["plans"]) if summary["plans"]["ratio"] else None,
        lead_table=tables.lead_table(summary),
        time_plot=plots.over_time(summary),
        group_plot=plots.by_group(summary),
        lead_plot=plots.by_lead(summary),
        key_figures=brief.key_figures(summary),
        findings=brief.findings(summary),
        explorer=explorer(replays, misses),
        most_listed=MOST_LISTED,
        scripts=_scripts(),
    )


def _scripts() -> dict[str, str]:
    """By the name under which they import each other."""
    files = resources.files(__package__).joinpath("scripts").iterdir()
    return {f.name.removesuffix(".js"): _url("text/javascript", f.read_bytes()) for f in files}


def _png(figure: Figure) -> str:
    """A raster, whose size does not depend on how much is drawn."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    return _url("image/png", image.getvalue())


def _url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
