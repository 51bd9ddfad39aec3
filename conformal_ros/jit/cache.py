"""Compiled kernels on disk. If the cache is faulty in any way, kernels are just recompiled.

numba's own cache raises on a damaged file or a full disk, runs machine code that it has not
checked, and misses a change to a helper, a constant or a dtype in another file.
"""

import contextlib
import functools
import hashlib
import importlib.util
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_PACKAGE = __name__.partition(".")[0]
_SITE = Path(sys.modules[_PACKAGE].__path__[0]).parent
_IMPORT = re.compile(r"^ *(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """One file for each signature of a kernel: a checksum, and then the pickled machine code.

    The checksum also catches a file that is half written, so processes need no lock.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._folder = Path(numba.config.CACHE_DIR or user_cache, _PACKAGE)
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._sources = _source_digest(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            content = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        path, payload = self._path(sig, cres.library.codegen), dumps(cres._reduce())
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(payload).digest() + payload)
        except OSError:
            with contextlib.suppress(OSError):
                path.unlink()  # give a full disk its last bytes back

    def _path(self, signature: Any, codegen: Any) -> Path:
        tools = sys.version, np.__version__, numba.__version__, numba.config.BOUNDSCHECK
        key = repr((self._sources, signature, tools, codegen.magic_tuple()))
        return self._folder / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"


@functools.cache
def _source_digest(module: str) -> str:
    """Of a module and all of ours that it imports, at any depth: all that its kernels can use."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256("\0".join(sorted(filter(None, sources.values()))).encode()).hexdigest()


@functools.cache
def _read(module: str) -> tuple[str, list[str]]:
    """A module's source, and the names that it imports. Both are empty if it is not a module."""
    stem = _SITE.joinpath(*module.split("."))
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        if path.is_file():
            source = path.read_text(encoding="utf-8")
            names = _imports(source, package=".".join(path.parent.relative_to(_SITE).parts))
            return source, [name for name in names if name.partition(".")[0] == _PACKAGE]
    return "", []


def _imports(source: str, package: str) -> Iterator[str]:
    """Each name that may be an imported module. Parsing with `ast` would slow every start."""
    for origin, names in _IMPORT.findall(re.sub("#.*", "", source)):
        prefix = ""
        if origin:
            yield (origin := importlib.util.resolve_name(origin, package))
            prefix = f"{origin}."
        yield from (prefix + name for name in re.findall(r"[\w.]+", names))
