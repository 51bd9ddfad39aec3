"""Puts the rows of a prediction table in order: by agent, then mode, then time.

Agents keep the order in which their first points were given. Rows that repeat an id, mode and time
belong to a second agent that goes by the same id.
"""

from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array


class Arrangement(NamedTuple):
    order: Array | None  # of the rows; None if they are in order as given
    path_starts: Array  # rows, in that order
    first_paths: Array  # of each agent


def arrange(keys: Array, mode: Array, t: Array) -> Arrangement:
    """`keys` are the ids, as (rows, 2) words."""
    new_agent = _changes(keys[:, 0], keys[:, 1])
    new_path = new_agent | _changes(mode)
    if (new_path[1:] | (t[1:] > t[:-1])).all():
        starts = np.flatnonzero(new_path)
        first, modes = new_agent[starts], mode[starts]
        if (first[1:] | (modes[1:] > modes[:-1])).all():
            ids = keys[starts[first]].view("V16").ravel().tolist()
            if len(set(ids)) == len(ids):
                return Arrangement(None, starts, np.flatnonzero(first))
    order, new_agent = _sorted(keys, mode, t)
    starts = np.flatnonzero(new_agent | _changes(mode[order]))
    return Arrangement(order, starts, np.flatnonzero(new_agent[starts]))


def lengths(starts: Array, end: int) -> Array:
    """Of the stretches from each start to the next."""
    return np.concatenate([starts[1:], [end]]) - starts  # type: ignore[no-any-return]


def _sorted(keys: Array, mode: Array, t: Array) -> tuple[Array, Array]:
    """The order, and whether each row in it starts an agent."""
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
    counts = lengths(starts, len(t))[as_given]
    moved, new_agent = counts.cumsum() - counts, np.zeros(len(t), bool)
    new_agent[moved] = True
    return order[position + (starts[as_given] - moved).repeat(counts)], new_agent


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
