"""The node's calibration file: read once, then written from a thread of its own.

The node replaces only what it started from or wrote itself. While the file holds anything else,
it saves to a side file, whose name follows from its settings and topics so that copies never
pile up.
"""

import contextlib
import fcntl
import glob
import hashlib
import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from conformal_ros.config.settings import Settings
from conformal_ros.errors import InputError
from conformal_ros.node.health import ERROR, OK, WARN, Status
from conformal_ros.pipeline import Pipeline
from conformal_ros.storage import calibration_file
from conformal_ros.storage.calibration_file import Part


class Store:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._path = settings, calibration_file.path_of(settings)
        self._parts: dict[str, Part] = {}  # those that this node does not use are kept as they are
        self._side = self._path  # named in `starting_pipeline`
        self._own_digest: str | None = None  # the digest of the content that we may replace
        self._refusal = ""  # why the file could not be used at the start
        self.advice: list[str] = []  # how to upgrade; it is no fault, so it raises no level
        self._writable = bool(settings.calibration_file) and not settings.frozen
        self.status = Status("calibration", OK, "no 'calibration_file', so a restart starts cold")
        self._writer = ThreadPoolExecutor(1)
        self._saving: Future[tuple[bool, str]] | None = None
        self._saved_at, self._saved_messages = time.monotonic(), 0

    def starting_pipeline(self) -> Pipeline:
        """Start from the main file, the side file or neither: a cold node is safer than no node."""
        pipeline = self._pipeline_for({})
        if not self._settings.calibration_file:
            calibration_file.starting_parts(self._settings)  # which refuses frozen settings
            return pipeline
        self._side = self._side_of(pipeline)
        if self._writable and not os.path.exists(self._path):
            self._report(OK, f"{self._path} does not exist yet: starting cold")
            return pipeline
        try:
            digest = _digest(self._path)  # before loading, so that a change in between is noticed
            parts = calibration_file.load(self._path)
            warm = self._pipeline_for(parts)
            cold = warm.start_from(self._path, parts)
            pipeline, self._parts, self._own_digest = warm, parts, digest
            self._side = self._side_of(warm)
            self.advice = calibration_file.upgrade_advice(warm.settings)
            self._report(WARN if cold else OK, "; ".join(cold) or f"started from {self._path}")
        except InputError as error:
            if not self._writable:
                raise
            self._refusal = str(error)
            self._note_side("Starting cold, and saving to")
        side = self._side
        if self._refusal and not os.path.exists(side):  # no file has set the unnamed settings yet
            side = next(self._sides_that_fit(), side)
        with contextlib.suppress(InputError, OSError):  # there is no side file to use
            header, parts = calibration_file.load_with_header(side)
            if self._writable and (self._own_digest is None or self._side_wins(header, parts)):
                resumed = self._pipeline_for(parts)
                resumed.start_from(side, parts)
                self._side, self.advice = side, calibration_file.upgrade_advice(resumed.settings)
                pipeline, self._parts, self._own_digest = resumed, parts, None
                self._note_side("Started from")
        return pipeline

    def save(self, pipeline: Pipeline) -> "Future[tuple[bool, str]]":
        """Copy the calibration now and write it later. The result is success, and a message."""
        self._saved_at, self._saved_messages = time.monotonic(), pipeline.engine.messages
        self._saving = self._writer.submit(self._write, pipeline.parts() if self._writable else {})
        return self._saving

    def note_reset(self) -> None:
        self._saved_messages = -1  # no engine has that count, so a save is due

    def save_if_due(self, pipeline: Pipeline, now: float) -> None:
        idle = self._saving is None or self._saving.done()
        due = now - self._saved_at >= self._settings.save_period
        if idle and due and self._has_unsaved(pipeline):
            self.save(pipeline)

    def close(self, pipeline: Pipeline) -> None:
        if self._has_unsaved(pipeline):
            self.save(pipeline)
        self._writer.shutdown()

    def _pipeline_for(self, parts: dict[str, Part]) -> Pipeline:
        return Pipeline(calibration_file.settings_for(parts, self._settings))

    def _sides_that_fit(self) -> Iterator[Path]:
        """The side files that differ from this node only in settings that the user left unnamed."""
        pattern = f"{glob.escape(self._path.stem)}.????????{glob.escape(self._path.suffix)}"
        for side in sorted(self._path.parent.glob(pattern)):
            with contextlib.suppress(InputError):
                if side == self._side_of(self._pipeline_for(calibration_file.load(side))):
                    yield side

    def _side_of(self, pipeline: Pipeline) -> Path:
        kind = [(p.meaning, p.sources) for p in pipeline.parts().values()]
        tag = hashlib.sha256(repr(kind).encode()).hexdigest()[:8]
        return self._path.parent / f"{self._path.stem}.{tag}{self._path.suffix}"

    def _has_unsaved(self, pipeline: Pipeline) -> bool:
        failed = self._saving is not None and not (self._saving.done() and self._saving.result()[0])
        return self._writable and (failed or pipeline.engine.messages != self._saved_messages)

    def _side_wins(self, header: dict[str, Any], side: dict[str, Part]) -> bool:
        """Whether the main file is as it was when the side file was saved.

        A new file from `calibrate` wins even so. Its split part tells it apart, since nodes only
        copy that part.
        """
        theirs, ours = (
            parts["regions_split"].arrays["scores"].tolist() if "regions_split" in parts else None
            for parts in (self._parts, side)
        )
        return header.get("beside") == self._own_digest and theirs in (None, ours)

    def _write(self, parts: dict[str, Part]) -> tuple[bool, str]:
        if not self._writable:
            frozen = self._settings.frozen
            return False, "a frozen calibration is never saved" if frozen else self.status.message
        try:
            real = self._path.resolve()
            with _locked(real.parent):
                if real.exists() and (digest := _digest(real)) != self._own_digest:
                    calibration_file.save(self._side, self._parts | parts, beside=digest)
                    self._note_side("Saved")
                else:
                    calibration_file.save(real, self._parts | parts)
                    self._own_digest, self._refusal = _digest(real), ""
                    self._report(OK, f"saved {self._path}")
        except OSError as error:
            self._report(ERROR, f"cannot save {self._path}: {error.strerror}")
            return False, self.status.message
        return True, self.status.message

    def _note_side(self, action: str) -> None:
        reason = self._refusal or f"{self._path} was changed by someone else"
        message = f"{reason}. That file is left as it is. {action} {self._side}"
        self._report(ERROR if self._refusal else WARN, message)

    def _report(self, level: int, message: str) -> None:
        self.status = Status("calibration", level, "; ".join([message, *self.advice]))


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
