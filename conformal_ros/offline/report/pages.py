"""Self-contained HTML pages."""

import base64
import io
from collections.abc import Sequence
from importlib.metadata import version

import jinja2
from matplotlib.figure import Figure

from conformal_ros.config.parameter_file import dump_settings
from conformal_ros.core.data.frame import agent_name
from conformal_ros.core.data.method import SECOND
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.pictures import Miss
from conformal_ros.offline.metrics.verdict import Figures, percent
from conformal_ros.offline.report import plots, tables


def render(template: str, **content: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters.update(percent=percent, number=tables.number, png=_png, stamp=_stamp)
    return pages.get_template(template).render(**content)


def replay_report(
    summary: Figures, replays: Sequence[Findings], worst: Sequence[tuple[str, Miss]]
) -> str:
    frames = [(r.name, tubes) for r in replays if (tubes := r.pictures.typical) is not None]
    name, tubes = max(frames, key=lambda frame: len(frame[1]), default=("", None))
    misses = [miss.tubes for _, miss in worst]
    each = {recording["name"]: recording["overall"] for recording in summary["recordings"]}
    return render(
        "replay.html",
        **summary,
        version=version("conformal_ros"),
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
        typical=tubes is not None
        and (name, int(tubes[0, 0]["stamp"]), agent_name(tubes[0, 0]["id"])),
        typical_plot=None if tubes is None else plots.scenes([tubes], 1, 5.2),
        worst=worst,
        worst_plot=plots.scenes(misses, 3, 3 * -(-len(misses) // 3)) if misses else None,
    )


def _png(figure: Figure) -> str:
    """A raster, whose size does not depend on how much is drawn."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _stamp(nanoseconds: int) -> str:
    seconds, rest = divmod(abs(nanoseconds), SECOND)
    return f"{'-' * (nanoseconds < 0)}{seconds}.{rest:09d}"
