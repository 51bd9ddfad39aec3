"""Play a high street to the node, and report how often its regions held."""

from argparse import Namespace

import numpy as np
from tqdm import trange

from conformal_ros.config.settings import Settings
from conformal_ros.demo.drive import running_node
from conformal_ros.demo.grading import grade
from conformal_ros.demo.picture import draw
from conformal_ros.display.text_table import render
from conformal_ros.messages.cloud import read_regions
from conformal_ros.offline.commands.output import staged
from conformal_ros.traffic.motion import RATE
from conformal_ros.traffic.scene import Predictor, Scene, scene_of
from conformal_ros.traffic.town import PEDESTRIAN, high_street
from conformal_ros.traffic.trackers import Tracker

DURATION, SHIFT = 180, 90  # seconds
_SWERVE = 0.12  # the pedestrians', in m/s per root second
_ERRATIC = 3.0  # its factor after the shift
_PHASES = {
    "learning": (0, 10),
    "calm": (10, SHIFT - 3),  # predictions from then on reach into the shift
    "pedestrians' errors triple": (SHIFT - 3, SHIFT + 10),
    "erratic": (SHIFT + 10, DURATION),
}


def street_scene(settings: Settings) -> Scene:
    random, seconds = np.random.default_rng(0), np.arange(DURATION * RATE)[:, None] / RATE
    motion = high_street(random, DURATION, _SWERVE * np.where(seconds < SHIFT, 1, _ERRATIC))
    leads = settings.step * np.arange(1, settings.steps + 1)
    return scene_of(random, motion, Tracker(), Predictor(), leads)


def run(args: Namespace) -> int:
    scene = street_scene(settings := Settings(horizon=3))
    with staged("demo", args.out, ["demo.png"]) as folder:
        print("Starting the node. The first time, it compiles its kernels for half a minute.")
        with running_node(settings) as stage:
            frames = trange(len(scene.paths), unit=" messages", leave=False, disable=None)
            answers = [read_regions(stage.predict(scene, frame)).tubes for frame in frames]
        graded, walks = grade(scene, answers), scene.motion.labels == PEDESTRIAN
        moves = scene.motion.velocities.any(axis=0)  # parked cars would flatter the coverage
        groups = {"vehicles": moves & ~walks, "pedestrians": walks}
        draw(scene, answers, graded, groups, 1 - settings.alpha, SHIFT).savefig(
            folder / "demo.png", dpi=130
        )
    table = [["phase", "seconds", "agents", "target", "coverage"]]
    table[0].append(f"radius at {settings.horizon:g} s")
    for phase, (start, end) in _PHASES.items():
        for name, agents in groups.items():
            shares = f"{1 - settings.alpha:.1%}", f"{graded.coverage(start, end, agents):.1%}"
            radius = graded.median_radius(start, end, agents)
            table.append([phase, f"{start} to {end}", name, *shares, f"{radius:.2f} m"])
    print(render(table), f"Picture: {args.out / 'demo.png'}", sep="\n\n")
    return 0
