"""Kernels that read arrays in place, wherever those lie in a message."""

from typing import Any

import numba


def for_any_strides(function: Any, inputs: tuple[Any, ...], others: tuple[Any, ...]) -> Any:
    """Compile a kernel for arguments like these, and for no others.

    The arrays `inputs`, which come first, may then have any strides and alignment, and be
    read-only. numba would otherwise compile the kernel anew for each such combination.
    """
    loose = [
        numba.types.Array(numba.from_dtype(a.dtype), a.ndim, "A", readonly=True, aligned=False)
        for a in inputs
    ]
    function.compile((*loose, *map(numba.typeof, others)))
    function.disable_compile()
    return function
