"""numba compiles on one core. Another process can fill the cache meanwhile."""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator

from numba.core import event


class _Starter(event.Listener):
    def __init__(self, work: Callable[[], object]) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._work = work

    def on_start(self, _: object) -> None:
        if not self.process:
            command, quiet = [sys.executable, "-m", __name__], subprocess.DEVNULL
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=quiet)
            assert self.process.stdin
            with self.process.stdin as pipe:
                pickle.dump(self._work, pipe)

    def on_end(self, _: object) -> None:
        pass


@contextlib.contextmanager
def compiling_ahead(work: Callable[[], object]) -> Iterator[None]:
    """As soon as the block compiles anything, do `work` in another process, until the block ends.

    Nothing depends on that process: what it has not put in the cache is compiled here.
    """
    starter = _Starter(work)
    try:
        with event.install_listener("numba:compile", starter):
            yield
    finally:
        if starter.process:
            starter.process.kill()
            starter.process.wait()


if __name__ == "__main__":
    os.nice(19)  # so that it takes only a core that is idle
    pickle.load(sys.stdin.buffer)()
