"""The state of one prediction topic: its frame, its clocks, its agents and what waits for them."""

from collections import defaultdict

from conformal_ros.core.data.frame import Frame
from conformal_ros.core.data.regions import Regions
from conformal_ros.core.tracking.clock import Clock
from conformal_ros.core.tracking.pending import Pending
from conformal_ros.core.tracking.tracks import empty_tracks


class Source:
    def __init__(self, name: str, steps: int) -> None:
        self.name = name
        self.frame_id: str | None = None
        self.clocks: defaultdict[str | None, Clock] = defaultdict(Clock)  # None: the predictions'
        self.frames: dict[str | None, Frame] = {}  # by topic, the last with a trusted stamp
        self.regions: Regions | None = None  # the last answer to such a frame
        self.tracks = empty_tracks()
        self.pending = Pending(steps)
        self._steps = steps

    @property
    def now(self) -> int:
        """The latest trusted stamp of a prediction or an observation."""
        return max([clock.now or 0 for clock in self.clocks.values()])

    def forget(self) -> None:
        """Drop the tracks and the waiting predictions."""
        self.tracks, self.pending = empty_tracks(), Pending(self._steps)
        self.frames.clear()
