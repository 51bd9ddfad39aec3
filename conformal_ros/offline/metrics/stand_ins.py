"""Plans to test the probability of contact on, for a recording that has none of its own.

Recorded agents serve as egos. People hardly ever touch, so each real path is tried with variants of
it that speed up or slow down, and drift to one side.
"""

import math

import numpy as np

from conformal_ros.core.data.regions import FLAG_ROUND_BODY, FLAG_SETTING_OFF, ROW
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.blocking import HEADED
from conformal_ros.offline.metrics.futures import Futures
from conformal_ros.planning.books import touches
from conformal_ros.planning.clearance import least_clearances
from conformal_ros.planning.contact import Table, contacts
from conformal_ros.planning.counted import are_followers
from conformal_ros.planning.lanes import Ego, poses_of
from conformal_ros.planning.reader import regions_at

MARGINS = ("fixed margin", "growing margin")  # the second is in proportion to the lead + 0.5 s
PLAN = np.dtype(
    [
        ("cluster", "i8"),  # plans that share this overlap, so they are not independent
        ("stamp", "i8"),
        ("real", "?"),  # it is no variant
        ("said", "f8"),
        ("touched", "?"),
        ("margins", "f4", (len(MARGINS),)),  # the size from which on each would refuse it
    ]
)
_MOST_EGOS, _EGOS_A_MESSAGE = 2000, 0.1  # which bound the cost, in long and in short recordings
_VARIANTS = 15
_INTERVAL = 0.1  # seconds between a plan's poses
_APART = 0.1  # metres; an agent that starts nearer to the ego than this is taken to overlap it


class StandIns:
    """Tries some egos, spread over the `sampled` ones among a recording's `messages`."""

    def __init__(self, messages: int, sampled: int) -> None:
        self._rate = min(_MOST_EGOS, _EGOS_A_MESSAGE * messages) / max(sampled, 1)
        self._tried: dict[bool, list[Array]] = {}

    def add(self, f: Futures, egos: Array, vehicles: bool) -> None:
        messages = f.now["message"][egos]
        _, scene, rivals = np.unique(messages, return_inverse=True, return_counts=True)
        lots = (f.who["agent"][egos] * math.sqrt(2) + messages * math.sqrt(3)) % 1
        tried = self._tried.setdefault(vehicles, [])
        tried += [_try(f, ego) for ego in egos[lots * rivals[scene] < self._rate]]

    def plans(self) -> Array:
        """A PLAN for each. Other agents only stand in if no vehicle has driven."""
        return np.concatenate([np.zeros(0, PLAN), *self._tried.get(True in self._tried, [])])


def _try(f: Futures, e: int) -> Array:
    now, horizon = f.now[e], f.settings.step * f.settings.steps
    length, width = float(now["body_length"]), float(now["body_width"])
    is_round = now["flags"] & FLAG_ROUND_BODY
    ego = Ego(0.0, 0.0, max(length, width) / 2) if is_round else Ego(length, width, 0.0)
    leads = np.linspace(0, horizon, math.ceil(horizon / _INTERVAL - 1e-6) + 1)
    poses = _variants(f, e, leads)
    others = _others(f, e, poses[:1], ego)
    # As they were published, and then with the predicted points as regions of no size.
    rows = others.view(np.uint8).reshape(*others.shape, others.itemsize)[..., : ROW.itemsize]
    tubes = rows.copy().view(ROW)[..., 0]
    found = contacts([Table(tubes, leads)], poses_of(poses, ego), np.ones(len(leads)), ego)
    tubes["x"] -= others["shift_x"]
    tubes["y"] -= others["shift_y"]
    tubes["half_length"] = tubes["half_width"] = 1e-3
    offered = tubes.compress(tubes["flags"][:, 0] & FLAG_SETTING_OFF == 0, axis=0)
    gaps, _ = least_clearances(regions_at(offered, leads), poses, ego, False)

    plans = np.zeros(len(poses), PLAN)
    plans["cluster"], plans["stamp"], plans["real"][0] = f.who["agent"][e], now["stamp"], True
    plans["said"], plans["touched"] = 1 - found["clear"], touches(others, leads, poses, ego)
    plans["margins"] = np.column_stack([gaps.min(axis=1), (gaps / (leads + 0.5)).min(axis=1)])
    return plans


def _variants(f: Futures, e: int, leads: Array) -> Array:
    """Poses, the real path first. The others end at 0 to 2 times its speed, and off to one side."""
    now, step, path = f.now[e], f.settings.step, np.append(0, f.truth[e])
    random = np.random.default_rng([now["message"], int(f.who["agent"][e]) % 2**32])
    push = np.append(0, random.uniform(-1, 1, _VARIANTS))[:, None]
    drift = np.append(0, random.normal(0, 0.5 + now["body_width"], _VARIANTS))[:, None]
    facing, share = f.velocity[e] / abs(f.velocity[e]), leads / leads[-1]
    # Past the horizon, the path goes on as in its last step.
    times = step * np.append(np.arange(len(path)), 2 * len(path) - 1)
    path = np.append(path, path[-1] + len(path) * (path[-1] - path[-2]))
    places = np.interp(leads * (1 + push * share / 2), times, path) + 1j * facing * drift * share**2
    moved = places - places[:, np.searchsorted(leads, leads - step - 1e-6)]
    yaws = np.angle(np.where(abs(moved) > HEADED, moved, facing))
    return np.stack([places.real + now["x"], places.imag + now["y"], yaws], axis=-1)


def _others(f: Futures, e: int, path: Array, ego: Ego) -> Array:
    """The tubes that count. An agent that left early does not: its contacts could not be seen."""
    agents = np.flatnonzero((f.now["message"] == f.now["message"][e]) & f.complete)
    agents, grown = agents[agents != e], ego._replace(radius=ego.radius + _APART)
    now, counts = f.now.take(agents), np.zeros(len(f.now), bool)
    counts[agents] = True
    apart = np.hypot(now["x"] - path[0, 0, 0], now["y"] - path[0, 0, 1])
    for a in agents[apart < now["body_length"] + now["body_width"] + sum(grown)]:
        counts[a] = not touches(f.tubes[f.first[a]][None], np.zeros(1), path, grown)[0]
    tubes = f.tubes.take(np.flatnonzero(counts[f.owner]), axis=0)
    return tubes.compress(~are_followers(tubes, 0.0, path, ego), axis=0)
