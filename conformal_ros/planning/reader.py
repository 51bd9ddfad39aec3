"""A planner's view of the region tables, in absolute time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import ROW, Regions
from conformal_ros.jit import Array
from conformal_ros.messages.cloud import read_regions
from conformal_ros.messages.geometry import Message
from conformal_ros.planning.clearance import least_clearances
from conformal_ros.planning.half_planes import HalfPlanes, half_planes
from conformal_ros.planning.lanes import Ego
from conformal_ros.planning.risk import risks
from conformal_ros.planning.support import turn

_SAME_TIME = 1e-5  # seconds; the table's times are float32
_MAX_SPREAD = 1e4  # metres; a batch is worked on in float32, relative to one of its poses


class NoRegionsError(RuntimeError):
    """Nothing is known about the time asked for. That does not mean that the road is free."""


class Clearance(NamedTuple):
    distance: Array  # (candidates, times) metres; negative in overlap, infinite with no agents
    agent: Array  # (candidates, times, 16) the id of the limiting agent; zeros if there is none


def regions_at(regions: Regions, leads: Array) -> Array:
    """One table's rows at any seconds after its stamp, (tubes, leads).

    Between two steps the centre moves linearly, and the later step's axes apply.
    """
    tubes = regions.tubes
    if not len(tubes):
        return np.zeros((0, len(leads)), ROW)
    grid = tubes["t"][0].astype(float)
    if not (leads <= grid[-1] + _SAME_TIME).all():
        raise NoRegionsError(
            f"a time is {leads.max():.3f} s after the table's stamp, past its horizon of "
            f"{grid[-1]:g} s; the table's age counts against the horizon"
        )
    later = np.searchsorted(grid, leads - _SAME_TIME)
    earlier = (later - 1).clip(min=0)
    share = ((leads - grid[earlier]) / (grid[1] - grid[0])).clip(0, 1)
    rows, before = tubes.take(later, axis=1), tubes.take(earlier, axis=1)
    for name in ("x", "y"):
        rows[name] = before[name] + share * (rows[name] - before[name])
    rows["body_yaw"] -= (1 - share) * turn(before["body_yaw"], rows["body_yaw"])
    rows["t"] = leads
    return rows


def _precise(name: str, values: npt.ArrayLike) -> Array:
    """As float64. Numbers that were already rounded by over 0.01, in float32, are refused."""
    given = np.asarray(values)
    if given.dtype == np.float32 and (largest := abs(given).max(initial=0)) > 1e5:
        raise ValueError(f"{name} as large as {largest:g} need float64; float32 has rounded them")
    return given.astype(float, copy=False)


class RegionReader:
    """Keeps the latest table of each source, and answers only while all of them are fresh.

    All times are seconds on the clock of the stamps.

    Args:
        sources: A name for each region topic. One that has sent nothing yet counts as stale.
        max_age: The oldest that a table may be, in seconds.
    """

    def __init__(self, sources: Sequence[str] = ("regions",), max_age: float = 0.5) -> None:
        if not sources:
            raise ValueError("give at least one source")
        self.max_age = max_age
        self._tables: dict[str, Regions | None] = dict.fromkeys(
            [sources] if isinstance(sources, str) else sources
        )

    def update(self, table: Message | Regions, source: str | None = None) -> None:
        """Take a message from the node, or an engine's result. With one source, omit its name."""
        if source is None and len(self._tables) == 1:
            (source,) = self._tables
        if source not in self._tables:
            raise ValueError(f"the source must be one of {list(self._tables)}, not {source!r}")
        new = table if isinstance(table, Regions) else read_regions(table)
        held = self._tables[source]
        # Ignore a table that arrives late, unless it is so old that the clock must have been reset.
        if held is None or not 0 < held.stamp - new.stamp <= self.max_age * SECOND:
            self._tables[source] = new

    def at(self, times: npt.ArrayLike, now: float) -> Array:
        """The regions of every mode of every agent, (tubes, times), with the table's columns.

        Raises:
            NoRegionsError: A table is missing or stale, or does not reach one of the times.
        """
        times = np.atleast_1d(_precise("times", times))
        parts = []
        for table in self._fresh(now):
            leads = times - table.stamp / SECOND
            if not (leads >= -self.max_age).all():
                raise NoRegionsError("a time is before the table's stamp; times are absolute")
            parts.append(regions_at(table, leads))
        return np.concatenate(parts, dtype=ROW)

    def clearance(
        self,
        poses: npt.ArrayLike,
        times: npt.ArrayLike,
        now: float,
        ego: Ego,
        any_heading: bool = False,
    ) -> Clearance:
        """The gap between the ego's body and the nearest agent's, wherever in its regions it is.

        Args:
            poses: (candidates, times, 3) x, y and yaw of the centre of the ego's body.
            times: (times,) when it is there.
            now: The present, against which each table's age is checked.
            ego: The size of the ego's body.
            any_heading: Let agents face any way. Otherwise they have their predicted heading,
                which the regions do not bound.
        """
        regions, poses, ego = self._question(poses, times, now, ego)
        distance, tube = least_clearances(regions, poses, ego, bool(any_heading))
        ids = np.concatenate([regions["id"][:, :1].reshape(-1, 16), np.zeros((1, 16), np.uint8)])
        return Clearance(distance, ids.take(tube, axis=0))

    def risk(self, poses: npt.ArrayLike, times: npt.ArrayLike, now: float, ego: Ego) -> Array:
        """A cost for each candidate, (candidates,), with the arguments of `clearance`.

        It is about 1 for running into an agent now, and falls with the distance and with the
        lead. It is a cost, and no probability.
        """
        regions, poses, ego = self._question(poses, times, now, ego)
        return risks(regions, poses, np.atleast_1d(np.asarray(times, float)) - now, ego)

    def half_planes(
        self,
        path: npt.ArrayLike,
        times: npt.ArrayLike,
        now: float,
        ego: Ego,
        count: int = 4,
        any_heading: bool = False,
    ) -> HalfPlanes:
        """For each time, `count` linear constraints on the ego's position, nearest first.

        `path` is the reference, (times, 3). The constraints hold for an ego with its yaws.
        """
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        regions, poses, ego = self._question(np.asarray(path)[None], times, now, ego)
        return half_planes(regions, poses[0], ego, count, bool(any_heading))

    def _question(
        self, poses: npt.ArrayLike, times: npt.ArrayLike, now: float, ego: Ego
    ) -> tuple[Array, Array, Ego]:
        regions, poses = (
            self.at(times, now),
            np.require(_precise("poses", poses), float, ["C", "W"]),
        )
        if poses.shape[1:] != (regions.shape[1], 3):
            raise ValueError(
                f"poses must be (candidates, {regions.shape[1]}, 3), not {poses.shape}"
            )
        if not np.isfinite(poses).all():
            raise ValueError("poses must be finite")
        if len(poses) and abs(poses[:, :1, :2] - poses[0, :1, :2]).max(initial=0) > _MAX_SPREAD:
            raise ValueError(f"candidates must start within {_MAX_SPREAD:g} m of each other")
        if not all(0 <= size < np.inf for size in ego):
            raise ValueError(f"the ego's sizes must be finite and not negative: {ego}")
        return regions, poses, Ego(*map(float, ego))

    def _fresh(self, now: float) -> list[Regions]:
        tables = []
        for source, table in self._tables.items():
            if table is None:
                raise NoRegionsError(f"no table has arrived from '{source}'")
            age = now - table.stamp / SECOND
            if not abs(age) <= self.max_age:
                raise NoRegionsError(
                    f"the table from '{source}' is {age:.3f} s old; max_age is {self.max_age:g} s"
                )
            tables.append(table)
        if len(frames := {table.frame_id.lstrip("/") for table in tables}) > 1:
            raise NoRegionsError(f"the tables are in different frames: {sorted(frames)}")
        return tables
