"""A planner's view of the region tables, in absolute time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import ROW, Regions
from conformal_ros.jit import Array
from conformal_ros.messages.cloud import read_regions
from conformal_ros.messages.geometry import Message
from conformal_ros.planning.clearance import least_clearances
from conformal_ros.planning.contact import Table, contacts, risks
from conformal_ros.planning.counted import are_followers, are_named
from conformal_ros.planning.half_planes import HalfPlanes, half_planes
from conformal_ros.planning.lanes import Ego, poses_of
from conformal_ros.planning.support import turn

_SAME_TIME = 1e-5  # seconds; the table's times are float32
_MAX_SPREAD = 1e4  # metres; a batch is worked on in float32, relative to one of its poses


class NoRegionsError(RuntimeError):
    """Nothing is known about the time asked for. That does not mean that the road is free."""


class Clearance(NamedTuple):
    distance: Array  # (candidates, times) metres; negative in overlap, infinite with no agents
    agent: Array  # (candidates, times, 16) the id of the limiting agent; zeros if there is none


class Contact(NamedTuple):
    """Each is (candidates, ...)."""

    probability: Array  # that the candidate touches any agent
    agent: Array  # (candidates, 16) the id of the one that it is likeliest to touch; zeros if none
    time: Array  # when that is likeliest; NaN if none


def regions_at(tubes: Array, leads: Array) -> Array:
    """A table's rows at any seconds after its stamp, up to its horizon, (tubes, leads).

    Between two steps the centre moves linearly, and the later step's axes apply.
    """
    if not len(tubes):
        return np.zeros((0, len(leads)), ROW)
    grid = tubes["t"][0].astype(float)
    later = np.searchsorted(grid, leads - _SAME_TIME)
    earlier = (later - 1).clip(min=0)
    share = ((leads - grid[earlier]) / (grid[1] - grid[0])).clip(0, 1)
    rows, before = tubes.take(later, axis=1), tubes.take(earlier, axis=1)
    for name in ("x", "y"):
        rows[name] = before[name] + share * (rows[name] - before[name])
    rows["body_yaw"] -= (1 - share) * turn(before["body_yaw"], rows["body_yaw"])
    rows["t"] = leads
    return rows


def _rows(tables: list[Table]) -> Array:
    return np.concatenate([regions_at(*table) for table in tables], dtype=ROW)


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
        return _rows(self._tables_at(times, now))

    def contact_probability(
        self,
        poses: npt.ArrayLike,
        times: npt.ArrayLike,
        now: float,
        ego: Ego,
        *,
        ignore: Iterable[object] = (),
        followers: bool = True,
    ) -> Array:
        """For each candidate, the probability that it touches any agent, if none of them reacts.

        The arguments are those of `clearance`.
        """
        return self.contact(poses, times, now, ego, ignore=ignore, followers=followers).probability

    def contact(
        self,
        poses: npt.ArrayLike,
        times: npt.ArrayLike,
        now: float,
        ego: Ego,
        *,
        ignore: Iterable[object] = (),
        followers: bool = True,
    ) -> Contact:
        """`contact_probability`, with the `agent` that adds most to it, and the `time`."""
        tables, poses, ego = self._question(poses, times, now, ego, ignore, followers)
        found = contacts(tables, poses_of(poses, ego), np.ones(poses.shape[1]), ego)
        return Contact(1 - found["clear"], found["agent"], np.append(times, np.nan)[found["time"]])

    def clearance(
        self,
        poses: npt.ArrayLike,
        times: npt.ArrayLike,
        now: float,
        ego: Ego,
        any_heading: bool = False,
        *,
        ignore: Iterable[object] = (),
        followers: bool = True,
    ) -> Clearance:
        """The gap between the ego's body and the nearest agent's, wherever in its regions it is.

        Returns the `distance` in metres and the limiting `agent`, for each candidate and time. It
        is understated by at most 10 cm, or by more in an overlap. Candidates must start within
        10 km of each other.

        Args:
            poses: (candidates, times, 3) x, y and yaw of the centre of the ego's body.
            times: (times,) when it is there.
            now: The present, against which each table's age is checked.
            ego: The size of the ego's body.
            any_heading: Let agents face any way. Otherwise they have their predicted heading,
                which the regions do not bound.
            ignore: Names or ids of agents to leave out, such as the ego's own.
            followers: Whether to count agents that follow the ego, although they would react:
                those wholly behind it, in line, and not cutting across. If any candidate
                reverses, everyone counts.
        """
        tables, poses, ego = self._question(poses, times, now, ego, ignore, followers)
        regions = _rows(tables)
        distance, tube = least_clearances(regions, poses, ego, bool(any_heading))
        ids = np.concatenate([regions["id"][:, :1].reshape(-1, 16), np.zeros((1, 16), np.uint8)])
        return Clearance(distance, ids.take(tube, axis=0))

    def risk(
        self,
        poses: npt.ArrayLike,
        times: npt.ArrayLike,
        now: float,
        ego: Ego,
        *,
        ignore: Iterable[object] = (),
        followers: bool = True,
    ) -> Array:
        """A cost for each candidate, (candidates,), with the arguments of `clearance`.

        It is the probability of contact, discounted with time and summed over the agents.
        """
        tables, poses, ego = self._question(poses, times, now, ego, ignore, followers)
        return risks(
            tables, poses_of(poses, ego), np.atleast_1d(np.asarray(times, float)) - now, ego
        )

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
        Returns their `normals` and `offsets`; spare ones always hold. Other regions are clear
        within `trust` metres of the reference.
        """
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        tables, poses, ego = self._question(np.asarray(path)[None], times, now, ego)
        return half_planes(_rows(tables), poses[0], ego, count, bool(any_heading))

    def _question(
        self,
        poses: npt.ArrayLike,
        times: npt.ArrayLike,
        now: float,
        ego: Ego,
        ignore: Iterable[object] = (),
        followers: bool = True,
    ) -> tuple[list[Table], Array, Ego]:
        """The checked arguments, and the tables without the agents that are left out."""
        tables, poses = (
            self._tables_at(times, now),
            np.require(_precise("poses", poses), float, ["C", "W"]),
        )
        if poses.shape[1:] != (count := len(tables[0].leads), 3):
            raise ValueError(f"poses must be (candidates, {count}, 3), not {poses.shape}")
        if not np.isfinite(poses).all():
            raise ValueError("poses must be finite")
        if len(poses) and abs(poses[:, :1, :2] - poses[0, :1, :2]).max(initial=0) > _MAX_SPREAD:
            raise ValueError(f"candidates must start within {_MAX_SPREAD:g} m of each other")
        if not all(0 <= size < np.inf for size in ego):
            raise ValueError(f"the ego's sizes must be finite and not negative: {ego}")
        names = ignore if isinstance(ignore, str | bytes) else list(ignore)
        for i, (tubes, leads) in enumerate(tables):
            if len(tubes) and poses.size and (names or not followers):
                out = are_named(tubes, names) if names else np.zeros(len(tubes), bool)
                out |= not followers and are_followers(tubes, leads[0], poses, ego)
                tables[i] = Table(tubes.compress(~out, axis=0) if out.any() else tubes, leads)
        return tables, poses, Ego(*map(float, ego))

    def _tables_at(self, times: npt.ArrayLike, now: float) -> list[Table]:
        times, tables = np.atleast_1d(_precise("times", times)), []
        for regions in self._fresh(now):
            tubes, leads = np.ascontiguousarray(regions.tubes), times - regions.stamp / SECOND
            if not (leads >= -self.max_age).all():
                raise NoRegionsError("a time is before the table's stamp; times are absolute")
            if len(tubes) and (leads > (horizon := tubes[0, -1]["t"]) + _SAME_TIME).any():
                raise NoRegionsError(
                    f"a time is {leads.max():.3f} s after the table's stamp, past its horizon of "
                    f"{horizon:g} s; the table's age counts against the horizon"
                )
            tables.append(Table(tubes, leads))
        return tables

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
