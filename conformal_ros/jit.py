"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba
import numpy.typing as npt
from numba.extending import register_jitable

Array: TypeAlias = npt.NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array; kernels read its fields as attributes
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they go without numba's runtime and its atomic reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _cache_folder() -> str:
    """A folder outside the install, named after the source of every kernel.

    numba alone would miss a change to a helper or a dtype in another file, and run stale code.
    """
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"@kernel" in source or path.parent.name == "core" or path.name == "settings.py":
            digest.update(source)
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = numba.config.CACHE_DIR or user_cache
    return os.path.join(root, "conformal_ros", digest.hexdigest()[:16])


_CACHE = _cache_folder()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it wherever that is possible."""
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE
    compiled: Any = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        pass  # no folder is writable, so every start compiles
    finally:
        numba.config.CACHE_DIR = theirs
    return compiled  # type: ignore[no-any-return]


def inlined(function: Function) -> Function:
    """Let kernels call a function. From Python it stays a plain function."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)  # type: ignore[no-any-return]


def shared(function: Function) -> Function:
    """Like `inlined`, for a function that is too large or too rarely run to copy into callers."""
    return register_jitable(**_OPTIONS)(function)  # type: ignore[no-any-return]
