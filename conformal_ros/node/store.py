"""The node's calibration file: read once, then written from a thread of its own.

The node replaces only what it started from or wrote itself. While `my.npz` holds anything else,
it saves to `my.side.npz`, under the same rule.
"""

import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from conformal_ros.config.settings import Settings
from conformal_ros.errors import InputError
from conformal_ros.node.statuses import ERROR, OK, WARN, Status
from conformal_ros.pipeline import Pipeline
from conformal_ros.storage import calibration_file
from conformal_ros.storage.calibration_file import Part, Start


class Store:
    """`pipeline` starts from the file, the side file or neither: a cold node is safer than none."""

    def __init__(self, settings: Settings) -> None:
        self._path = path = calibration_file.path_of(settings)
        self._side = path.parent / f"{path.stem}.side{path.suffix}"
        self._parts: dict[str, Part] = {}  # those that this node does not use are kept as they are
        self._own: dict[Path, str] = {}  # by file, the digest of the content that we may replace
        self._refusal = ""  # why the file could not be used at the start
        self._writable = bool(settings.calibration_file) and not settings.frozen
        self._writer = ThreadPoolExecutor(1)
        self._saving: Future[tuple[bool, str]] | None = None
        self._saved_at, self._saved_messages = time.monotonic(), 0
        self.pipeline = Pipeline(settings)
        self._report(OK, "no 'calibration_file', so a restart starts cold")
        if settings.frozen:
            self._start_from(path, settings)
        elif self._writable and not os.path.exists(path):
            self._report(OK, f"{path} does not exist yet: starting cold")
        elif self._writable:
            self._start_from_either()

    def save(self) -> "Future[tuple[bool, str]]":
        """Copy the calibration now and write it later. The result is success, and a message."""
        self._saved_at, self._saved_messages = time.monotonic(), self.pipeline.engine.messages
        self._saving = self._writer.submit(self._write, self._parts | self.pipeline.parts())
        return self._saving

    def note_reset(self) -> None:
        self._saved_messages = -1  # no engine has that count, so a save is due

    def save_if_due(self, now: float) -> None:
        idle = self._saving is None or self._saving.done()
        due = now - self._saved_at >= self.pipeline.settings.save_period
        if idle and due and self._has_unsaved():
            self.save()

    def close(self) -> None:
        if self._has_unsaved():
            self.save()
        self._writer.shutdown()

    def _start_from(self, path: Path, settings: Settings) -> None:
        digest = _digest(path)  # before loading, so that a change in between is noticed
        start = Start.of(settings)
        self.pipeline, warnings = Pipeline.from_file(start)
        self._parts, self._own = start.parts, {path: digest}
        self._report(WARN if warnings else OK, "; ".join(warnings) or f"started from {path}")

    def _start_from_either(self) -> None:
        try:
            self._start_from(self._path, self.pipeline.settings)
        except InputError as error:
            self._refusal = str(error)
            self._note_side(f"Starting cold, and saving to {self._side}")
        with contextlib.suppress(InputError):  # there is no side file that fits these settings
            if self._refusal or self._side_is_newer():
                settings = self.pipeline.settings.updated({"calibration_file": self._side})
                self._start_from(self._side, settings)
                self._note_side(f"Started from {self._side}")

    def _side_is_newer(self) -> bool:
        """Whether the main file is as it was when the side file was saved.

        A new file from `calibrate` wins even so. Its split part tells it apart, since nodes only
        copy that part.
        """
        header, side = calibration_file.load_with_header(self._side)
        theirs, ours = (
            parts["regions_split"].arrays["scores"].tolist() if "regions_split" in parts else None
            for parts in (self._parts, side)
        )
        return header.get("beside") == self._own[self._path] and theirs in (None, ours)

    def _has_unsaved(self) -> bool:
        failed = self._saving is not None and not (self._saving.done() and self._saving.result()[0])
        return self._writable and (failed or self.pipeline.engine.messages != self._saved_messages)

    def _write(self, parts: dict[str, Part]) -> tuple[bool, str]:
        if not self._writable:
            frozen = self.pipeline.settings.frozen
            return False, "a frozen calibration is never saved" if frozen else self.status.message
        saved = True
        try:
            with _locked(self._path.resolve().parent):
                if self._replace(self._path, parts):
                    self._refusal = ""
                    self._report(OK, f"saved {self._path}")
                elif saved := self._replace(self._side, parts, beside=_digest(self._path)):
                    self._note_side(f"Saved {self._side}")
                else:
                    self._note_side(f"So is {self._side}: nothing is saved until one is moved away")
        except OSError as error:
            saved = False
            self._report(ERROR, f"cannot save {self._path}: {error.strerror}")
        return saved, self.status.message

    def _replace(self, path: Path, parts: dict[str, Part], **header: str) -> bool:
        """False if the file holds a calibration that is not ours."""
        if path.exists() and _digest(path) != self._own.get(path):
            return False
        calibration_file.save(path, parts, **header)
        self._own[path] = _digest(path)
        return True

    def _note_side(self, action: str) -> None:
        reason = self._refusal or f"{self._path} was changed by someone else"
        message = f"{reason}. That file is left as it is. {action}"
        self._report(ERROR if self._refusal else WARN, message)

    def _report(self, level: int, message: str) -> None:
        self.status = Status("calibration", level, message)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Make nodes save in turn. A lock file would not do: it could belong to another user."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _digest(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return "unreadable"
