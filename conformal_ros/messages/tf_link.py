"""The recent transforms of one child frame: late ones, restarts of time, and rival publishers."""

import bisect
import math
from typing import NamedTuple

from conformal_ros.core.data.method import SECOND

KEPT = 10 * SECOND  # as in tf2
_JUMP = SECOND  # a stamp that falls back by more is either late, or the restart of time
_APART = 0.1  # poses that differ by more disagree: 0.1 m, or about 11°
_FLIPS = 4  # changes back and forth that show two publishers; fewer may be a hand-over

Pose = tuple[float, ...]


class Sample(NamedTuple):
    stamp: int
    parent: str
    pose: Pose  # of the child in the parent


class Link:
    """Keeps what tf2 keeps. tf2 learns of a restart from its clock, but a recording has none.

    So transforms that fall back are also kept apart, in `_behind`. They were only late if the old
    stamps then go on, and time has restarted if they go on themselves.
    """

    def __init__(self, first: Sample, static: bool) -> None:
        self.static, self._samples, self._behind = static, [first], list[Sample]()
        self.only_parent = first.parent  # empty once it has had another
        self._heard = first, first  # the last two, in order of arrival
        self._flips, self._flipped, self._flip = 0, 0, [0.0] * 7  # how often, when, and by what

    def samples(self, stamp: int | None = None) -> list[Sample]:
        """Those that count at a stamp, or now, in order."""
        behind = self._behind
        restarted = len(behind) > 1 and (stamp is None or stamp <= behind[-1].stamp + _JUMP)
        return behind if restarted else self._samples

    def parent(self, stamp: int | None) -> str:
        """That of the last transform up to a stamp, or else of the first."""
        samples = self.samples(stamp)
        return samples[-1 if stamp is None else bisect.bisect(samples, (stamp + 1,), 1) - 1].parent

    def add(self, new: Sample) -> str:
        """Returns what is wrong with the link, if this transform shows it."""
        fault, behind, newest = self._rivalry(new), self._behind, self._samples[-1].stamp
        if new.stamp < newest - _JUMP:
            if behind and new.stamp < behind[-1].stamp - _JUMP:
                behind.clear()
            _insert(behind, new)
            if new.stamp < newest - KEPT and behind[-1].stamp - behind[0].stamp > _JUMP:
                self._samples, self._behind = behind, []  # too far back, and for too long
        elif behind:
            if len(behind) > 1 and new.stamp <= behind[-1].stamp + _JUMP:
                self._samples = behind  # they have caught up
            elif (age := newest - behind[-1].stamp) > KEPT:
                fault = f"came {age / SECOND:.0f} s late: give its publishers one clock"
            self._behind = []
        _insert(self._samples, new)
        return fault

    def _rivalry(self, new: Sample) -> str:
        """Two publishers show as a parent or a pose that keeps changing, and changing back."""
        (before, last), self._heard = self._heard, (self._heard[1], new)
        if new.parent != last.parent:
            self.only_parent = ""
            size, flip, fault = 0.0, [0.0] * 7, disagreement(last, new)
        elif (size := math.dist(new.pose, last.pose)) < _APART:
            return ""
        elif size > 4 * math.dist(new.pose, before.pose) and (fault := disagreement(last, new)):
            flip = [a - b for a, b in zip(new.pose, last.pose, strict=True)]
            self._heard = new, new  # so that only one direction counts
        else:
            return ""
        alike = math.dist(flip, self._flip) <= size / 4  # which noise is not
        self._flips = self._flips + 1 if alike and abs(new.stamp - self._flipped) < KEPT else 1
        self._flipped, self._flip = new.stamp, flip
        return fault if self._flips >= _FLIPS else ""


def disagreement(a: Sample, b: Sample) -> str:
    """How two publishers of one child frame contradict each other, if they do."""
    if a.parent != b.parent:
        return f"gives it two parents, '{a.parent}' and '{b.parent}': publish only one of them"
    metres = math.dist(a.pose[:3], b.pose[:3])
    cos = abs(sum(p * q for p, q in zip(a.pose[3:], b.pose[3:], strict=True)))
    angle = 2 * math.acos(min(cos, 1.0))
    if math.hypot(metres, angle / 2) < _APART:
        return ""
    return (
        f"has two publishers, which disagree by {metres:.2f} m and {math.degrees(angle):.0f}°: "
        "stop one of them"
    )


def _insert(samples: list[Sample], new: Sample) -> None:
    """In order, in place of any with the same stamp. What is then too old goes."""
    if not samples or new.stamp > samples[-1].stamp:
        samples.append(new)
    else:
        index = bisect.bisect(samples, (new.stamp,))
        samples[index : index + (samples[index].stamp == new.stamp)] = [new]
    while samples[0].stamp < samples[-1].stamp - KEPT:
        del samples[0]
