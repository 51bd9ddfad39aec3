"""Whom an agent follows or walks with. A grid keeps the search linear in the number of agents."""

import math

import numpy as np

from conformal_ros.core.data.geometry import length_of
from conformal_ros.core.model.network.outputs import growth
from conformal_ros.jit import Array, inlined, outlined

_CELLS = 4096
_MOST_IN_A_CELL = 24  # that are looked at

# One agent of a message, and what its neighbours amount to.
NEIGHBOUR = np.dtype(
    [
        *((name, "c16") for name in ("place", "velocity", "heading", "predicted", "mean")),
        ("walks", "i8"),
        ("next", "i8"),  # in its cell, or -1
        ("pull", "c16"),  # their weighted velocity relative to its own, in its frame
        *((name, "f8") for name in ("weight", "crowding")),
    ]
)


def new_grid() -> Array:
    return np.full(_CELLS, -1)


@outlined
def weigh_neighbours(agents: Array, grid: Array) -> None:
    """Pedestrians count for pedestrians all around. Others count for others if they are ahead."""
    for i in range(len(agents)):
        cell = _cell(agents[i].place, agents[i].walks, 0, 0)
        agents[i].next, grid[cell] = grid[cell], i
    for i in range(len(agents)):
        agent = agents[i]
        length, width = (2.0, 1.0) if agent.walks else (15.0, 2.0)  # metres, over which they fade
        middle = agent.place + (0 if agent.walks else 1.5 * length) * agent.heading
        reach = _cell_size(agent.walks)
        back = agent.heading.conjugate()
        weight, crowding, pull = 0.0, 0.0, 0j
        for around in range(9):
            j = grid[_cell(middle, agent.walks, around // 3 - 1, around % 3 - 1)]
            for _ in range(_MOST_IN_A_CELL):
                if j < 0:
                    break
                other, same, j = agents[j], j == i, agents[j].next
                # The nine cells hold this whole circle, so the result does not depend on the grid.
                near = _is_within(other.place - middle, reach)
                if same or other.walks != agent.walks or not near:
                    continue
                offset = (other.place - agent.place) * back
                distance = length_of(offset) / length
                crowding += growth(-distance)
                apart = abs(offset.real) / length + (offset.imag / width) ** 2
                if (
                    (offset.real > 0 or agent.walks)
                    and apart < 8
                    and (other.velocity * back).real > -0.3
                ):
                    weight += growth(-apart)
                    pull += growth(-apart) * (other.velocity - agent.velocity)
        agent.weight = weight
        agent.crowding = crowding
        agent.pull = pull * back * (1 / (weight + 0.1))
    for agent in agents:
        grid[_cell(agent.place, agent.walks, 0, 0)] = -1


@inlined
def _cell(place: complex, walks: int, dx: int, dy: int) -> int:
    size = _cell_size(walks)
    x, y = math.floor(place.real / size) + dx, math.floor(place.imag / size) + dy
    return (x + 67 * y + 2029 * walks) & (_CELLS - 1)


@inlined
def _cell_size(walks: int) -> float:
    return 4.0 if walks else 28.0


@inlined
def _is_within(offset: complex, radius: float) -> bool:
    return offset.real * offset.real + offset.imag * offset.imag < radius * radius
