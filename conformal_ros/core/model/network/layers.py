"""A network with one hidden layer and a linear bypass, forwards and backwards.

Arrays have a column for each mode, so that every inner loop runs over modes and is vectorised.
"""

from typing import NamedTuple

import numpy as np

from conformal_ros.jit import Array, inlined, outlined
from conformal_ros.jit.simd import LANES, load, store
from conformal_ros.jit.sparse import sparse_zeros

INPUTS, HIDDEN, OUTPUTS = 48, 32, 12  # multiples of 4, for `_add_product`
WEIGHTS = HIDDEN * INPUTS + OUTPUTS * HIDDEN + OUTPUTS * INPUTS
COLUMNS = 256  # modes in one pass


class Layers(NamedTuple):
    """Views of one array of weights, or of their gradients. A constant input is the bias."""

    hidden: Array  # (HIDDEN, INPUTS)
    head: Array  # (OUTPUTS, HIDDEN)
    bypass: Array  # (OUTPUTS, INPUTS)


class Workspace(NamedTuple):
    """Each layer's values, and the loss's gradient. Rows are padded to whole vectors."""

    inputs: Array  # (INPUTS, COLUMNS)
    hidden: Array
    outputs: Array
    d_hidden: Array
    d_outputs: Array
    transposed: Array  # (COLUMNS, INPUTS) scratch
    product: Array  # (HIDDEN, INPUTS) scratch


def new_workspace(kind: type = np.float32) -> Workspace:
    shapes = [(rows, COLUMNS) for rows in (INPUTS, HIDDEN, OUTPUTS, HIDDEN, OUTPUTS)]
    shapes += [(COLUMNS, INPUTS), (HIDDEN, INPUTS)]
    # Unlike numpy's own zeros, these start at a cache line.
    return Workspace._make(sparse_zeros((rows, _padded(n, LANES)), kind) for rows, n in shapes)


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
    _transpose(work.inputs, columns, work.transposed)
    _set_product(gradient.hidden, work.d_hidden, work, columns)
    _set_product(gradient.bypass, work.d_outputs, work, columns)
    _transpose(work.hidden, columns, work.transposed)
    _set_product(gradient.head, work.d_outputs, work, columns)


@inlined
def _padded(columns: int, multiple: int) -> int:
    return (columns + multiple - 1) // multiple * multiple


@inlined
def _clear(values: Array, columns: int) -> None:
    for row in range(len(values)):
        for c in range(_padded(columns, LANES)):
            values[row, c] = 0


@outlined
def _add_product(result: Array, matrix: Array, values: Array, columns: int) -> None:
    """result += matrix · values. Sums of four terms are independent, so they run in parallel."""
    for c in range(0, columns, LANES):
        for j in range(len(result)):
            total, weights = load(result, j, c), matrix[j]
            for four in range(len(values) // 4):
                i = 4 * four
                total = total + (
                    weights[i] * load(values, i, c)
                    + weights[i + 1] * load(values, i + 1, c)
                    + weights[i + 2] * load(values, i + 2, c)
                    + weights[i + 3] * load(values, i + 3, c)
                )
            store(result, j, c, total)


@outlined
def _transpose(values: Array, columns: int, transposed: Array) -> None:
    for c in range(_padded(columns, 4)):
        for i in range(len(values)):
            transposed[c, i] = values[i, c] if c < columns else np.float32(0)


@outlined
def _set_product(result: Array, left: Array, work: Workspace, columns: int) -> None:
    """result = left · work.transposed"""
    product, terms, (rows, width) = work.product[: len(left)], _padded(columns, 4), result.shape
    for j in range(rows):
        for c in range(columns, terms):
            left[j, c] = 0
    _clear(product, width)
    _add_product(product, left, work.transposed[:terms], width)
    for j in range(rows):
        for i in range(width):
            result[j, i] = product[j, i]
