"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba
import numpy.typing as npt
from numba.extending import register_jitable

from conformal_ros.jit.cache import KernelCache
from conformal_ros.jit.dispatch import FORGETS_TYPES, Remembering

Array: TypeAlias = npt.NDArray[Any]
Arrays: TypeAlias = tuple[Array, ...]  # numba takes these several times quicker than a named tuple
Record: TypeAlias = Any  # one element of a structured array; kernels read its fields as attributes
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they go without numba's runtime and its atomic reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it wherever that is possible."""
    compiled: Any = numba.njit(**_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return Remembering(compiled) if FORGETS_TYPES else compiled  # type: ignore[return-value]


def inlined(function: Function) -> Function:
    """Let kernels call a function. From Python it stays a plain function."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)  # type: ignore[no-any-return]


def outlined(function: Function) -> Function:
    """Like `inlined`, for a function that is too large or too rarely run to copy into callers."""
    return register_jitable(**_OPTIONS)(function)  # type: ignore[no-any-return]


def vectorised(function: Function) -> Function:
    """Like `outlined`, and its sums may be reordered and fused.

    The last bits then depend on what was compiled before. Learning would amplify that, and a replay
    would differ from the live node, so the engine does without.
    """
    flags = {"reassoc", "contract", "nsz"}
    return register_jitable(fastmath=flags, **_OPTIONS)(function)  # type: ignore[no-any-return]
