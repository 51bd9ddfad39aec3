"""The plans of a bag's `plan_topic`, as the node's plan check judged them."""

import math

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.stand_ins import PLAN
from conformal_ros.pipeline import Result
from conformal_ros.planning.plan_check import Check


class OwnPlans:
    """Attributes: `unchecked`, how many plans could not be checked when they arrived."""

    def __init__(self, settings: Settings) -> None:
        self._topic, self._horizon = settings.plan_topic, settings.horizon * SECOND
        self._open: dict[int, Check] = {}  # by identity, those that count
        self._judged: list[tuple[int, float, bool]] = []
        self.unchecked = 0

    def record(self, result: Result, counted: bool) -> None:
        if counted and result.check:
            self._open[id(result.check)] = result.check
        self.unchecked += counted and result.topic == self._topic and not result.check
        for check in result.judged:
            if self._open.pop(id(check), None):
                self._judged.append((check.stamp, check.said, check.touched))

    def plans(self) -> Array:
        """A cluster lasts for two horizons, and longer rather than split a run of contacts."""
        plans, start, touch = np.zeros(len(self._judged), PLAN), -math.inf, -math.inf
        cluster = 0
        for n, (stamp, said, touched) in enumerate(self._judged):
            if abs(stamp - start) > 2 * self._horizon and abs(stamp - touch) > self._horizon:
                cluster, start = cluster + 1, stamp
            touch = stamp if touched else touch
            plans[n] = cluster, stamp, True, said, touched, np.nan
        return plans
