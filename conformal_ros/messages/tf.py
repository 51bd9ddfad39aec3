"""A buffer of TF's transforms, which interpolates between them and never extrapolates."""

import bisect
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.decoder import Decoder, header_of, spans, text_of
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import composed, inverted

TF_MESSAGE = "tf2_msgs/msg/TFMessage"
_KEPT = 10 * SECOND
_JUMP = SECOND  # a link whose stamp falls back by more starts again, as when a bag loops
_PATHS = ("transforms.header", "transforms.child_frame_id", "transforms.transform")
_IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)

Pose = tuple[float, ...]


class NoTransformError(InputError):
    """TF cannot place a frame at a time; perhaps not yet."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "frame")


@dataclass
class _Link:
    parent: str
    static: bool
    stamps: list[int]
    poses: list[Pose]  # of the child in the parent


class Transforms:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child

    def add(self, parent: str, child: str, stamp: int, pose: Sequence[float], static: bool) -> None:
        """As tf2 does, this ignores a pose that is not finite or whose rotation is none."""
        norm = math.hypot(*pose[3:])
        if parent == child or not (abs(norm - 1) < 0.1 and math.isfinite(sum(pose))):
            return
        link = self._links.get(child)
        if (
            static
            or not link
            or link.static
            or link.parent != parent
            or stamp < link.stamps[-1] - _JUMP
        ):
            link = self._links[child] = _Link(parent, static, [], [])
        index = bisect.bisect(link.stamps, stamp)
        link.stamps.insert(index, stamp)
        link.poses.insert(index, (*pose[:3], *(part / norm for part in pose[3:])))
        if link.stamps[-1] - link.stamps[0] > 2 * _KEPT:
            old = bisect.bisect(link.stamps, link.stamps[-1] - _KEPT) - 1
            del link.stamps[:old], link.poses[:old]

    def clear(self) -> None:
        self._links.clear()

    def ancestry(self, frame: str) -> list[str]:
        """A frame, its parent, and so on."""
        frames = [frame]
        while frames[-1] in self._links and self._links[frames[-1]].parent not in frames:
            frames.append(self._links[frames[-1]].parent)
        return frames

    def pose(self, frame: str, target: str, stamp: int | None = None) -> Pose:
        """Of `frame` in `target`, at a stamp; with none, by the newest transform of each link."""
        ours, theirs = self.ancestry(frame), self.ancestry(target)
        common = next((ancestor for ancestor in ours if ancestor in theirs), None)
        if common is None:
            raise NoTransformError(f"TF has no link between {_tree(ours)} and {_tree(theirs)}")
        pose = self._chain(ours[: ours.index(common)], stamp)
        if common == target:
            return pose
        return composed(inverted(self._chain(theirs[: theirs.index(common)], stamp)), pose)

    def oldest_link(self, frame: str, target: str) -> int | None:
        """The stamp of the least recent link between two frames; None if all are static."""
        children = set(self.ancestry(frame)) ^ set(self.ancestry(target))
        links = [self._links[child] for child in children if child in self._links]
        return min((link.stamps[-1] for link in links if not link.static), default=None)

    def _chain(self, children: list[str], stamp: int | None) -> Pose:
        poses = [self._link_at(child, stamp) for child in reversed(children)]
        return functools.reduce(composed, poses) if poses else _IDENTITY

    def _link_at(self, child: str, stamp: int | None) -> Pose:
        link = self._links[child]
        if link.static or stamp is None:
            return link.poses[-1]
        after = bisect.bisect_left(link.stamps, stamp)
        if after < len(link.stamps) and link.stamps[after] == stamp:
            return link.poses[after]
        if not 0 < after < len(link.stamps):
            nearest, side = (link.stamps[-1], "ends") if after else (link.stamps[0], "starts")
            raise NoTransformError(
                f"TF from '{link.parent}' to '{child}' {side} at {nearest / SECOND:.3f}, "
                f"and the message is of {stamp / SECOND:.3f}"
                + ("; its publisher must set header.stamp" if stamp <= 0 else "")
            )
        if (gap := link.stamps[after] - link.stamps[after - 1]) > _KEPT:
            link_name = f"'{link.parent}' to '{child}'"
            raise NoTransformError(f"TF from {link_name} has a gap of {gap / SECOND:.0f} s there")
        share = (stamp - link.stamps[after - 1]) / (link.stamps[after] - link.stamps[after - 1])
        return _between(link.poses[after - 1], link.poses[after], share)


class TfReader:
    """Puts the messages of /tf or /tf_static into a buffer."""

    def __init__(self, definitions: Definitions, transforms: Transforms, static: bool) -> None:
        self._decoder = Decoder(definitions, TF_MESSAGE, _PATHS)
        self._transforms, self._static = transforms, static

    def __call__(self, raw: bytes) -> None:
        headers, children, poses = self._decoder.read(raw).values()
        rows = zip(
            headers.reshape(-1, 4), spans(raw, children), poses.reshape(-1, 7).tolist(), strict=True
        )
        for header, child, pose in rows:
            stamp, parent = header_of(raw, header)
            self._transforms.add(
                parent.lstrip("/"), text_of(child).lstrip("/"), stamp, pose, self._static
            )


def _between(a: Pose, b: Pose, share: float) -> Pose:
    """Along a straight line, and along the shorter arc between the rotations (slerp)."""
    cos = a[3] * b[3] + a[4] * b[4] + a[5] * b[5] + a[6] * b[6]
    angle = math.acos(min(abs(cos), 1.0))
    u, v = 1 - share, share
    if angle > 1e-6:
        u, v = math.sin(u * angle) / math.sin(angle), math.sin(v * angle) / math.sin(angle)
    v = math.copysign(v, cos)
    position = [a[i] + share * (b[i] - a[i]) for i in range(3)]
    return *position, *[u * a[i] + v * b[i] for i in range(3, 7)]


def _tree(ancestry: list[str]) -> str:
    return f"'{ancestry[0]}'" + (f" (below '{ancestry[-1]}')" if len(ancestry) > 1 else "")
