"""Puts the rows of a prediction table in order: by agent, then mode, then time.

Agents keep the order in which their first points were given. Rows that repeat an id, mode and time
belong to a second agent that goes by the same id.
"""

import numpy as np

from conformal_ros.jit import Array


def sorted_rows(keys: Array, mode: Array, t: Array) -> tuple[Array, Array]:
    """The order, and the number of the agent at each row in it. `keys` are ids, as (rows, 2)."""
    agent_keys, path_keys = [_ranks(keys[:, 0]), _ranks(keys[:, 1])], [_ranks(t), mode]
    position = np.arange(len(t))
    order = np.lexsort((*path_keys, *agent_keys))
    distinct = _changes(*(column[order] for column in (t, mode, *agent_keys)))
    if not distinct.all():
        twin = np.empty_like(order)
        twin[order] = position - np.maximum.accumulate(position * distinct)
        agent_keys.append(twin)
        order = np.lexsort((*path_keys, *agent_keys))

    starts = np.flatnonzero(_changes(*(column[order] for column in agent_keys)))
    as_given = order[starts].argsort()
    counts = np.diff(starts, append=len(t))[as_given]
    shifts = starts[as_given] - (counts.cumsum() - counts)
    return order[position + shifts.repeat(counts)], np.arange(len(counts)).repeat(counts)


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
