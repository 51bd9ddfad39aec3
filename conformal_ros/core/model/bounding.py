"""From a frame's paths to its table: all that a planner waits for, in one compiled call."""

import math

from conformal_ros.core.calibration.sizing import Origin, size_regions
from conformal_ros.core.calibration.thresholds import Calibration
from conformal_ros.core.data.regions import tabulate
from conformal_ros.core.model.resampling import Paths, most_modes, resample
from conformal_ros.jit import Array, Record, kernel


@kernel
def bound(
    agents: Array,
    given: Paths,
    origin: Origin,
    tracks: Array,
    calibration: Calibration,
    method: Record,
    predictions: Array,
    regions: Array,
    table: Array,
) -> tuple[int, int, int]:
    """Fill `regions` and `table` for the agents' `predictions`.

    Returns how much of each is used, and how many agents are at a guess: a point of another time.
    """
    stride = first = rows = guessed = 0
    for agent in agents:
        stride += most_modes(agent, method)
    for i in range(len(agents)):
        agent, p = agents[i], predictions[i]
        p.message, p.first_region, p.stride, p.kept = origin.message, first, stride, 0
        first += most_modes(agent, method)
        resample(agent, given, method, p, regions)
        if p.modes:
            size_regions(agent, origin, tracks, calibration, method, p, regions)
            rows += tabulate(method, p, regions, table[rows:])
            guessed += p.pathless and math.isnan(p.seen_at)
    return stride * method.steps, rows, guessed
