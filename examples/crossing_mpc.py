"""One step of a gradient MPC: a robot gives way to a person who crosses its path.

python examples/crossing_mpc.py

The regions become half-planes around the last solution, and scipy's SLSQP solves the rest.
"""

import numpy as np
from scipy.optimize import minimize

from conformal_ros import Ego, Engine, RegionReader, frame_from_arrays

ROBOT, SPEED, ACCELERATION = Ego(radius=0.3), 1.0, 1.5  # m/s; m/s² on each axis
STEPS, DT, PLANES, SLACK_COST = 14, 0.2, 2, 100.0
LEADS = DT * np.arange(1, STEPS + 1)
STRAIGHT = np.outer(LEADS, [SPEED, 0])
# Positions are STRAIGHT + GAIN @ accelerations, for a double integrator.
GAIN = np.tril(DT * (LEADS[:, None] - LEADS + DT / 2))


def watch_a_person(now: float) -> RegionReader:
    """The person walks along x = 2, and reaches the robot's line two seconds after `now`."""
    engine, reader, random = Engine(), RegionReader(), np.random.default_rng(0)
    for time in np.linspace(0, now, round(10 * now) + 1):
        place = random.normal([2, 1.2 * (time - now - 2)], 0.02)
        reader.update(engine.step(frame_from_arrays(time, ["ann"], [place], labels=["person"])))
    return reader


def poses(positions: np.ndarray) -> np.ndarray:
    return np.column_stack([positions, np.zeros(STEPS)])


def solve(reader: RegionReader, now: float, reference: np.ndarray) -> np.ndarray:
    """The variables are the accelerations, and a slack for each time, so a solution exists."""
    normals, offsets, _ = reader.half_planes(poses(reference), now + LEADS, now, ROBOT, PLANES)

    def positions(variables: np.ndarray) -> np.ndarray:
        return STRAIGHT + GAIN @ variables[STEPS:].reshape(STEPS, 2)

    def cost(variables: np.ndarray) -> float:
        detour, effort = positions(variables) - STRAIGHT, variables[STEPS:]
        return (detour**2).sum() + 0.1 * (effort**2).sum() + SLACK_COST * variables[:STEPS].sum()

    def room(variables: np.ndarray) -> np.ndarray:
        along = np.einsum("tkd,td->tk", normals, positions(variables))
        return (along - offsets + variables[:STEPS, None]).ravel()

    bounds = [(0, None)] * STEPS + [(-ACCELERATION, ACCELERATION)] * 2 * STEPS
    constraint = {"type": "ineq", "fun": room}
    found = minimize(
        cost, np.zeros(3 * STEPS), method="SLSQP", bounds=bounds, constraints=constraint
    )
    return positions(found.x)


def main() -> None:
    reader = watch_a_person(now := 60.0)
    path = 0 * STRAIGHT  # standing still is clear, so the first planes keep the robot on its side
    for _ in range(4):
        path = solve(reader, now, path)
    for name, positions in (("Straight on", STRAIGHT), ("Solved", path)):
        clearance = reader.clearance([poses(positions)], now + LEADS, now, ROBOT).distance.min()
        print(
            f"{name}: gets to x = {positions[-1, 0]:.2f} m, with a clearance of {clearance:.3f} m"
        )


if __name__ == "__main__":
    main()
