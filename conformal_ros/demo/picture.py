"""The demo's picture: one moment on the high street, and coverage over the whole run."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch
from matplotlib.ticker import PercentFormatter

from conformal_ros.core.data.regions import FLAG_SETTING_OFF, outlines
from conformal_ros.demo.grading import Graded, owners
from conformal_ros.display.drawing import BLUE, GREY, INK, ORANGE, RED, panels
from conformal_ros.jit import Array
from conformal_ros.traffic.motion import RATE
from conformal_ros.traffic.roads import LANE
from conformal_ros.traffic.scene import Scene, xy
from conformal_ros.traffic.town import KERB, PAVEMENT, PEDESTRIAN

_MOMENT = 132  # seconds; cars both queue and drive then
_VIEW = 39, 13.5  # metres to each side of the junction
_GREEN, _PURPLE, _ASPHALT, _SLABS, _GRASS = "#1f9468", "#7b4fb3", "#d9dde3", "#f6f2e9", "#e1edd9"
_BODY = np.array([1 + 0.6j, 0.88 + 1j, -0.94 + 1j, -1 + 0.75j])  # the left half, in half-sizes
_WINDSCREEN = np.array([0.55 + 0.72j, 0.22 + 0.6j])
_WINDOW = 10  # seconds that each point of the curves covers


def draw(
    scene: Scene,
    answers: list[Array],
    graded: Graded,
    groups: dict[str, Array],
    target: float,
    shift: float,
) -> Figure:
    figure, (street, history) = panels(2, 1, 10, 6.3, height_ratios=[2.3, 1])
    _street(street)
    _agents(street, scene, answers[_MOMENT * RATE], graded, _MOMENT * RATE)
    _legend(street)
    title = (
        f"Regions for the next {scene.leads[-1]:g} s, sized to hold {target:.0%} of the true paths"
    )
    street.set_title(title, loc="left", fontsize=13, color=INK)
    _history(history, graded, groups, target, shift)
    return figure


def _street(ax: Axes) -> None:
    """Asphalt, with a block of pavement and grass in each corner of the junction."""
    ax.set(xlim=(-_VIEW[0], _VIEW[0]), ylim=(-_VIEW[1], _VIEW[1]), aspect="equal")
    ax.set(xticks=[], yticks=[], facecolor=_ASPHALT)
    ax.spines[:].set_visible(False)
    for turn in (1, -1):  # the street looks the same from both ends
        for corner, way in ((11.5, 1), (-3.5, -1)):
            for inset, colour in ((0, _SLABS), (PAVEMENT, _GRASS)):
                near = turn * complex(corner + way * inset, KERB + inset)
                far = near + turn * complex(way * 60, 30)
                x, y = min(near.real, far.real), min(near.imag, far.imag)
                style = f"round,pad=0,rounding_size={3.5 - inset / 2}"
                ax.add_patch(FancyBboxPatch((x, y), 60, 30, style, fc=colour, ec="#b9c0c9", lw=0.7))
        markings = [([-11, -60], (0, (5, 4)), 1.4), ([-10.5, -10.5 - LANE * 1j], "-", 3)]
        markings += [(np.array([-11, -60]) + side * LANE, "-", 0.9) for side in (1j, -1j)]
        markings += [(x + 1j * (KERB + np.array([1.3, 4])), "-", 4) for x in np.arange(-2, 11, 1.2)]
        for points, dashes, width in markings:
            line = xy(turn * np.array(points)).T
            ax.plot(*line, color="white", ls=dashes, lw=width, solid_capstyle="butt", zorder=1)
    ax.plot([-37, -27], [-12.9, -12.9], color=INK, lw=1.5)
    ax.text(-32, -12.6, "10 m", color=INK, ha="center", va="bottom", fontsize=10)


def _agents(ax: Axes, scene: Scene, tubes: Array, graded: Graded, frame: int) -> None:
    owned = owners(tubes, scene.tracked.ids[frame])
    for agent in np.flatnonzero(graded.complete[frame]):
        own, truth = tubes[owned[:, agent]], graded.truth[frame, agent]
        for tube in own:
            tint = _GREEN if tube["flags"][0] & FLAG_SETTING_OFF else BLUE
            fill, edge = to_rgba(tint, 0.16), to_rgba(tint, 0.7)
            ax.add_collection(
                PolyCollection(list(outlines(tube[1:], 64)), fc=fill, ec=edge, lw=0.6)
            )
        colour = INK if graded.held[frame, agent] else RED
        path = np.append(truth[0], scene.paths[frame, agent, 0])
        ax.plot(*xy(path).T, color=ORANGE, lw=1.8, solid_capstyle="butt", zorder=3)
        ax.plot(*xy(truth).T, ".-", color=colour, lw=0.7, ms=3, zorder=4)
        now = own[0, 0]
        if now["label"] == PEDESTRIAN:
            ax.plot(*xy(truth[0]), "o", color=_PURPLE, mec="white", ms=7, zorder=5)
            continue
        for half, paint in ((_BODY, "#46566b"), (_WINDSCREEN, "#dfeaf5")):
            shape = np.append(half, half[::-1].conj()) / 2
            shape = shape.real * now["body_length"] + 1j * shape.imag * now["body_width"]
            ax.fill(*xy(truth[0] + shape * np.exp(1j * now["body_yaw"])).T, fc=paint, zorder=5)


def _legend(ax: Axes) -> None:
    handles = [
        Line2D([], [], color=_PURPLE, marker="o", ls="", label="pedestrian"),
        Line2D([], [], color=ORANGE, lw=2.4, label="prediction"),
        Patch(fc=to_rgba(BLUE, 0.25), ec=BLUE, label="region per step"),
        Patch(fc=to_rgba(_GREEN, 0.25), ec=_GREEN, label="if it sets off"),
        Line2D([], [], color=INK, marker=".", lw=0.8, label="what happened"),
        Line2D([], [], color=RED, marker=".", lw=0.8, label="a miss"),
    ]
    layout = {"bbox_to_anchor": (0.5, 0), "columnspacing": 1.3, "ncol": len(handles)}
    ax.legend(handles=handles, loc="upper center", frameon=False, fontsize=10.5, **layout)


def _history(
    ax: Axes, graded: Graded, groups: dict[str, Array], target: float, shift: float
) -> None:
    end = len(graded.held) // RATE
    times = np.arange(_WINDOW, end + 1)
    for (name, agents), colour in zip(groups.items(), ("#46566b", _PURPLE), strict=True):
        coverage = [graded.coverage(time - _WINDOW, time, agents) for time in times.tolist()]
        ax.plot(times, coverage, color=colour, lw=1.8, label=name)
    ax.axhline(target, color=INK, linestyle=":", label="target")
    ax.axvspan(shift, end, color=GREY, alpha=0.12, lw=0)
    ax.axvline(_MOMENT, color=GREY, lw=0.9, ymin=0.25)
    ax.text(_MOMENT + 1, 0.8, "the moment above", color=INK, fontsize=9, va="center")
    note = "pedestrians' errors have tripled"
    ax.text(0.99, 0.07, note, transform=ax.transAxes, ha="right", color=INK, fontsize=10.5)
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.set(xlabel="seconds", xlim=(0, end), ylim=(min(ax.get_ylim()[0], 0.6), 1.01))
    title = f"Coverage: inside at every step, over the last {_WINDOW} s"
    ax.set_title(title, loc="left", fontsize=13, color=INK)
    ax.legend(loc="lower left", ncol=3, frameon=False, fontsize=10.5)
