"""Arrays that are sized for the worst case, but take memory only where they are written."""

import math
import mmap
import sys

import numpy as np
import numpy.typing as npt

from conformal_ros.jit import Array

_MAP_NORESERVE = 0x4000  # Python names it only from 3.13


def sparse_zeros(shape: tuple[int, ...], dtype: npt.DTypeLike) -> Array:
    """On Linux, `np.zeros` asks for huge pages, so every record in use would take 2 MB."""
    if sys.platform != "linux":
        return np.zeros(shape, dtype)
    size = max(math.prod(shape) * np.dtype(dtype).itemsize, 1)
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.ndarray(shape, dtype, memory)
