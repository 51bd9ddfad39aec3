"""numba compiles on one core. Another process can fill the cache meanwhile."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator

from numba.core import event


class _Starter(event.Listener):
    def __init__(self, work: Callable[[], object], stack: contextlib.ExitStack) -> None:
        self._work, self._stack, self._tried = work, stack, False

    def on_start(self, _: object) -> None:
        if self._tried:
            return
        self._tried, command, quiet = True, [sys.executable, "-m", __name__], subprocess.DEVNULL
        with contextlib.suppress(OSError):
            process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
            )
            self._stack.enter_context(process)
            self._stack.callback(process.kill)
            assert process.stdin
            pickle.dump(self._work, process.stdin)

    def on_end(self, _: object) -> None:
        pass


@contextlib.contextmanager
def compiling_ahead(work: Callable[[], object]) -> Iterator[None]:
    """As soon as the block compiles anything, do `work` in another process, until the block ends.

    Nothing depends on that process: what it has not put in the cache is compiled here.
    """
    with (
        contextlib.ExitStack() as stack,
        event.install_listener("numba:compile", _Starter(work, stack)),
    ):
        yield


def _main() -> None:
    os.nice(19)  # so that it takes only a core that is idle
    threading.Thread(target=pickle.load(sys.stdin.buffer), daemon=True).start()
    sys.stdin.buffer.read()  # which returns if the first process dies
    os._exit(0)


if __name__ == "__main__":
    _main()
