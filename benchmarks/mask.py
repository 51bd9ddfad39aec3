"""The crossings of crowd.py, by a planner that sees only a keepout mask, as Nav2 does."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.crossings import Crowd
from benchmarks.perception import SETUPS, perceived, regions
from conformal_ros import Regions
from conformal_ros.planning.graded_mask import Robot, graded_mask
from conformal_ros.planning.keepout import KEEP_OUT, Mask, keepout_mask
from examples.crowd_planner import LEADS, ROBOT, TOP_SPEED
from support.needs import SHARED
from support.scenes import Scene

CROSSINGS, SEED, RESOLUTION = 40, 1, 0.1
# The planner's weight on the mean of a mask along a path.
WALL = "Swept to 1 s; stop if no path is clear, as Nav2 does"
WEIGHTS = {WALL: 1e4, "Swept to 1 s; take the least bad path": 1e4, "Graded": 150}


def mean_along(mask: Mask, poses: np.ndarray) -> np.ndarray:
    index = np.floor((poses[..., :2] - (mask.x, mask.y)) / mask.resolution).astype(int)
    inside = ((index >= 0) & (index < mask.cells.shape[::-1])).all(axis=-1)
    flat = index[..., 1] * mask.cells.shape[1] + index[..., 0]
    return (inside * mask.cells.take(flat, mode="clip")).mean(axis=-1) / KEEP_OUT


def rate(kind: str, table: Regions, places: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    if kind == "Graded":
        robots = [Robot(place, TOP_SPEED, ROBOT.radius) for place in places]
        masks = [graded_mask([table], table.stamp, r, 2.5, RESOLUTION, 1) for r in robots]
    else:
        masks = [keepout_mask([table], 1.0, RESOLUTION, 1, ROBOT.radius)] * len(places)

    def risk(poses: np.ndarray) -> np.ndarray:
        by_robot = poses.reshape(-1, len(masks), len(LEADS), 3).swapaxes(0, 1)
        costs = np.stack([*map(mean_along, masks, by_robot)], axis=1)
        if kind == WALL:
            costs = np.ceil(costs)
            costs[0] = np.minimum(costs[0], 0.5)  # the first option is to stop
        return costs

    return risk


def outcomes(path: Path, setup: str) -> list[np.ndarray]:
    crowd, tables = Crowd(scene := Scene(path)), regions(perceived(scene, setup))
    crossings = crowd.crossings(CROSSINGS, SEED)
    return [
        crowd.cross(crossings, (weight,), lambda n, at, kind=kind: rate(kind, tables[n], at))[:, 0]
        for kind, weight in WEIGHTS.items()
    ]


def measure() -> list[list[str]]:
    if not (paths := sorted(SHARED.glob("data/trajectron/*.npz"))):
        return [["Not measured"], ["../shared/data/trajectron is absent"]]
    with ProcessPoolExecutor() as pool:
        jobs = zip(*product(paths, SETUPS), strict=True)
        found = np.array([*pool.map(outcomes, *jobs)])
    # The set-ups share their crossings, so only a crossing's mean over them is independent.
    by_scene = found.reshape(len(paths), len(SETUPS), *found.shape[1:]).mean(axis=1)
    found = np.concatenate(by_scene, axis=-1)
    rows = [["Mask", "Avoidable contacts", "Mean time"]]
    means, errors = found.mean(axis=-1), 1.96 * found.std(axis=-1) / found.shape[-1] ** 0.5
    for kind, mean, error in zip(WEIGHTS, means, errors, strict=True):
        rows.append(
            [kind, f"{mean[0]:.1%} ± {100 * error[0]:.1f}", f"{mean[1]:.1f} ± {error[1]:.1f} s"]
        )
    return rows
