"""Calling kernels under numba before 0.61, such as Humble's.

Those releases garble the key under which they remember the type of a long tuple. So most calls
work the type out anew and leak the key, and a message takes five times as long.
"""

from typing import Any

import numba
import numpy as np

FORGETS_TYPES = numba.version_info.short < (0, 61)


class Remembering:
    """A compiled function that keeps its own table from kinds of arguments to machine code."""

    def __init__(self, compiled: Any) -> None:
        self._compiled, self._entries = compiled, dict[object, Any]()

    def __call__(self, *arguments: Any) -> Any:
        if (entry := self._entries.get(kinds := _kind(arguments))) is None:
            entry = self._compiled.compile(tuple(map(numba.typeof, arguments)))
            self._entries[kinds] = entry
        return entry(*arguments)

    def __getattr__(self, name: str) -> Any:
        """So that other kernels can call it."""
        return getattr(self._compiled, name)


def _kind(value: Any) -> object:
    """All that its type in numba depends on."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return type(value), *map(_kind, value)
    return value.dtype if isinstance(value, np.void) else type(value)
