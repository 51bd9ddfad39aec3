"""Which fixed frame each topic's messages belong in, and where their own frame then was."""

import time
from collections.abc import Sequence

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.messages.geometry import Placement
from conformal_ros.messages.tf import NoTransformError, Transforms


class Locator:
    """`clock` gives the node's or the recorder's time, and `last` each topic's last placement."""

    def __init__(self, settings: Settings) -> None:
        self.transforms, self.clock = Transforms(), time.time_ns
        self.last: dict[str, Placement] = {}
        self._settings, self._delay = settings, round(settings.stamp_delay * SECOND)
        self._arrivals: dict[str, int] = {}  # by tracker's topic, when its last stamp came
        self._asked_tf = bool(settings.keepout_lead and settings.robot_speed)  # for the robot
        self._asked_tf |= bool(settings.plan_topic)

    def expect_tracker(self, topic: str) -> None:
        """Only a tracker's message can lack a stamp, so only those need the clock read."""
        self._arrivals.setdefault(topic, 0)

    def may_need_tf(self, topics: Sequence[str]) -> bool:
        """False once all of these have come in one and the same frame, which TF need not move."""
        if self._asked_tf or any(topic not in self.last for topic in topics):
            return True
        return len({self.last[topic].frame_id.lstrip("/") for topic in topics}) > 1

    def locate(
        self, topic: str, into: str | None, stamp: int | None, frame_id: str, whole: str = ""
    ) -> Placement:
        """`into` is the frame that the message must be in, if any. The rest is as in `Locate`."""
        target = whole.lstrip("/") or self._settings.target_frame or into
        if stamp is None:  # an empty list with no header is as late as the topic's messages were
            before = self.last.get(topic, Placement(0, target or self._settings.fixed_frames[0]))
            return Placement(before.stamp + self.clock() - self._arrivals[topic], before.frame_id)
        own, stamp = frame_id.lstrip("/"), stamp - self._delay
        self._asked_tf |= own != target if target else not self._settings.is_fixed(own)
        target = target or self._nearest_fixed(own)
        placement = Placement(stamp, frame_id)
        if own != target:
            pose = self.transforms.pose(own, target, stamp)
            placement = Placement(stamp, target, np.array(pose, float))
        if not whole:
            self.last[topic] = placement
            if topic in self._arrivals:
                self._arrivals[topic] = self.clock()
        return placement

    def _nearest_fixed(self, frame_id: str) -> str:
        if self._settings.is_fixed(frame_id):
            return frame_id
        ancestry = self.transforms.ancestry(frame_id)
        if fixed := next(filter(self._settings.is_fixed, ancestry), None):
            return fixed
        raise NoTransformError(
            f"the frame '{frame_id}' is not one of 'fixed_frames' "
            f"({', '.join(self._settings.fixed_frames)}), and TF has no parent of '{ancestry[-1]}'"
        )
