"""The pictures of the replay report."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from conformal_ros.display.drawing import BLUE, GREY, INK, ORANGE, RED, panels
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.plan_figures import CAUGHT
from conformal_ros.offline.metrics.verdict import (
    Figures,
    is_doubtful,
    is_short,
    is_short_when_complete,
    shortfall,
)


def over_time(summary: Figures) -> Figure:
    figure, (ax, below) = panels(2, 1, 9.6, 3.8, height_ratios=[3, 1])
    bins = summary["over_time"]
    time, weight = _column(bins, "time"), _column(bins, "trials")
    ax.plot(time, _column(bins, "coverage"), color=BLUE, linewidth=1.2)
    ax.scatter(time, _column(bins, "coverage"), 6 + 40 * weight / max(weight.max(), 1), BLUE)
    if summary["overall"]["target"] is not None:
        ax.axhline(summary["overall"]["target"], color=INK, linestyle=":", label="target")
    if summary["skip"] and len(summary["recordings"]) == 1:
        ax.axvspan(
            0, min(summary["skip"], time[-1] + time[0]), color=GREY, alpha=0.2, label="skipped"
        )
    _legend(ax)
    below.bar(time, np.nan_to_num(_column(bins, "uncalibrated")), 1.8 * time[0], color=ORANGE)
    below.set(xlabel="seconds into the recording", ylabel="borrowed\nor fallback", ylim=(0, 1))
    ax.set(ylabel="coverage")
    for panel in (ax, below):
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.set_xlim(0, time[-1] + time[0])
    return figure


def by_group(summary: Figures) -> Figure:
    groups = {"all": summary["overall"], **summary["by_group"], **summary["pooled_classes"]}
    groups = {n: f for n, f in groups.items() if f["coverage"] is not None or is_short(f)}
    figure, (ax,) = panels(1, 1, 9.6, 0.9 + 0.27 * len(groups))
    for row, figures in enumerate(groups.values()):
        colour = BLUE if figures["interval"] else GREY
        colour = RED if is_short(figures) else ORANGE if is_doubtful(figures) else colour
        # Draw the figure that the verdict rests on.
        seen = "_as_far_as_seen" * (is_short(figures) and not is_short_when_complete(figures))
        ax.plot([figures["target"]] * 2, [row - 0.5, row + 0.5], ":", color=INK)
        if interval := figures[f"interval{seen}"]:
            ax.plot(interval, [row, row], color=colour, lw=2)
        ax.plot(figures[f"coverage{seen}"], row, "o", color=colour)
        beside = ax.get_yaxis_transform()
        ax.text(1.01, row, shortfall(figures), color=colour, va="center", transform=beside)
    ax.set_yticks(range(len(groups)), [name.replace("$", r"\$") for name in groups])
    ax.set(xlabel="coverage, with its 95% interval; the dotted line is the target")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.invert_yaxis()
    return figure


def blocking(summary: Figures) -> Figure:
    figure, (by_lead, trade) = panels(1, 2, 9.6, 3.4)
    leads = summary["blocking"]["leads"]
    bounds = summary["blocking"]["bounds"].items()
    for (name, bound), marker in zip(bounds, itertools.cycle("osv^")):
        colour = BLUE if name == "regions" else ORANGE if "lead" in name else GREY
        style: Figures = {"color": colour, "marker": marker, "lw": 1 + (colour == BLUE)}
        by_lead.plot(leads, bound["blocked"], markersize=4, label=name, **style)
        trade.plot(bound["blocked"][-1], bound["coverage"], markersize=7, **style)
    handles, names = by_lead.get_legend_handles_labels()
    trade.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    by_lead.set(title="Paths blocked", xlabel="lead time (s)", ylim=(0, None))
    trade.set(title="Coverage against cost", xlabel=f"paths blocked within {leads[-1]:g} s")
    trade.set(ylabel="coverage")
    trade.margins(0.1)
    trade.set_xlim(left=0)
    for axis in (by_lead.yaxis, trade.xaxis, trade.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def plans(figures: Figures) -> Figure:
    figure, (bands, *trade) = panels(1, 1 + bool(figures.get("rules")), 9.6, 3.4)
    bands.plot([1e-4, 1], [1e-4, 1], ":", color=INK)
    for band in (band for band in figures["bands"] if band["contacts"]):
        colour = BLUE if band["ratio"] else GREY
        bands.plot(max(band["said"], 1e-4), band["touched"], "o", color=colour)
    bands.set(title="Said against happened", xlabel="mean probability", ylabel="touched")
    bands.set(xscale="log", yscale="log")
    for ax in trade:
        for (name, rule), colour in zip(
            figures["rules"].items(), (BLUE, GREY, ORANGE), strict=True
        ):
            ax.plot(rule["curve"]["caught"], rule["curve"]["refused"], color=colour, label=name)
        ax.axvline(CAUGHT, color=INK, linestyle=":")
        ax.set(title="Real paths refused", xlabel="contacts caught", ylim=(0, None))
        _legend(ax)
    for ax in (bands, *trade):
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    return figure


def by_lead(summary: Figures) -> Figure:
    figure, (held, size) = panels(1, 2, 9.6, 3.1)
    steps = summary["by_lead"]
    lead = _column(steps, "lead")
    held.plot(lead, _column(steps, "coverage"), ".-", color=BLUE)
    held.set(title="Coverage of each step", xlabel="lead time (s)")
    size.plot(lead, _column(steps, "half_length"), ".-", color=BLUE, label="half length")
    size.plot(lead, _column(steps, "half_width"), ".--", color=BLUE, label="half width")
    size.plot(lead, _column(steps, "error"), ".-", color=ORANGE, label="predictor's error")
    size.set(title="Mean size (m)", xlabel="lead time (s)", ylim=(0, None))
    _legend(size)
    held.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _column(rows: Sequence[Figures], name: str) -> Array:
    return np.array([row[name] for row in rows], float)


def _legend(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize=9)
