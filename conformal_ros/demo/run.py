"""Grade what the node published against the traffic itself, and show it."""

from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import PercentFormatter
from tqdm import trange

from conformal_ros.config.settings import Settings
from conformal_ros.demo.drive import running_node
from conformal_ros.demo.traffic import DURATION, RATE, SHIFT, Traffic, generate
from conformal_ros.display.drawing import BLUE, GREY, INK, birds_eye, panels
from conformal_ros.display.text_table import render
from conformal_ros.jit import Array
from conformal_ros.messages.cloud import read_regions
from conformal_ros.offline.commands.output import staged

_PHASES = {
    "learning": (0, 10),
    "calm": (10, SHIFT - 3),  # predictions from then on reach into the shift
    "errors triple": (SHIFT - 3, SHIFT + 10),
    "erratic": (SHIFT + 10, DURATION),
}


class Graded(NamedTuple):
    rows: Array  # (frames, agents, times)
    truth: Array  # the same shape, x + iy
    complete: Array  # (frames, agents) the agent stayed to the horizon
    held: Array  # (frames, agents) and was inside at every step


def run(args: Namespace) -> int:
    settings, traffic = Settings(), generate()
    with staged("demo", args.out, ["demo.png"]) as folder:
        print("Starting the node. The first time, it compiles its kernels for half a minute.")
        with running_node(settings) as stage:
            frames = trange(len(traffic.ids), unit=" messages", leave=False, disable=None)
            rows = np.stack([read_regions(stage.predict(traffic, frame)).tubes for frame in frames])
        graded = _grade(traffic, rows, settings)
        _draw(graded, traffic, settings, folder / "demo.png")
    table = [["phase", "seconds", "target", "coverage", f"radius at {settings.horizon:g} s"]]
    for name, (start, end) in _PHASES.items():
        coverage, radius = _figures(graded, start, end)
        shares = f"{1 - settings.alpha:.1%}", f"{coverage:.1%}"
        table.append([name, f"{start} to {end}", *shares, f"{radius:.2f} m"])
    print(render(table), f"Picture: {args.out / 'demo.png'}", sep="\n\n")
    return 0


def _grade(traffic: Traffic, rows: Array, settings: Settings) -> Graded:
    ahead = np.round(np.arange(settings.steps + 1) * settings.step * RATE).astype(int)
    frames = np.arange(len(rows) - ahead[-1])
    rows, truth = rows[frames], traffic.places[frames[:, None] + ahead].transpose(0, 2, 1)
    error = (truth - rows["x"] - 1j * rows["y"]) * np.exp(-1j * rows["yaw"])
    inside = np.hypot(error.real / rows["half_length"], error.imag / rows["half_width"]) <= 1
    complete = traffic.ids[frames] == traffic.ids[frames + ahead[-1]]
    return Graded(rows, truth, complete, complete & inside.all(axis=2))


def _figures(graded: Graded, start: float, end: float) -> tuple[float, float]:
    """The coverage, and the median radius at the horizon, between two times."""
    span = slice(round(start * RATE), round(end * RATE))
    last = graded.rows[span, :, -1]
    radius = np.median(np.sqrt(last["half_length"] * last["half_width"]))
    return graded.held[span].sum() / graded.complete[span].sum(), float(radius)


def _draw(graded: Graded, traffic: Traffic, settings: Settings, path: Path) -> None:
    figure, (calm, erratic, held, size) = panels(2, 2, 9.6, 6.0, height_ratios=[2.1, 1])
    for ax, second, title in ((calm, SHIFT - 20, "Calm"), (erratic, SHIFT + 50, "Errors tripled")):
        frame = second * RATE
        shown = graded.complete[frame] & (abs(traffic.places[frame].imag) < 9)
        rows, truth = graded.rows[frame, shown], graded.truth[frame, shown]
        paths = truth[:, :1] + traffic.velocities[frame, shown, None] * rows["t"]
        birds_eye(
            ax, rows[:, 1:].ravel(), list(paths), list(truth), list(~graded.held[frame, shown])
        )
        ax.set_aspect("equal", adjustable="box")
        ax.set(title=f"{title}, at {second} s", xlim=(-22, 22), ylim=(-15, 15), xlabel="metres")

    starts = np.arange(5, DURATION - 5, 5)
    coverage, radius = np.array([_figures(graded, start, start + 5) for start in starts.tolist()]).T
    held.plot(starts + 2.5, coverage, color=BLUE)
    held.axhline(1 - settings.alpha, color=INK, linestyle=":")
    held.yaxis.set_major_formatter(PercentFormatter(1, 0))
    held.set(title="Inside at every step (dotted: promised)", ylim=(0, 1.02))
    size.plot(starts + 2.5, radius, color=BLUE)
    size.set(title=f"Radius at {settings.horizon:g} s, in metres", ylim=(0, None))
    for ax in (held, size):
        ax.axvspan(SHIFT, DURATION, color=GREY, alpha=0.12)
        ax.set(xlabel="seconds", xlim=(0, DURATION))
    figure.savefig(path, dpi=110)
