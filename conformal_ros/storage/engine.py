"""The engine that users import: the core's, which knows no files, with its calibration file."""

from collections.abc import Sequence
from pathlib import Path

from conformal_ros.config.settings import Settings
from conformal_ros.core import engine as core
from conformal_ros.storage.calibration_file import REGIONS, Start, part_name, part_of, save
from conformal_ros.storage.prior import load_prior


class Engine(core.Engine):
    """Learns how wrong predictions are, and bounds them. It starts from `calibration_file`.

    Args:
        settings: Its parameters. With `observation_topics`, only `observe` gives the truth.
        sources: A name for each stream of predictions. `source` is an index into these.
        keep_outcomes: Whether to keep what `take_outcomes` gives; with "top", for mode 0 alone.

    Attributes:
        groups: The name of each group.
        problems: Imperfect input by cause: its `counts`, and the `latest` description.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        sources: Sequence[str] = ("",),
        keep_outcomes: core.Keep = False,
    ) -> None:
        self._start = Start.of(settings or Settings())
        names = [sources] if isinstance(sources, str) else sources
        super().__init__(self._start.settings, names, load_prior(), keep_outcomes)
        self._start.apply(self)

    def save(self, path: Path | str) -> None:
        """Write a calibration file. It keeps any other parts of the one that it started from."""
        ours = {part_name(REGIONS, self.settings): part_of(self)}
        save(Path(path).expanduser(), self._start.parts | ours)
