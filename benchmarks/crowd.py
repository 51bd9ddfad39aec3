"""The example planner crosses recorded crowds, with calibrated regions or with a fixed margin.

The pedestrians are recordings: they do not see the robot, and can walk into it while it stands.
"""

import numpy as np

from conformal_ros import Engine, RegionReader, Regions, Settings
from examples.crowd_planner import ROBOT, choose_velocity
from support.needs import SHARED
from support.scenes import STEP, Scene

CROSSINGS, DISTANCE, PATIENCE = 60, 8.0, 75  # per scene; metres; cycles
PERSON = 0.2  # radius, in metres
HORIZONS = (0.8, 1.2, 2.4, 4.8)
BOUNDS = [
    *(("margin", m) for m in (0.001, 0.15, 0.3, 0.6)),
    *(("alpha", a) for a in (0.3, 0.1, 0.02)),
]


def tables(frames: list, horizon: float, kind: str, value: float) -> list[Regions]:
    """A fixed margin is a disc around each predicted point."""
    if kind == "alpha":
        engine = Engine(Settings(horizon=horizon, step=STEP, alpha=value))
        return [engine.step(frame) for _, _, frame in frames]
    engine = Engine(Settings(horizon=horizon, step=STEP, scale="lead", shape="disc"))
    regions = [engine.step(frame) for _, _, frame in frames]
    for table in regions:
        table.rows["half_length"] = table.rows["half_width"] = value
    return regions


def crossings(scene: Scene, frames: list) -> list[tuple[int, complex, complex]]:
    """Each passes a place where someone is about to be, after the first fifth of the scene."""
    random, chosen = np.random.default_rng(0), []
    while len(chosen) < CROSSINGS:
        first = random.integers(len(frames) // 5, len(frames) - PATIENCE - 1)
        middle = random.choice(scene.places[frames[first + 8][1]])
        half = DISTANCE / 2 * np.exp(2j * np.pi * random.random())
        unbroken = frames[first + 30][0] - frames[first][0] < 30.5 * STEP
        if unbroken and abs(scene.places[frames[first][1]] - (middle - half)).min() > 1.5:
            chosen.append((first, middle - half, middle + half))
    return chosen


def cross(
    scene: Scene, frames: list, regions: list[Regions], horizon: float, crossing: tuple
) -> tuple:
    """Whether it touched anyone while moving, or at all; its blocked and its total cycles."""
    (first, place, goal), reader = crossing, RegionReader()
    moving = touched = blocked = 0
    for cycle in range(PATIENCE):
        if abs(goal - place) < 0.3:
            return moving, touched, blocked, cycle
        now, rows, _ = frames[first + cycle]
        reader.update(regions[first + cycle])
        velocity = choose_velocity(reader, place, goal, now, horizon) or 0
        later = [scene.row_of.get((round(now + STEP, 3), scene.ids[row]), row) for row in rows]
        shares = np.linspace(0, 1, 9)[:, None]
        people = scene.places[rows] + shares * (scene.places[later] - scene.places[rows])
        contact = abs(people - place - shares * velocity * STEP).min() < ROBOT.radius + PERSON
        moving, touched = moving or (contact and velocity != 0), touched or contact
        blocked += velocity == 0
        place += velocity * STEP
    return moving, touched, blocked, PATIENCE


def measure() -> list[list[str]]:
    results = {(horizon, bound): [] for horizon in HORIZONS for bound in BOUNDS}
    paths = sorted(SHARED.glob("data/trajectron/*.npz"))
    for scene in map(Scene, paths):
        frames = list(scene.frames())
        chosen = crossings(scene, frames)
        for (horizon, bound), found in results.items():
            regions = tables(frames, horizon, *bound)
            found += [cross(scene, frames, regions, horizon, crossing) for crossing in chosen]
    if not paths:
        return [["Not measured"], ["../shared/data/trajectron is absent"]]
    rows = [
        [
            "Horizon",
            "Bound",
            "Contact while moving",
            "Any contact",
            "Blocked cycles",
            "Median time",
            "Never arrived",
        ]
    ]
    for (horizon, (kind, value)), found in results.items():
        moving, touched, blocked, cycles = np.array(found, float).T
        bound = f"α = {value:g}" if kind == "alpha" else f"{round(value, 2):g} m margin"
        shares = [
            f"{share:.1%}"
            for share in (moving.mean(), touched.mean(), blocked.sum() / cycles.sum())
        ]
        rows.append(
            [
                f"{horizon} s",
                bound,
                *shares,
                f"{np.median(cycles) * STEP:.1f} s",
                f"{np.mean(cycles == PATIENCE):.1%}",
            ]
        )
    return rows
