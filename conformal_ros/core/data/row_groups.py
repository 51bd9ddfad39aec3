"""Groups the rows of a prediction table by agent, then mode, then time.

Agents keep the order in which their first points were given. Rows that repeat an id, mode and time
belong to a second agent that goes by the same id.
"""

import math

import numpy as np

from conformal_ros.core.data.frame import AGENT, PATH
from conformal_ros.jit import Array, kernel


def group_rows(
    keys: Array, mode: Array, t: Array, probability: Array
) -> tuple[Array | slice, Array, Array, Array]:
    """The order, each agent's row nearest to the stamp, the agents, and their paths.

    `keys` are the ids, as (rows, 2) words. Of the agents, only `first_path` and `paths` are set.
    """
    now, agents, paths = np.empty(len(t), int), np.empty(len(t), AGENT), np.empty(len(t), PATH)
    count, path_count, in_order = _scan(keys, mode, t, probability, now, agents, paths)
    order: Array | slice = slice(None)
    # Sorting takes as long as bounding the agents, and most tables do not need it.
    if not in_order or len(set(keys[now[:count]].ravel().view("V16").tolist())) < count:
        order, new_agent = _sorted(keys, mode, t)
        numbers = new_agent.cumsum(dtype=np.uint64).repeat(2).reshape(-1, 2)
        sorted_rows = numbers, mode[order], t[order], probability[order]
        count, path_count, _ = _scan(*sorted_rows, now, agents, paths)
        now = order[now[:count]]
    # Copies, so that a frame holds no spare rows. `take` is numpy's quickest for records.
    return order, now[:count], agents.take(np.arange(count)), paths.take(np.arange(path_count))


@kernel
def _scan(
    keys: Array, mode: Array, t: Array, probability: Array, now: Array, agents: Array, paths: Array
) -> tuple[int, int, bool]:
    """Returns the numbers of agents and of paths, and whether each agent's rows were in order."""
    a, p, in_order = -1, -1, True
    for row in range(len(t)):
        last = max(row - 1, 0)
        new_agent = (row == 0) | (keys[row, 0] != keys[last, 0]) | (keys[row, 1] != keys[last, 1])
        new_path = new_agent | (mode[row] != mode[last])
        in_order &= new_agent | (mode[row] > mode[last] if new_path else t[row] > t[last])
        if new_agent:
            a += 1
            now[a], agents[a].first_path, agents[a].paths = row, p + 1, 0
        if new_path:
            p += 1
            agents[a].paths += 1
            paths[p].first_point, paths[p].points, paths[p].probability = row, 0, math.nan
        paths[p].points += 1
        # From the last row that gives one, since the row at the stamp may stand for all modes.
        if not math.isnan(probability[row]):
            paths[p].probability = probability[row]
        if not (math.isnan(t[row]) or abs(t[row]) >= abs(t[now[a]])):
            now[a] = row
    return a + 1, p + 1, in_order


def _sorted(keys: Array, mode: Array, t: Array) -> tuple[Array, Array]:
    """The order, and whether each row in it is an agent's first."""
    agent_keys, path_keys = [_ranks(keys[:, 0]), _ranks(keys[:, 1])], [_ranks(t), mode]
    position = np.arange(len(t))
    order = np.lexsort((*path_keys, *agent_keys))
    distinct = _changes(*(column[order] for column in (t, mode, *agent_keys)))
    if not distinct.all():
        twin = np.empty_like(order)
        twin[order] = position - np.maximum.accumulate(position * distinct)
        agent_keys.append(twin)
        order = np.lexsort((*path_keys, *agent_keys))

    new_agent = _changes(*(column[order] for column in agent_keys))
    first_rows = order[np.maximum.accumulate(position * new_agent)]  # of each row's agent
    as_given = first_rows.astype(np.min_scalar_type(len(t))).argsort(kind="stable")
    return order[as_given], new_agent[as_given]


def _ranks(column: Array) -> Array:
    """Small integers in the same order. numpy sorts those of 16 bits or fewer in linear time."""
    values, ranks = np.unique(column, return_inverse=True)
    return ranks.astype(np.min_scalar_type(len(values)))


def _changes(*columns: Array) -> Array:
    """Whether each row differs from the one before."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed
