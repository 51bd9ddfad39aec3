"""The engine with its calibration file. Python users get it as `conformal_ros.Engine`."""

from collections.abc import Sequence
from pathlib import Path

from conformal_ros.config.settings import Settings
from conformal_ros.core.engine import Engine
from conformal_ros.storage import calibration_file
from conformal_ros.storage.calibration_file import REGIONS


class StoredEngine(Engine):
    """Learns how wrong predictions are, and bounds them. It starts from `calibration_file`."""

    def __init__(self, settings: Settings | None = None, sources: Sequence[str] = ("",)) -> None:
        super().__init__(settings, sources)
        path = calibration_file.path_of(self.settings)
        self._parts = calibration_file.starting_parts(self.settings)
        calibration_file.apply(path, self._parts, self)

    def save(self, path: Path | str) -> None:
        """Write a calibration file. It keeps any other parts of the one that it started from."""
        ours = {calibration_file.part_name(REGIONS, self.settings): calibration_file.part_of(self)}
        calibration_file.save(Path(path).expanduser(), self._parts | ours)
