"""A planner crosses recorded crowds, always on the fastest plan that is under a limit."""

from collections import deque
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.crossings import PATIENCE, Crowd
from benchmarks.crowd import CROSSINGS, SEED
from benchmarks.perception import SETUPS, perceived
from conformal_ros import Engine, RegionReader
from conformal_ros.planning.books import Correction, touches
from examples.crowd_planner import ARRIVED, LEADS, ROBOT, advance, candidates
from support.needs import SHARED
from support.scenes import STEP, Scene

LIMITS = (0.01, 0.03, 0.1)
WAIT = 9  # cycles until a plan is judged: the engine's horizon


def watched(scene: Scene, setup: str) -> dict[int, tuple[RegionReader, np.ndarray]]:
    """By frame, a reader of its table, and its outcomes. A frame that seems a repeat has none."""
    engine, readers = Engine(keep_outcomes=True), {}
    for n, frame in enumerate(perceived(scene, setup)):
        if (answer := engine.step(frame)).state != "repeated":
            readers[n] = RegionReader()
            readers[n].update(answer)
    engine.restart()
    tubes = engine.take_outcomes().reshape(-1, engine.settings.steps + 1)
    outcomes = np.split(tubes, np.searchsorted(tubes["message"][:, 0], range(2, len(readers) + 1)))
    return {n: (readers[n], each) for n, each in zip(readers, outcomes, strict=True)}


def totals(path: Path, setup: str) -> np.ndarray:
    """For each limit, without and with the correction: plans, the sum said, and contacts."""
    crowd, found = Crowd(scene := Scene(path)), np.zeros((len(LIMITS), 2, 3))
    frames, crossings = watched(scene, setup), crowd.crossings(CROSSINGS, SEED)
    for (i, limit), corrects in product(enumerate(LIMITS), (0, 1)):
        correction, waiting = Correction(), deque()
        for first, place, goal in zip(
            crossings.first, *(c[:, None] for c in crossings[1:]), strict=True
        ):
            velocity = 0 * place
            for n in range(first, first + PATIENCE):
                if abs(goal - place) <= ARRIVED:
                    break
                if n not in frames:  # without fresh regions the robot stands
                    velocity = 0 * place
                    continue
                targets, poses, delays = (each[:, 0] for each in candidates(place, velocity, goal))
                now, (reader, outcomes) = crowd.times[n], frames[n]
                said = correction.raised(reader.contact_probability(poses, now + LEADS, now, ROBOT))
                best = np.where(said < limit, delays, 1e3 + said).argmin()
                touched = touches(outcomes, LEADS, poses[best, None], ROBOT)[0]
                if said[best] < limit:  # or it is boxed in, and takes the least bad way
                    found[i, corrects] += 1, said[best], touched
                waiting.append((said[best], touched))
                if corrects and len(waiting) > WAIT:
                    correction.record(*waiting.popleft())
                way, velocity = advance(velocity, targets[best], STEP)
                place = place + way
    return found


def measure() -> list[list[str]]:
    if not (paths := sorted(SHARED.glob("data/trajectron/*.npz"))):
        return [["Not measured"], ["../shared/data/trajectron is absent"]]
    with ProcessPoolExecutor() as pool:
        found = np.array([*pool.map(totals, *zip(*product(paths, SETUPS), strict=True))])
    by_setup = found.reshape(len(paths), len(SETUPS), *found.shape[1:]).sum(axis=0)
    rows = [["Limit", "Correction", "Plans", "Said", "Touched", "Ratio", "In the worst perception"]]
    for (i, limit), corrects in product(enumerate(LIMITS), (0, 1)):
        each = by_setup[:, i, corrects]
        plans, said, touched = each.sum(axis=0)
        shares = [f"{count / plans:.2%}" for count in (said, touched)]
        ratios = [f"{ratio:.2f}" for ratio in (touched / said, (each[:, 2] / each[:, 1]).max())]
        rows.append([f"{limit:.0%}", ("no", "yes")[corrects], f"{plans:,.0f}", *shares, *ratios])
    return rows
