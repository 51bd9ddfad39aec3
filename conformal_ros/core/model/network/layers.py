"""A network with one hidden layer and a linear bypass, forwards and backwards.

Arrays have a column for each mode, so that every inner loop runs over modes and is vectorised.
"""

from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array, inlined, outlined

INPUTS, HIDDEN, OUTPUTS = 44, 32, 12  # multiples of 4, for `_add_product`
WEIGHTS = HIDDEN * INPUTS + OUTPUTS * HIDDEN + OUTPUTS * INPUTS
COLUMNS = 256  # modes in one pass


class Layers(NamedTuple):
    """Views of one array of weights, or of their gradients. A constant input is the bias."""

    hidden: Array  # (HIDDEN, INPUTS)
    head: Array  # (OUTPUTS, HIDDEN)
    bypass: Array  # (OUTPUTS, INPUTS)


class Workspace(NamedTuple):
    """Each layer's values, and the loss's gradient with respect to them."""

    inputs: Array  # (INPUTS, COLUMNS)
    hidden: Array
    outputs: Array
    d_hidden: Array
    d_outputs: Array
    transposed: Array  # (COLUMNS, INPUTS) scratch


def new_workspace(kind: type = np.float32) -> Workspace:
    layers: list[Array] = [
        np.zeros((n, COLUMNS), kind) for n in (INPUTS, HIDDEN, OUTPUTS, HIDDEN, OUTPUTS)
    ]
    return Workspace._make([*layers, np.zeros((COLUMNS, INPUTS), kind)])


def layers_of(weights: Array) -> Layers:
    hidden, head, bypass = np.split(weights, [HIDDEN * INPUTS, WEIGHTS - OUTPUTS * INPUTS])
    return Layers(
        hidden.reshape(HIDDEN, -1), head.reshape(OUTPUTS, -1), bypass.reshape(OUTPUTS, -1)
    )


@outlined
def forward(layers: Layers, work: Workspace, columns: int) -> None:
    """outputs = head · relu(hidden · inputs) + bypass · inputs"""
    _clear(work.hidden, columns)
    _clear(work.outputs, columns)
    _add_product(work.hidden, layers.hidden, work.inputs, columns)
    for unit in range(HIDDEN):
        values = work.hidden[unit]
        for c in range(columns):
            values[c] = max(values[c], np.float32(0))
    _add_product(work.outputs, layers.head, work.hidden, columns)
    _add_product(work.outputs, layers.bypass, work.inputs, columns)


@outlined
def backward(layers: Layers, work: Workspace, columns: int, gradient: Layers) -> None:
    """From `work.d_outputs` to the gradient of the weights."""
    _clear(work.d_hidden, columns)
    _add_product(work.d_hidden, layers.head.T, work.d_outputs, columns)
    for unit in range(HIDDEN):
        values, d_values = work.hidden[unit], work.d_hidden[unit]
        for c in range(columns):
            d_values[c] = d_values[c] if values[c] > 0 else np.float32(0)
    _set_outer(gradient.hidden, work.d_hidden, work.inputs, columns, work.transposed)
    _set_outer(gradient.head, work.d_outputs, work.hidden, columns, work.transposed)
    _set_outer(gradient.bypass, work.d_outputs, work.inputs, columns, work.transposed)


@inlined
def _clear(values: Array, columns: int) -> None:
    for row in range(len(values)):
        for c in range(columns):
            values[row, c] = 0


@outlined
def _add_product(result: Array, matrix: Array, values: Array, columns: int) -> None:
    """result += matrix · values, four terms at a time to spare loads and stores."""
    for j in range(len(result)):
        row = result[j]
        for i in range(0, len(values), 4):
            a, b, c, d = values[i], values[i + 1], values[i + 2], values[i + 3]
            wa, wb, wc, wd = matrix[j, i], matrix[j, i + 1], matrix[j, i + 2], matrix[j, i + 3]
            for k in range(columns):
                row[k] += wa * a[k] + wb * b[k] + wc * c[k] + wd * d[k]


@outlined
def _set_outer(result: Array, left: Array, right: Array, columns: int, transposed: Array) -> None:
    """result = left · rightᵀ. Transposing first spares the sums that vectors would reorder."""
    padded = (columns + 3) // 4 * 4
    for c in range(padded):
        for i in range(len(right)):
            transposed[c, i] = right[i, c] if c < columns else np.float32(0)
    for j in range(len(left)):
        for c in range(columns, padded):
            left[j, c] = 0
    _clear(result, len(right))
    _add_product(result, left, transposed[:padded], len(right))
