"""The seconds around a moment, cut from the outcomes as they pass, for the report's player."""

import itertools
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from conformal_ros.core.data.frame import agent_name
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.outcomes import concatenated
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.futures import Futures
from conformal_ros.offline.metrics.misses import track_keys
from conformal_ros.offline.metrics.moments import Moment, Moments
from conformal_ros.planning.plan_check import Check

BEFORE = 3 * SECOND  # a scene starts so long before its moment, and ends just past the horizon
_PERIOD = SECOND * 18 // 100  # between its messages, at least
_MOST_BYTES = 28e6  # for a source's recent messages; larger ones are kept less often
_MOST_BODIES, _MOST_REGIONS = 5000, 15_000  # rows of a scene; they go to the nearest agents


class Scene(NamedTuple):
    """Places in metres and times in seconds count from the moment's agent. Angles are degrees."""

    moment: Moment
    bodies: pd.DataFrame  # a row for each prediction
    regions: pd.DataFrame  # and for each mode and step of some, with the row of its `body`
    plans: pd.DataFrame  # a row for each pose of each check of the ego's plan


class _Shot(NamedTuple):
    """The outcomes of one message."""

    message: int
    stamp: int
    source: int
    setting: tuple[int, int]  # (rewinds of time so far, coordinate frame); a scene has only one
    tubes: Array


class Scenes:
    def __init__(self, messages: int, wishes: Sequence[str], horizon: float) -> None:
        self._moments = Moments(messages, wishes)
        self._after = round(horizon * SECOND) + 2 * _PERIOD
        self._recent: dict[int, deque[_Shot]] = {}  # by source
        self._checks: deque[tuple[int, Check]] = deque()  # each with its era
        self._waiting: dict[Moment, _Shot] = {}  # for the end of their scene
        self._cut: dict[Moment, Scene] = {}

    def add_check(self, era: int, check: Check) -> None:
        if self._checks and self._checks[-1][1].stamp == check.stamp:  # a newer plan
            self._checks.pop()
        if not self._checks or abs(check.stamp - self._checks[-1][1].stamp) >= _PERIOD:
            self._checks.append((era, check))

    def add(self, f: Futures, messages: Array, runs: Array) -> None:
        self._moments.add(f, messages, runs)
        kept, span = set(self._moments.kept.values()), BEFORE + self._after
        self._cut = {moment: scene for moment, scene in self._cut.items() if moment in kept}
        self._waiting = {moment: shot for moment, shot in self._waiting.items() if moment in kept}
        new = kept - self._cut.keys() - self._waiting.keys()

        starts = np.flatnonzero(np.diff(f.now["message"], prepend=0))
        edges = itertools.pairwise([*f.first[starts].tolist(), len(f.tubes)])
        stamps = f.now[["message", "stamp"]][starts].tolist()
        about = messages[["trusted", "source", "era", "frame"]][starts].tolist()
        for (a, b), (message, stamp), (trusted, source, *setting) in zip(
            edges, stamps, about, strict=True
        ):
            recent = self._recent.setdefault(source, deque())
            period = max(_PERIOD, span * f.tubes[a:b].nbytes / _MOST_BYTES)
            is_due = trusted and not (recent and 0 <= stamp - recent[-1].stamp < period)
            if (moments := [moment for moment in new if moment.message == message]) or is_due:
                tubes = f.tubes.take(np.arange(a, b), axis=0)  # a view would keep the whole chunk
                recent.append(shot := _Shot(message, stamp, source, tuple(setting), tubes))
                self._waiting |= dict.fromkeys(moments, shot)

        for moment, shot in list(self._waiting.items()):
            if not _is_within(shot, self._recent[shot.source][-1], self._after):
                self._cut[moment] = self._scene(moment, self._waiting.pop(moment))
        for recent in self._recent.values():
            while recent and not _is_within(recent[0], recent[-1], span):
                recent.popleft()
        oldest = max(
            ((r[0].setting[0], r[0].stamp) for r in self._recent.values() if r), default=()
        )
        while self._checks and (self._checks[0][0], self._checks[0][1].stamp + span) < oldest:
            self._checks.popleft()

    def finish(self) -> list[Scene]:
        return [*self._cut.values(), *itertools.starmap(self._scene, self._waiting.items())]

    def _scene(self, moment: Moment, own: _Shot) -> Scene:
        def is_in(stamp: int) -> bool:
            return -BEFORE <= stamp - moment.stamp <= self._after

        shots = itertools.chain(*self._recent.values())
        tables = [shot for shot in shots if shot.setting == own.setting and is_in(shot.stamp)]
        checks = [c for era, c in self._checks if era == own.setting[0] and is_in(c.stamp)]
        tube = next(tube for tube in own.tubes if agent_name(tube[0]["id"]) == moment.agent)
        origin = complex(tube[0]["x"], tube[0]["y"])
        now, later = _nearest(tables, tube)
        sources = {shot.message: shot.source for shot in tables}
        bodies = _bodies(now, origin, moment).assign(source=[sources[m] for m in now["message"]])
        return Scene(moment, bodies, _regions(later, origin), _plans(checks, origin, moment))


def _is_within(earlier: _Shot, later: _Shot, nanoseconds: int) -> bool:
    return earlier.setting == later.setting and later.stamp - earlier.stamp <= nanoseconds


def _nearest(shots: Sequence[_Shot], subject: Array) -> tuple[Array, Array]:
    """The first rows of the predictions of the agents nearest to a tube, and the tubes of fewer.

    The predictions that have tubes come first, in the order of those.
    """
    starts = concatenated([shot.tubes[:, 0].take(np.arange(len(shot.tubes))) for shot in shots])
    keys, agent, tubes = np.unique(track_keys(starts), return_inverse=True, return_counts=True)
    path = subject["true_x"] + 1j * subject["true_y"]
    places = starts["x"] + 1j * starts["y"]
    distances = np.full(len(keys), np.inf)
    np.minimum.at(distances, agent, abs(places[:, None] - path[np.isfinite(path)]).min(axis=1))
    order = np.lexsort((distances, keys != track_keys(subject[:1])))
    is_first = starts["mode"] == 0

    def within(rows: Array, most: int) -> Array:
        fits = np.cumsum(rows[order]) - rows[order] < most
        return np.isin(agent, order[fits])

    whole = within(tubes * len(subject), _MOST_REGIONS)
    bare = within(np.bincount(agent, is_first), _MOST_BODIES) & ~whole
    parts = np.split(whole, np.cumsum([len(shot.tubes) for shot in shots])[:-1])
    later = [s.tubes.compress(part, axis=0).ravel() for s, part in zip(shots, parts, strict=True)]
    rows = np.concatenate([np.flatnonzero(each & is_first) for each in (whole, bare)])
    return starts.take(rows), concatenated(later).reshape(-1, len(subject))


def _bodies(rows: Array, origin: complex, moment: Moment) -> pd.DataFrame:
    _, first, agent = np.unique(track_keys(rows), return_index=True, return_inverse=True)
    names = np.array([agent_name(each) for each in rows["id"][first]], object)[agent]
    reported = np.hypot(rows["vx"], rows["vy"])
    return pd.DataFrame(
        {
            "time": (rows["stamp"] - moment.stamp) / SECOND,
            "id": names,
            "subject": (rows["message"] == moment.message) & (names == moment.agent),
            "x": rows["x"] - origin.real,
            "y": rows["y"] - origin.imag,
            "yaw": np.degrees(rows["body_yaw"]),
            "length": rows["body_length"],
            "width": rows["body_width"],
            "speed": np.where(np.isfinite(reported), reported, rows["speed"]),
            **{name: rows[name] for name in ("label", "group", "flags")},
        }
    )


def _regions(tubes: Array, origin: complex) -> pd.DataFrame:
    rows, body = tubes[:, 1:], np.cumsum(tubes["mode"][:, 0] == 0) - 1
    is_top = rows["mode"] == 0  # the truth is the same for all modes
    columns = {
        "body": np.broadcast_to(body[:, None], rows.shape),
        "x": rows["x"] - origin.real,
        "y": rows["y"] - origin.imag,
        "yaw": np.degrees(rows["yaw"]),
        "percent": 100 * rows["probability"],
        "true_x": np.where(is_top, rows["true_x"] - origin.real, np.nan),
        "true_y": np.where(is_top, rows["true_y"] - origin.imag, np.nan),
    }
    names = "mode", "t", "shape", "status", "flags", "held", "renamed"
    for name in (*names, "half_length", "half_width", "shift_x", "shift_y"):
        columns[name] = rows[name]
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


def _plans(checks: Sequence[Check], origin: complex, moment: Moment) -> pd.DataFrame:
    rows = [
        ((c.stamp - moment.stamp) / SECOND, 100 * c.said, x - origin.real, y - origin.imag, yaw)
        for c in checks
        for x, y, yaw in (c.poses * [1, 1, 180 / np.pi])[:: len(c.poses) // 30 + 1].tolist()
    ]
    return pd.DataFrame(rows, columns=["time", "percent", "x", "y", "yaw"])
