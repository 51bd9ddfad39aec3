"""The SHA-256 of input files, by which an auditor knows what was replayed."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**22):  # large, since each needs the interpreter's lock again
            digest.update(block)
    return digest.hexdigest()


def hash_meanwhile(files: Sequence[Path]) -> Callable[[], dict[str, str]]:
    """Starts on another core, and returns a function that waits for the hashes."""
    hashes: Future[dict[str, str]] = Future()

    def work() -> None:
        try:
            hashes.set_result({str(file): sha256(file) for file in files})
        except Exception as error:
            hashes.set_exception(error)

    threading.Thread(target=work, daemon=True).start()  # an executor's would delay a Ctrl-C
    return hashes.result
