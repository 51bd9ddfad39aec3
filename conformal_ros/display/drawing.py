"""The look that all pictures share, and the bird's-eye view of regions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from conformal_ros.core.data.regions import outlines
from conformal_ros.jit import Array

BLUE, ORANGE, RED, INK, GREY = "#2a6fb0", "#d98313", "#c4302b", "#1d2733", "#8a94a0"


def panels(
    rows: int, columns: int, width: float, height: float, **layout: object
) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=layout).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(color=GREY, labelsize=9)
        ax.grid(color="#e8ebef", linewidth=0.7)
        ax.set_axisbelow(True)
    return figure, axes


def birds_eye(
    ax: Axes,
    regions: Array,
    paths: Sequence[Array],
    truths: Sequence[Array],
    missed: Sequence[bool],
) -> None:
    """Draw table rows, predicted paths and true ones. Paths are x + iy, from the agent on."""

    def lines(tracks: Sequence[Array]) -> list[Array]:
        return [np.stack([track.real, track.imag], axis=1) for track in tracks]

    colours = [RED if miss else INK for miss in missed]
    fill, edge = (0.16, 0.44, 0.69, 0.07), (0.16, 0.44, 0.69, 0.45)
    shapes = PolyCollection(
        list(outlines(regions, 48)), facecolors=[fill], edgecolors=[edge], lw=0.6
    )
    ax.add_collection(shapes)
    ax.add_collection(LineCollection(lines(paths), colors=ORANGE, linewidths=1.1, linestyles="--"))
    ax.add_collection(LineCollection(lines(truths), colors=colours, linewidths=1.3))
    steps = np.concatenate([truth[1:] for truth in truths])
    ax.scatter(
        steps.real, steps.imag, 5, np.repeat(colours, [len(t) - 1 for t in truths]), zorder=3
    )
    starts = np.array([truth[0] for truth in truths])
    ax.scatter(starts.real, starts.imag, 22, "white", edgecolors=colours, zorder=4)
    ax.set_aspect("equal", adjustable="datalim")
    ax.autoscale_view()
