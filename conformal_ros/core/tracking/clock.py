"""Whether a stamp can be trusted. Header stamps are the only time that the engine knows."""

import enum

from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND


class Tick(enum.Enum):
    IN_ORDER = enum.auto()
    REWOUND = enum.auto()  # time went back and carried on from there, as in a looping bag
    SUSPECT = enum.auto()  # late, repeated or far ahead


class Clock:
    """The stamps of one topic. A jump is believed only when the next stamp follows it."""

    def __init__(self) -> None:
        self.now: int | None = None
        self._interval = 0
        self._suspect: int | None = None

    def tick(self, stamp: int) -> Tick:
        suspect, self._suspect = self._suspect, None
        if self.now is None:
            self.now = stamp
            return Tick.IN_ORDER
        if 0 < stamp - self.now <= MAX_GAP + 3 * self._interval:
            return self._move(self.now, stamp, Tick.IN_ORDER)
        if suspect is not None and self.now < suspect < stamp:
            return self._move(suspect, stamp, Tick.IN_ORDER)
        if suspect is not None and suspect < stamp < self.now and suspect < self.now - SECOND:
            return self._move(suspect, stamp, Tick.REWOUND)
        self._suspect = stamp
        return Tick.SUSPECT

    def is_recent(self, stamp: int) -> bool:
        return self.now is not None and 0 <= self.now - stamp <= MAX_GAP

    def complaint(self, stamp: int) -> str:
        """What is wrong with a suspect stamp."""
        assert self.now is not None
        if stamp == self.now == 0:
            return "every stamp is zero: the publisher must set header.stamp"
        offset = (stamp - self.now) / SECOND
        kind = f"follows a pause of {offset:.3f} s" if offset > 0 else f"is {-offset:.3f} s late"
        return f"the stamp {stamp / SECOND:.3f} {kind if offset else 'is repeated'}"

    def _move(self, before: int, stamp: int, tick: Tick) -> Tick:
        self._interval, self.now = stamp - before, stamp
        return tick
