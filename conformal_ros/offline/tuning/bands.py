"""Coverage and cost against each parameter, with J+GP bands from the random design alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from conformal_ros.display.drawing import BLUE, INK, ORANGE, panels
from conformal_ros.jit import Array
from conformal_ros.offline.tuning.search import LEAST_COST, surrogate
from conformal_ros.offline.tuning.space import Space
from conformal_ros.offline.tuning.trials import Trial

BAND_ALPHA = 0.1
MIN_DESIGN = 9  # with fewer random trials, the bands are infinite
_SETTINGS_AVERAGED = 60


def label(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(label, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def parameter_plot(space: Space, trials: Sequence[Trial], seed: int, cost: str) -> Figure:
    names = [name for name, allowed in space.ranges.items() if len(set(allowed)) > 1]
    figure, axes = panels(max(len(names), 1), 2, 9.6, 2.2 * max(len(names), 1))
    design = [trial for trial in trials if trial.origin == "random"]
    others = space.draw(np.random.default_rng([seed, 1]), _SETTINGS_AVERAGED)
    for column, measure in enumerate(("coverage", "cost")):
        model, y = None, np.array([getattr(trial, measure) for trial in design])
        if len(design) >= MIN_DESIGN:
            x = space.coordinates([trial.point for trial in design])
            model = surrogate(x, np.log(y + LEAST_COST) if column else y)
        for name, ax in zip(names, axes[column::2], strict=False):
            grid, numeric = space.grid(name), space.is_number(name)
            if model:
                slices = [space.coordinates([{**p, name: value} for p in others]) for value in grid]
                ends = np.array([model.interval(x, BAND_ALPHA) for x in slices])
                ends = np.exp(ends) - LEAST_COST if column else ends
                _band(ax, grid if numeric else None, ends[:, 0].min(axis=1), ends[:, 1].max(axis=1))
                _band(ax, grid if numeric else None, *ends.mean(axis=2).T)
            for trial in trials:
                value = trial.point[name] if numeric else grid.index(trial.point[name])
                colour = BLUE if trial.origin == "random" else ORANGE
                ax.plot(value, getattr(trial, measure), ".", color=colour)
            ax.set(xlabel=name, ylabel=cost if column else measure)
            if numeric:
                ax.set_xscale("log")
                ax.set_xticks(sorted({*grid[::4], grid[-1]}))
                ax.xaxis.set(
                    major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter()
                )
            else:
                ax.set_xticks(range(len(grid)), [label(value) for value in grid])
            if not column:
                ax.axhline(1 - space.start.alpha, color=INK, linestyle=":")
                ax.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _band(ax: Axes, numbers: list[Any] | None, low: Array, high: Array) -> None:
    if numbers:
        ax.fill_between(numbers, low, high, color=BLUE, alpha=0.13, linewidth=0)
    else:
        ax.bar(range(len(low)), high - low, 0.5, low, color=BLUE, alpha=0.13)
