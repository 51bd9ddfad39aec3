"""What the node's diagnostics would have said of coverage during a recording."""

from typing import NamedTuple

from conformal_ros.core.engine import Engine
from conformal_ros.health import Monitor

_PERIOD = 0.95  # seconds, as in the node


class Alarm(NamedTuple):
    """All the time that one group spent at one level for one cause."""

    group: str
    level: int
    cause: str
    message: str  # the first
    start: float  # seconds into the recording
    seconds: float


class Alarms:
    """Call `record` after each step of the engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._horizon = engine, engine.settings.horizon
        self._monitor, self._raised = Monitor(), dict[tuple[str, int, str], Alarm]()
        self._now = self._judged = 0.0
        self._skipped_until = -1.0

    def record(self, elapsed: float, counted: bool) -> None:
        self._now = max(self._now, elapsed)
        if not counted:  # its predictions take a horizon to close
            self._skipped_until = self._now + self._horizon
        if self._now - self._judged >= _PERIOD:
            self._judge()

    def finish(self) -> list[Alarm]:
        self._judge()
        return list(self._raised.values())

    def _judge(self) -> None:
        tallies, now = self._engine.tallies(), self._now
        seconds, self._judged = min(now - self._judged, 1.0), now
        if now <= self._skipped_until:
            self._monitor = Monitor(tallies)
            return
        for group, (level, cause, message, _) in self._monitor.judge(tallies, now).items():
            if level:
                key = group, level, cause
                alarm = self._raised.get(key, Alarm(*key, message, now, 0.0))
                self._raised[key] = alarm._replace(seconds=alarm.seconds + seconds)
