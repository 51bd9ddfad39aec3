"""A network with one hidden layer and a linear bypass, forwards and backwards.

Arrays have a column for each mode, so that every inner loop runs over modes and is vectorised.
"""

from typing import Any, NamedTuple

import numpy as np

from conformal_ros.jit import Array, inlined, outlined
from conformal_ros.jit.sparse import sparse_zeros

INPUTS, HIDDEN, OUTPUTS = 48, 32, 12  # multiples of 4, for `_add_product`
WEIGHTS = HIDDEN * INPUTS + OUTPUTS * HIDDEN + OUTPUTS * INPUTS
COLUMNS = 336  # modes in one pass; rows that are a power of two apart would crowd the cache


class Layers(NamedTuple):
    """Views of one array of weights, or of their gradients. A constant input is the bias."""

    hidden: Array  # (HIDDEN, INPUTS)
    head: Array  # (OUTPUTS, HIDDEN)
    bypass: Array  # (OUTPUTS, INPUTS)


class Workspace(NamedTuple):
    """Views of one array, (rows, COLUMNS): each layer's values, and the loss's gradient."""

    inputs: Array
    hidden: Array
    outputs: Array
    d_hidden: Array
    d_outputs: Array
    product: Array  # scratch
    transposed: Array


_A, _B, _C, _D, _E, _F = np.cumsum([INPUTS, HIDDEN, OUTPUTS, HIDDEN, OUTPUTS, HIDDEN]).tolist()


def new_memory(kind: type = np.float32) -> Array:
    """For a Workspace. Unlike numpy's own zeros, it starts at a cache line."""
    return sparse_zeros((_F + COLUMNS, COLUMNS), kind)


@inlined
def workspace_of(m: Array) -> Workspace:
    """numba looks at each array that it is passed, so kernels take one and split it themselves."""
    return Workspace(m[:_A], m[_A:_B], m[_B:_C], m[_C:_D], m[_D:_E], m[_E:_F], m[_F:])


@inlined
def layers_of(weights: Array) -> Layers:
    head, bypass = HIDDEN * INPUTS, WEIGHTS - OUTPUTS * INPUTS
    return Layers(
        weights[:head].reshape(HIDDEN, INPUTS),
        weights[head:bypass].reshape(OUTPUTS, HIDDEN),
        weights[bypass:].reshape(OUTPUTS, INPUTS),
    )


@outlined
def forward(layers: Layers, work: Workspace, columns: int) -> None:
    """outputs = head · relu(hidden · inputs) + bypass · inputs"""
    clear(work.hidden, columns)
    clear(work.outputs, columns)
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
    clear(work.d_hidden, columns)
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
def clear(values: Array, columns: int) -> None:
    for row in range(len(values)):
        for c in range(columns):
            values[row, c] = 0


@outlined
def _add_product(result: Array, matrix: Array, values: Array, columns: int) -> None:
    """result += matrix · values, in blocks of 4 × 4 weights, which stay in registers."""
    totals, terms = result.reshape(-1), values.reshape(-1)
    for j in range(0, len(result), 4):
        for i in range(0, len(values), 4):
            block = (
                _four(matrix, j, i),
                _four(matrix, j + 1, i),
                _four(matrix, j + 2, i),
                _four(matrix, j + 3, i),
            )
            _add_block(totals[j * COLUMNS :], block, terms[i * COLUMNS :], columns)


@inlined
def _add_block(totals: Array, block: Any, terms: Array, columns: int) -> None:
    """In whole vectors of 8. Rows are a constant apart, or numba 0.55 could not vectorise this."""
    for c in range(min((columns + 7) // 8 * 8, COLUMNS)):
        p, q, r, s = terms[c], terms[c + COLUMNS], terms[c + 2 * COLUMNS], terms[c + 3 * COLUMNS]
        for row in range(4):
            w = block[row]
            totals[c + row * COLUMNS] += w[0] * p + w[1] * q + w[2] * r + w[3] * s


@inlined
def _four(matrix: Array, j: int, i: int) -> tuple[float, float, float, float]:
    return matrix[j, i], matrix[j, i + 1], matrix[j, i + 2], matrix[j, i + 3]


@outlined
def _transpose(values: Array, columns: int, transposed: Array) -> None:
    for c in range((columns + 3) // 4 * 4):
        for i in range(len(values)):
            transposed[c, i] = values[i, c] if c < columns else np.float32(0)


@outlined
def _set_product(result: Array, left: Array, work: Workspace, columns: int) -> None:
    """result = left · work.transposed"""
    product, terms, (rows, width) = work.product[: len(left)], (columns + 3) // 4 * 4, result.shape
    for j in range(rows):
        for c in range(columns, terms):
            left[j, c] = 0
    clear(product, width)
    _add_product(product, left, work.transposed[:terms], width)
    for j in range(rows):
        for i in range(width):
            result[j, i] = product[j, i]
