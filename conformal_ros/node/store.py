"""The node's calibration file: read once, then written from a thread of its own."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from conformal_ros import calibration_file
from conformal_ros.calibration_file import Part
from conformal_ros.errors import InputError
from conformal_ros.node.health import ERROR, OK, Status
from conformal_ros.pipeline import Pipeline
from conformal_ros.settings import Settings


class Store:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._path = settings, calibration_file.path_of(settings)
        self._parts: dict[str, Part] = {}  # those that this node does not use are kept as they are
        self._version = self._version_on_disk()
        self._writable = bool(settings.calibration_file) and settings.adaptation != "frozen"
        self._level, self._message = OK, "no 'calibration_file', so a restart starts cold"
        self._writer = ThreadPoolExecutor(1)
        self._saving: Future[tuple[bool, str]] | None = None
        self._saved_at, self._saved_messages = time.monotonic(), 0

    def starting_pipeline(self) -> Pipeline:
        """Warm if the file can be used. If not, a cold node is safer than none."""
        pipeline = Pipeline(self._settings)
        if self._writable and not self._version:
            self._message = f"{self._path} does not exist yet: starting cold"
        elif self._settings.calibration_file:
            try:
                self._parts = calibration_file.load(self._path)
                pipeline.start_from(self._path, self._parts)
                self._message = f"started from {self._path}"
            except InputError as error:
                if self._settings.adaptation == "frozen":
                    raise
                self._give_up(f"{error}. Starting cold, and leaving the file as it is")
                return Pipeline(self._settings)
        return pipeline

    def status(self) -> Status:
        return Status("calibration", self._level, self._message)

    def save(self, pipeline: Pipeline) -> "Future[tuple[bool, str]]":
        """Copy the calibration now and write it later. The result is success, and a message."""
        self._saved_at, self._saved_messages = time.monotonic(), pipeline.engine.messages
        self._saving = self._writer.submit(self._write, pipeline.parts() if self._writable else {})
        return self._saving

    def note_reset(self) -> None:
        self._saved_messages = -1  # no engine has that count, so the file is behind

    def save_if_due(self, pipeline: Pipeline, now: float) -> None:
        idle = self._saving is None or self._saving.done()
        if (
            idle
            and now - self._saved_at >= self._settings.save_period
            and self._is_behind(pipeline)
        ):
            self.save(pipeline)

    def close(self, pipeline: Pipeline) -> None:
        if self._is_behind(pipeline):
            self.save(pipeline)
        self._writer.shutdown()

    def _is_behind(self, pipeline: Pipeline) -> bool:
        unsaved = pipeline.engine.messages != self._saved_messages or self._level != OK
        return self._writable and unsaved

    def _write(self, parts: dict[str, Part]) -> tuple[bool, str]:
        if self._writable and self._version_on_disk() not in (None, self._version):
            self._give_up(f"{self._path} was changed by someone else, and is left as it is")
        if not self._writable:
            frozen = self._settings.adaptation == "frozen"
            return False, "a frozen calibration is never saved" if frozen else self._message
        try:
            calibration_file.save(self._path, self._parts | parts)
        except OSError as error:
            self._level, self._message = ERROR, f"cannot save {self._path}: {error.strerror}"
        else:
            self._version = self._version_on_disk()
            self._level, self._message = OK, f"saved {self._path}"
        return self._level == OK, self._message

    def _give_up(self, message: str) -> None:
        self._writable, self._level, self._message = False, ERROR, message

    def _version_on_disk(self) -> tuple[int, int] | None:
        try:
            state = self._path.stat()
        except OSError:
            return None
        return state.st_size, state.st_mtime_ns
