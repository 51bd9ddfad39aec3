"""Groups the rows of a prediction table by agent, then mode, then time.

Agents keep the order in which their first points were given. Rows that repeat an id, mode and time
belong to a second agent that goes by the same id.
"""

import numpy as np

from conformal_ros.jit import Array


def group_rows(keys: Array, mode: Array, t: Array) -> tuple[Array | slice, Array, Array]:
    """The rows' order, and the edges of the agents and of the paths in it, from 0 to the end.

    `keys` are the ids, as (rows, 2) words.
    """
    order: Array | slice = slice(None)
    new_agent = _changes(*keys.T)
    rises = (mode[1:] > mode[:-1]) | ((mode[1:] == mode[:-1]) & (t[1:] > t[:-1]))
    # Sorting takes about as long as bounding the agents, and most tables are in order already.
    if not ((rises | new_agent[1:]).all() and _are_distinct(keys[new_agent.nonzero()])):
        order, new_agent = _sorted(keys, mode, t)
    starts = new_agent, new_agent | _changes(mode[order])
    agent_edges, path_edges = (np.concatenate([new, [True]]).nonzero()[0] for new in starts)
    return order, agent_edges, path_edges


def _are_distinct(keys: Array) -> bool:
    return len(set(np.frombuffer(keys.tobytes(), "V16").tolist())) == len(keys)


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
    as_given = first_rows.argsort(kind="stable")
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
