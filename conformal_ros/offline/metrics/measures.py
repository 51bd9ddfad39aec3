"""The geometry of a table of outcomes, in one pass over its rows. Points are x + iy."""

import math
from typing import NamedTuple

import numpy as np

from conformal_ros.core.data.geometry import length_of, norm
from conformal_ros.core.data.regions import FLAG_SETTING_OFF, SHAPE_BOX
from conformal_ros.jit import Array, Record, inlined, kernel

_POINTS = 251  # spread evenly over the unit disc and square, as a golden-ratio lattice
_SPREAD = (np.arange(_POINTS) + 0.5) / _POINTS, np.arange(_POINTS) * (math.sqrt(5) - 1) / 2 % 1
_IN_DISC = np.sqrt(_SPREAD[0]) * np.exp(2j * np.pi * _SPREAD[1])
_IN_SQUARE = 2 * _SPREAD[0] - 1 + 1j * (2 * _SPREAD[1] - 1)
_LATTICE = np.array([_IN_DISC, _IN_SQUARE])  # by the row's `shape`


class Measures(NamedTuple):
    """Points count from the agent at the stamp. Steps that were not seen are NaN."""

    predicted: Array  # (tubes, steps) the predictor's own points
    errors: Array  # (tubes, steps) metres from those to the agent; infinite for setting off
    truth: Array  # (futures, steps) where the agent went
    least_errors: Array  # (futures, steps) of whichever mode is nearest
    areas: Array  # (futures, steps) m², of the union over modes
    outside: Array  # (futures,) the most metres by which the agent was outside its regions
    extent: Array  # (futures,) metres within which lie all of its points and regions


def measure(tubes: Array, first: Array) -> Measures:
    """`first` is the first tube of each prediction."""
    by_tube, by_future = ((count, tubes.shape[1] - 1) for count in (len(tubes), len(first)))
    found = Measures(
        np.empty(by_tube, np.complex64),
        np.empty(by_tube, np.float32),
        np.empty(by_future, np.complex64),
        *np.zeros((2, *by_future), np.float32),
        *np.zeros((2, len(first)), np.float32),
    )
    yaws = tubes["yaw"].copy()
    _measure(tubes, np.append(first, len(tubes)), np.cos(yaws), np.sin(yaws), found)
    return found


@kernel
def _measure(tubes: Array, edges: Array, cos: Array, sin: Array, found: Measures) -> None:
    lot = 0
    for f in range(len(edges) - 1):
        start = complex(tubes[edges[f], 0].x, tubes[edges[f], 0].y)
        for t in range(1, tubes.shape[1]):
            top, least, outside = tubes[edges[f], t], math.inf, math.inf
            truth = complex(top.true_x, top.true_y)
            extent = 0.0 if math.isnan(truth.real) else length_of(truth - start)
            for i in range(edges[f], edges[f + 1]):
                row, axis = tubes[i, t], complex(cos[i, t], sin[i, t])
                centre, shift = complex(row.x, row.y), complex(row.shift_x, row.shift_y)
                offered = not row.flags & FLAG_SETTING_OFF
                error = length_of(truth - centre + shift) if offered else math.inf
                found.predicted[i, t - 1], found.errors[i, t - 1] = centre - shift - start, error
                least = min(least, error)
                size = row.half_length + row.half_width + length_of(shift)
                extent = max(extent, length_of(centre - start) + size)
                if not top.held:  # along the line from the region's centre
                    beyond = 1 - 1 / max(_reach(row, axis, truth), 1.0)
                    outside = min(outside, length_of(truth - centre) * beyond)

                # A mode adds its area if a point of it is in no earlier one, which is unbiased.
                lot, is_new = (lot + 97) % _POINTS, True
                unit = _LATTICE[row.shape, lot]
                point = complex(unit.real * row.half_length, unit.imag * row.half_width) * axis
                for j in range(edges[f], i):
                    is_new &= _reach(tubes[j, t], complex(cos[j, t], sin[j, t]), centre + point) > 1
                area = (4 if row.shape == SHAPE_BOX else math.pi) * row.half_length * row.half_width
                found.areas[f, t - 1] += area * is_new

            found.truth[f, t - 1], found.extent[f] = truth - start, max(found.extent[f], extent)
            found.least_errors[f, t - 1] = math.nan if math.isnan(truth.real) else least
            if not (top.held or math.isnan(truth.real)):
                found.outside[f] = max(found.outside[f], outside)


@inlined
def _reach(row: Record, axis: complex, point: complex) -> float:
    """How far a point is from the centre of a row's region, where 1 is the edge."""
    local = (point - complex(row.x, row.y)) * axis.conjugate()
    u, v = abs(local.real) / row.half_length, abs(local.imag) / row.half_width
    return norm(u, v, row.shape == SHAPE_BOX)
