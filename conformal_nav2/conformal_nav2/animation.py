"""Crossings side by side, from above, as a GIF."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from conformal_nav2.drive import Outcome
from conformal_nav2.robot import RADIUS, TICK
from conformal_nav2.scenes import PERSON, Crossing
from conformal_ros import Regions
from conformal_ros.core.data.regions import outlines
from conformal_ros.display.drawing import BLUE, GREY, INK, ORANGE, RED

_EVERY = 4  # ticks between two pictures


class Run(NamedTuple):
    outcome: Outcome
    tables: list[Regions | None]  # the latest at each tick


def animate(crossing: Crossing, runs: dict[str, Run], path: Path) -> None:
    figure, writer = Figure((8, 3.3)), PillowWriter(fps=round(1 / _EVERY / TICK))
    axes = figure.subplots(1, len(runs))
    figure.subplots_adjust(0.01, 0.01, 0.99, 0.9, 0.03)
    with writer.saving(figure, path, dpi=90):
        for tick in range(0, max(len(run.tables) for run in runs.values()) + 20, _EVERY):
            for ax, (name, run) in zip(axes, runs.items(), strict=True):
                ax.clear()
                _draw(ax, name, crossing, run, min(tick, len(run.tables) - 1))
            writer.grab_frame()


def _draw(ax: Axes, name: str, crossing: Crossing, run: Run, tick: int) -> None:
    path = np.array(run.outcome.trajectory[: tick + 1]) @ [1, 1j, 0, 0]
    people = [crossing.people.at(crossing.time + n * TICK)[1] for n in range(tick + 1)]
    touching = [abs(them - us) < RADIUS + PERSON for them, us in zip(people, path, strict=True)]
    contacts = path[[each.any() for each in touching]]
    if (table := run.tables[tick]) and len(table.rows):
        shapes = list(outlines(table.tubes[:, 1:5].ravel(), 32))
        ax.add_collection(PolyCollection(shapes, facecolors=BLUE, alpha=0.13, linewidths=0))
    for place, touched in zip(people[-1], touching[-1], strict=True):
        ax.add_patch(Circle((place.real, place.imag), PERSON, color=RED if touched else INK))
    ax.plot(path.real, path.imag, color=ORANGE, linewidth=1.2)
    ax.plot(contacts.real, contacts.imag, ".", color=RED)
    ax.plot(crossing.goal.real, crossing.goal.imag, "*", color=GREY, markersize=14)
    ax.add_patch(Circle((path[-1].real, path[-1].imag), RADIUS, color=ORANGE, zorder=3))
    ax.set(xlim=(-5, 5), ylim=(-3.7, 3.7), xticks=[], yticks=[], aspect="equal")
    title = f"{name}: {tick * TICK:.1f} s" + ", contact" * bool(len(contacts))
    ax.set_title(title, loc="left", color=RED if len(contacts) else INK)
