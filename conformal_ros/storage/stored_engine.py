"""The engine with its calibration file. Python users get it as `conformal_ros.Engine`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from conformal_ros.config.settings import Settings
from conformal_ros.core.engine import Engine
from conformal_ros.storage import calibration_file
from conformal_ros.storage.calibration_file import REGIONS
from conformal_ros.storage.prior import load_prior


class StoredEngine(Engine):
    """Learns how wrong predictions are, and bounds them. It starts from `calibration_file`."""

    def __init__(
        self,
        settings: Settings | None = None,
        sources: Sequence[str] = ("",),
        keep_outcomes: bool = False,
    ) -> None:
        settings = settings or Settings()
        self._parts = calibration_file.starting_parts(settings)
        settings, names = calibration_file.settings_for(self._parts, settings), sources
        super().__init__(
            settings, [names] if isinstance(names, str) else names, load_prior(), keep_outcomes
        )
        calibration_file.apply(calibration_file.path_of(settings), self._parts, self)
        for advice in calibration_file.upgrade_advice(self.settings):
            logging.getLogger("conformal_ros").warning(advice)

    def save(self, path: Path | str) -> None:
        """Write a calibration file. It keeps any other parts of the one that it started from."""
        ours = {calibration_file.part_name(REGIONS, self.settings): calibration_file.part_of(self)}
        calibration_file.save(Path(path).expanduser(), self._parts | ours)
