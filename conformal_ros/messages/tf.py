"""A buffer of TF's transforms, which answers as tf2 does and names a tree's contradictions."""

import bisect
import functools
import math
from collections.abc import Sequence

from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.decoder import Decoder, header_of, text_of, texts
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import composed, inverted
from conformal_ros.messages.tf_link import KEPT, Link, Pose, Sample, disagreement

TF_MESSAGE = "tf2_msgs/msg/TFMessage"
_PATHS = ("transforms.header", "transforms.child_frame_id", "transforms.transform")
_IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
_MANY = 1000  # frames; beyond that, those that have fallen silent are forgotten


class NoTransformError(InputError):
    """TF cannot place a frame at a time; perhaps not yet."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "frame")


class Transforms:
    def __init__(self) -> None:
        self._links: dict[str, Link] = {}  # by child
        self._faults: dict[str, str] = {}  # by child, until they are taken
        self._used: set[str] = set()  # the frames whose parent a look-up took, or lacked

    def add(self, parent: str, child: str, stamp: int, pose: Sequence[float], static: bool) -> None:
        """Ignores the transforms that tf2 ignores."""
        link, norm, fault = self._links.get(child), math.hypot(*pose[3:]), ""
        if not link and len(self._links) + len(self._faults) > _MANY:
            self._forget_before(stamp - KEPT)
        if parent == child or not (parent and child):
            fault = "is ignored: a frame cannot be its own parent, or have no name"
        elif not (abs(norm * norm - 1) < 0.01 and math.isfinite(sum(pose))):
            numbers = ", ".join(f"{number:.3g}" for number in pose)
            fault = f"is ignored: ({numbers}) must be finite, and end in a quaternion of length 1"
        else:
            x, y, z, i, j, k, w = pose
            new = Sample(stamp, parent, (x, y, z, i / norm, j / norm, k / norm, w / norm))
            if link and link.static != static:
                fault = "is on both /tf and /tf_static: publish it on only one of them"
            elif link and not static:
                fault = link.add(new)
            elif link and child not in self._used:  # both were latched; later, it is an update
                fault = disagreement(link.samples()[-1], new)
            if static or not link or link.static:
                self._links[child] = Link(new, static)
        if fault:
            self._faults[child] = f"TF from '{parent}' to '{child}' {fault}"

    def clear(self) -> None:
        for known in self._links, self._faults, self._used:
            known.clear()

    def take_faults(self) -> list[str]:
        """What was wrong since the last call, with the links that look-ups have needed."""
        needed = sorted(self._faults.keys() & self._used) if self._faults else ()
        return [self._faults.pop(child) for child in needed]

    def ancestry(self, frame: str, stamp: int | None = None) -> list[str]:
        """A frame, its parent, and so on; at a stamp, or by the newest transforms."""
        frames = [frame]
        while link := self._links.get(frames[-1]):
            if (parent := link.only_parent or link.parent(stamp)) in frames:
                loop = " to ".join(
                    f"'{f}'" for f in [parent, *frames[frames.index(parent) :][::-1]]
                )
                self._faults[frames[-1]] = f"TF has a loop, from {loop}: remove one of its links"
                break
            frames.append(parent)
        if frames[-1] in self._faults:  # which may be why the tree ends here
            self._used.add(frames[-1])
        return frames

    def pose(self, frame: str, target: str, stamp: int | None = None) -> Pose:
        """Of `frame` in `target`, at a stamp; with none, by the newest transform of each link."""
        up, down = self._route(frame, target, stamp)
        pose = self._chain(up, stamp)
        return composed(inverted(self._chain(down, stamp)), pose) if down else pose

    def oldest_link(self, frame: str, target: str) -> int | None:
        """The stamp of the least recent link between two frames; None if all are static."""
        children = set(self.ancestry(frame)) ^ set(self.ancestry(target))
        links = [self._links[child] for child in children if child in self._links]
        return min((link.samples()[-1].stamp for link in links if not link.static), default=None)

    def _forget_before(self, stamp: int) -> None:
        for child, link in list(self._links.items()):
            if not link.static and link.samples()[-1].stamp < stamp:
                del self._links[child]
        self._faults.clear()
        self._used &= self._links.keys()

    def _route(self, frame: str, target: str, stamp: int | None) -> tuple[list[str], list[str]]:
        """The frames from each of the two up to their common ancestor, without it."""
        ours = self.ancestry(frame, stamp)
        theirs = [target] if target in ours else self.ancestry(target, stamp)
        common = next((ancestor for ancestor in ours if ancestor in theirs), None)
        if common is None:
            raise NoTransformError(f"TF has no link between {_tree(ours)} and {_tree(theirs)}")
        return ours[: ours.index(common)], theirs[: theirs.index(common)]

    def _chain(self, children: list[str], stamp: int | None) -> Pose:
        self._used.update(children)
        poses = [self._link_at(child, stamp) for child in reversed(children)]
        return functools.reduce(composed, poses) if poses else _IDENTITY

    def _link_at(self, child: str, stamp: int | None) -> Pose:
        samples = (link := self._links[child]).samples(stamp)
        if link.static or stamp is None:
            return samples[-1].pose
        after = bisect.bisect(samples, (stamp,))
        if after < len(samples) and samples[after].stamp == stamp:
            return samples[after].pose
        if not 0 < after < len(samples):
            nearest, side = (samples[-1], "ends") if after else (samples[0], "starts")
            raise NoTransformError(
                f"TF from '{nearest.parent}' to '{child}' {side} at {nearest.stamp / SECOND:.3f}, "
                f"and the message is of {stamp / SECOND:.3f}"
                + ("; its publisher must set header.stamp" if stamp <= 0 else "")
            )
        a, b = samples[after - 1 : after + 1]
        if a.parent != b.parent:  # poses in different frames have nothing between them
            return a.pose
        return _between(a.pose, b.pose, (stamp - a.stamp) / (b.stamp - a.stamp))


class TfReader:
    """Puts the messages of /tf or /tf_static into a buffer."""

    def __init__(self, definitions: Definitions, transforms: Transforms, static: bool) -> None:
        self._decoder = Decoder(definitions, TF_MESSAGE, _PATHS)
        self._transforms, self._static = transforms, static

    def __call__(self, raw: bytes) -> None:
        headers, children, poses = self._decoder.read(raw).values()
        rows = zip(
            headers.reshape(-1, 4), texts(raw, children), poses.reshape(-1, 7).tolist(), strict=True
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
