"""Whether a topic's numbers can mean what they say, judged by comparing them with each other.

Wrong units, frames and ids decode without complaint, and would only make the regions useless.
"""

from collections import Counter, deque

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.frame import Frame
from conformal_ros.core.data.method import PEDESTRIAN, SECOND
from conformal_ros.jit import Array

_BASELINE = 0.4  # seconds between the frames that are compared, so that noise matters little
_EAGER, _LATER = 25, 10  # after that many comparisons with no complaint, only one in so many
_FADING = 0.99  # of the counts, at each comparison
_CAR, _MOTORCYCLE = CLASSES.index("car"), CLASSES.index("motorcycle")

_COMPLAINTS = {
    "degrees": "most agents are within 0.1 of another: positions must be metres, not degrees",
    "speed": "most agents go at about {:.3g} m/s, over 1.5 times their 'top_speed' of {:g} m/s: "
    "positions must be metres, not pixels, and times seconds; if they are, raise it",
    "size": "most bodies are far too large for their class: check the sizes' unit, and the classes",
    "ids": "no id appears twice, so nothing can be learned: the tracker must keep its ids",
    "id jumps": "ids jump between agents, as if they were places in a list: "
    "the tracker must keep its ids",
    "empty messages": "empty messages keep coming between messages of the same agents: "
    "if the topic has a second publisher, give that a topic of its own",
    "velocity": "reported velocities contradict the motion: check their frame and unit; "
    "Autoware's twist is in the body's frame",
    "heading": "most vehicles move across their heading: yaws must be radians, from the x axis",
}
# How many cases make evidence, and the share of them that must look wrong, where these are unusual.
_ENOUGH = {"degrees": 3, "ids": 3, "id jumps": 100, "empty messages": 5, "velocity": 10}  # or 20
_TOO_MANY = {"ids": 0.95, "id jumps": 0.03, "empty messages": 0.3}  # or 0.6
_NOT_METRES = ("degrees", "speed")
MEANING = "meaning"  # the cause under which a reader states its own doubts
DOUBTS = (*_COMPLAINTS, MEANING)  # the causes which say that the input may have been misread


class Plausibility:
    """`complaints` has those that stand now, by cause."""

    def __init__(self, settings: Settings) -> None:
        self.complaints: dict[str, str] = {}
        self._top_speed = np.array([settings.top_speed[name] for name in CLASSES])
        self._too_fast = deque([(0.0, 0.0)], maxlen=256)  # the last such speeds, with their limits
        # Low enough that a car's length in feet, 3.3 times that in metres, is too long.
        self._longest = 2.5 * np.array([settings.body_length[name] for name in CLASSES])
        self._counts = {cause: np.zeros(2) for cause in _COMPLAINTS}  # wrong, and in all
        self._earlier: Frame | None = None
        self._earliest: Frame | None = None
        self._last: Frame | None = None  # with agents
        self._empty_before = self._empty_since = self._blinked = False  # before and since that one
        self._calm = 0  # chances to compare since the last complaint
        self._chances, self._stood = 0, Counter[str]()  # in all, and with each complaint

    def not_metres(self) -> list[str]:
        """The complaints about the unit of positions that have stood for most of the time."""
        return [self._text(c) for c in _NOT_METRES if self._stood[c] > self._chances / 2]

    def check(self, frame: Frame) -> dict[str, str]:
        """Returns the complaints, or none if it is too soon to look again."""
        if not len(frame.agents):
            self._empty_since = True
            return {}
        if self._empty_since and self._last and frame.stamp - self._last.stamp < SECOND:
            # Trackers do miss a lone agent now and then, but not in every other message.
            returned = len(_matched(self._last, frame)[0])
            self._blinked |= returned > (0 if self._empty_before else 1)
        self._last, self._empty_before, self._empty_since = frame, self._empty_since, False
        earliest, earlier = self._earliest, self._earlier
        seconds = (frame.stamp - earlier.stamp) / SECOND if earlier else -1.0
        if 0 <= seconds < _BASELINE - 1e-3:
            return {}
        self._earliest, self._earlier, blinked, self._blinked = earlier, frame, self._blinked, False
        if not (earlier and 0 < seconds < 1.5):
            return {}
        self._chances += 1
        self._stood.update(self.complaints.keys())
        self._calm = 0 if self.complaints else self._calm + 1
        if self._calm > _EAGER and self._calm % _LATER:
            return {}
        with np.errstate(all="ignore"):
            cases = self._cases(earlier, frame, seconds) | {"empty messages": np.array([blinked])}
            if earliest and earliest.stamp < earlier.stamp:
                cases["id jumps"] = _jumps(earliest, earlier, frame)
        for cause, wrong in cases.items():
            self._counts[cause] *= _FADING
            self._counts[cause] += np.array([np.count_nonzero(wrong), len(wrong)])
        self.complaints = {
            cause: self._text(cause)
            for cause, (wrong, count) in self._counts.items()
            if count >= _ENOUGH.get(cause, 20) and wrong > _TOO_MANY.get(cause, 0.6) * count
        }
        return self.complaints

    def _text(self, cause: str) -> str:
        return _COMPLAINTS[cause].format(*sorted(self._too_fast)[len(self._too_fast) // 2])

    def _cases(self, earlier: Frame, frame: Frame, seconds: float) -> dict[str, Array]:
        """For each cause, whether each case that can be judged looks wrong."""
        agents, places, (was, now) = frame.agents, _places(frame), _matched(earlier, frame)
        moved = (places[now] - _places(earlier)[was]) / seconds
        reported, speed = (agents["vx"] + 1j * agents["vy"])[now], abs(moved)
        labels = agents["label"] * ((agents["label"] >= 0) & (agents["label"] < len(CLASSES)))
        label, yaw, lengths = labels[now], agents["yaw"][now], agents["length"]
        driving = (speed > 3) & (label >= _CAR) & (label <= _MOTORCYCLE) & np.isfinite(yaw)
        sized = (lengths > 0) & (labels >= _CAR) & (labels <= PEDESTRIAN)
        gaps = np.sort(abs(np.diff(np.sort(places[np.isfinite(places)]))))
        usual = gaps[gaps > 0][np.count_nonzero(gaps) // 2 :][:1]  # the median, if there is one
        top = self._top_speed[label]
        too_fast = speed > 1.5 * top
        self._too_fast += zip(speed[too_fast].tolist(), top[too_fast].tolist(), strict=True)
        return {
            "degrees": (usual < 0.1)
            & (0.1 < np.fmax.reduce(abs(places)) < 200)
            & ~(speed > 0.01).any(),  # in degrees, that is a kilometre a second
            "speed": too_fast[speed > 0.5],
            "size": (lengths > self._longest[labels])[sized],
            "ids": np.array([len(now) == 0]),
            "velocity": (abs(reported - moved) > 0.7 * speed)[(speed > 1) & (abs(reported) > 0)],
            "heading": abs(np.sin(yaw - np.angle(moved)))[driving] > 0.4,
        }


def _places(frame: Frame) -> Array:
    return frame.agents["x"] + 1j * frame.agents["y"]  # type: ignore[no-any-return]


def _matched(earlier: Frame, later: Frame) -> tuple[Array, Array]:
    """The rows, in each, of the ids that both have."""
    keys = [frame.agents["id"][:, 0] + 3 * frame.agents["id"][:, 1] for frame in (earlier, later)]
    return np.intersect1d(*keys, return_indices=True)[1:]


def _jumps(first: Frame, second: Frame, third: Frame) -> Array:
    """Whether each id of all three is a metre from where it could be, and at another's place.

    An agent could be where it was, or where its velocity leads.
    """
    (before, since), (was, now) = _matched(first, second), _matched(second, third)
    could = np.stack([_places(second)] * 2)
    ahead = (third.stamp - second.stamp) / (second.stamp - first.stamp)
    could[1, since] += ahead * (could[0, since] - _places(first)[before])
    judged = np.isin(was, since)
    places = _places(third)[now[judged]]
    off = abs(places - could[:, was[judged]]).min(axis=0)
    jumped = np.zeros(len(places), bool)
    suspects = np.flatnonzero(off > 1)[:256]  # bounds the work in a large scene
    nearest = np.fmin.reduce(abs(places[suspects, None] - could.ravel()), axis=1)
    jumped[suspects] = nearest < off[suspects] / 4
    return jumped
