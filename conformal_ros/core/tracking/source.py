"""One stream of predictions: its frame, its clocks, its tracks and its waiting predictions."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from conformal_ros.core.data.frame import Frame
from conformal_ros.core.data.records import TRACKED, Batch, Room, blank
from conformal_ros.core.data.regions import KERNEL_ROW, ROW, Answer
from conformal_ros.core.tracking.association import NO_OBSERVER, associate
from conformal_ros.core.tracking.breaks import Breaks
from conformal_ros.core.tracking.clock import Clock, Tick
from conformal_ros.core.tracking.ledger import Ledger
from conformal_ros.core.tracking.pending import MAX_WAITING_REGIONS, Pending
from conformal_ros.core.tracking.repeats import Repeats
from conformal_ros.core.tracking.table import find_missing, tabulate
from conformal_ros.core.tracking.tracks import MAX_TRACKS, empty_tracks
from conformal_ros.errors import InputError, Problems
from conformal_ros.jit import Array, Record

_MAX_SENDERS = 1000
_HUNG = 1.0  # seconds of stale messages; fewer come from a timer that is faster than the tracker


class Source:
    """An observation `topic` keeps its own time. The predictions' topic is None.

    Args:
        memory: How many bytes the scale keeps for each track.
        abandon: Told of waiting predictions that will never be judged.
        ledger: Where the outcomes go, if they are kept.

    Attributes:
        now: The latest trusted stamp of a prediction or an observation.
        trusted: Whether the last frame was new, and had a stamp that could be learned from.
        regions: The answer to the last such frame of predictions.
    """

    def __init__(
        self,
        name: str,
        method: Record,
        memory: int,
        problems: Problems,
        abandon: Callable[[Array], None],
        ledger: Ledger | None,
    ) -> None:
        self.name, self.now, self.trusted, self._steps = name, 0, False, int(method["steps"])
        self.frame_id: str | None = None
        self.regions: Answer | None = None
        self.clocks: defaultdict[str | None, Clock] = defaultdict(Clock)
        self.tracks, self.pending = empty_tracks(memory), Pending(method, ledger)
        self._method, self._problems, self._breaks = method, problems, Breaks(self.tracks)
        self._abandon, self._ledger, self._receiver = abandon, ledger, self.pending
        self._senders: defaultdict[object, Repeats] = defaultdict(Repeats)
        self._repeats = Repeats()  # of the last frame's sender

    def set_frame_id(self, frame_id: str, topic: str | None = None) -> None:
        """Predictions may move to another frame. Observations must be in the predictions' frame."""
        if frame_id != (self.frame_id or frame_id):
            if topic is not None:
                raise InputError(
                    f"observations in '{frame_id}' cannot be compared with predictions in "
                    f"'{self.frame_id}': publish both in one frame",
                    "frame",
                )
            text = f"the frame changed from '{self.frame_id}' to '{frame_id}'"
            self.note("frame", text, self.regions is not None and len(self.regions.rows) > 0)
            self._forget()
        self.frame_id = frame_id

    def has_hung(self, frame: Frame, topic: str | None = None) -> bool:
        """Whether a frame's sender has long been stale. Ask this before `associate`."""
        if len(self._senders) > _MAX_SENDERS:
            self._senders.clear()
        repeats = self._repeats = self._senders[_sender(frame, topic)]
        repeats.check(frame)
        if repeats.stale < 2 or (age := repeats.stale_for) < _HUNG:
            return False
        text = f"the tracker has hung: it has re-stamped the same message for {age:.1f} s"
        self.note("hung tracker", text, 1, topic)
        self.trusted = False
        return True

    def associate(self, frame: Frame, observes: bool, topic: str | None = None) -> Array:
        """Join the agents to their tracks. Returns each as TRACKED."""
        tracked = blank(len(frame.agents), TRACKED)
        clock, stale = self.clocks[topic], self._repeats.stale
        tick = Tick.SUSPECT if stale else clock.tick(frame.stamp)
        if tick is Tick.REWOUND:
            self.note("rewind", "time went back; waiting predictions were dropped", 1, topic)
            self._forget()
            self.clocks.clear()  # a topic that stays quiet must not hold `now` in the future
            self.clocks[topic] = clock
        self.now = max([each.now or 0 for each in self.clocks.values()])

        # Several robots may share an observation topic, so their stamps can interleave.
        lone = topic is not None and len(frame.agents) == 1 and not stale
        observed, without_position, duplicates, untracked = associate(
            self.tracks,
            frame.agents,
            frame.stamp,
            self.now,
            tick is not Tick.SUSPECT or (lone and clock.is_recent(frame.stamp)),
            list(self.clocks).index(topic) if observes else NO_OBSERVER,
            self._method,
            tracked,
        )
        self.trusted = tick is not Tick.SUSPECT or observed > 0
        if self.trusted:
            self._repeats.believe(frame)
        elif stale:
            text = "a message only re-stamps the last one, and was not learned from"
            self.note("repeat", text, 1, topic)
        else:
            text = f"{clock.complaint(frame.stamp)}; that message was not learned from"
            self.note("stamp", text, 1, topic)
        self.note("position", "an agent has no finite position", without_position, topic)
        self.note("duplicate id", "agents share an id; none is learned from", duplicates, topic)
        self.note("overload", f"over {MAX_TRACKS} ids within a second", untracked, topic)
        return tracked

    def tabulate(self, frame: Frame, batch: Batch, tubes: int) -> Answer:
        """The rows of a batch's `tubes` published modes, and then those of agents carried on."""
        (waiting, _, _, ends), tracks, method = self.pending.queue, self.tracks, self._method
        missing = carried = 0
        if self.trusted or self._repeats.stale:
            known = tracks.slots, tracks.history.counts, tracks.counters, waiting.predictions, ends
            previous = self.regions.stamp if self.regions else 0
            missing, carried = find_missing(known, frame.stamp, previous, method, tracks.missing)
        rows = blank((tubes + carried) * (self._steps + 1), KERNEL_ROW)
        tabulate(batch, waiting, tracks.missing[:missing], frame.stamp, method, rows)
        table = frame.stamp, frame.frame_id, np.ndarray(len(rows), ROW, rows)
        if not self.trusted:
            return Answer(*table, "untrusted", batch.predictions)
        self.regions = Answer(*table, "answered", batch.predictions)
        return self.regions

    def make_room(self, agents: int, regions: int) -> Room:
        """The ring in which a frame's regions are to be made and then to wait, and where in it.

        An untrusted frame waits for nothing, and time may have stopped, so it is not queued.
        """
        self._receiver = self.pending if self.trusted else Pending(self._method, self._ledger)
        while (first := self._receiver.make_room(agents, regions)) is None:
            self._receiver = Pending(self._method, None)  # only to hold the regions
        return self._receiver.queue.batch.regions, first

    def wait_for_outcomes(self, predictions: Array, notes: Array, message: int) -> None:
        if self._receiver is self.pending:
            self.pending.add(predictions, notes, message, self.tracks)
        elif not self.trusted:
            self._receiver.add(predictions, notes, message, self.tracks)
            self._receiver.abandon()
        else:
            self._abandon(predictions[predictions["learnable"] & (predictions["modes"] > 0)])
            self.note("overload", f"over {MAX_WAITING_REGIONS} regions wait for outcomes")

    def new_breaks(self) -> list[int]:
        """The group of each track that has broken since the last call."""
        waiting = self.pending.queue.batch.predictions
        return self._breaks.find(waiting, self.now) if self.regions else []

    def restart(self) -> None:
        self._forget()
        self.clocks.clear()
        self.frame_id = None

    def note(self, cause: str, message: str, count: int = 1, topic: str | None = None) -> None:
        if count:
            name = topic or self.name
            self._problems.note(cause, f"{name}: {message}" if name else message, count)

    def _forget(self) -> None:
        self._abandon(self.pending.abandon())
        self.tracks = empty_tracks(self.tracks.memory.shape[1])
        self.pending, self._breaks = Pending(self._method, self._ledger), Breaks(self.tracks)
        self._senders.clear()


def _sender(frame: Frame, topic: str | None) -> object:
    """The topic, or the agent if it has messages of its own there, as with Odometry."""
    return (
        (topic, frame.agents["id"].tobytes())
        if topic is not None and len(frame.agents) == 1
        else topic
    )
