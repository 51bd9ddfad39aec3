"""The look that all pictures share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
