"""Grown objects on recorded roads: how often they hold the true body, and stop an ego needlessly.

Places are complex numbers, and a box is its centre, its yaw and its (length, width).
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from conformal_ros import Settings
from conformal_ros.messages.autoware import decode_objects
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from support import wire
from support.needs import SHARED

TOPIC = "/perception/object_recognition/objects"
STEP = 0.5
EGO_PATH = np.arange(0, 3.01, 0.1)  # seconds of the path that an ego went on to drive
STOP_MARGIN = 0.3  # metres on each side of the ego, as in Autoware's obstacle stop module
MOVING, TURNING = 0.5, np.radians(10)  # m/s, and the change of heading within the lead
HEADER = ["Recording", "Held", "Held, moving", "Held in turns", "Held, setting off"]
HEADER += ["Stops: standing", "Stops: moving", "Added length", "Added width"]
HEADER += ["Added length, moving", "Added width, moving"]


def measure() -> list[list[str]]:
    if not SHARED.exists():
        return [["Not measured"], ["../shared is absent"]]
    sys.path.append(str(SHARED / "referee"))
    import referee

    figures, exact, shorter = {}, [], []
    for path in referee.SUITES["roads"]:
        with tempfile.TemporaryDirectory() as folder:
            referee.write_objects(recording := referee.load(path), bag := Path(folder, "bag"))
            messages = wire.read_bag(bag, TOPIC)
        grader = Grader(recording, 1.0)
        figures[path.stem] = grader(grown_sizes(messages, 1.0))
        exact.append(grader(np.fmax(grader.needed, recording.size)))
        shorter.append(Grader(recording, 0.5)(grown_sizes(messages, 0.5)))
    figures["Mean"] = np.nanmean([*figures.values()], axis=0)
    figures["Mean, boxes fitted in hindsight"] = np.nanmean(exact, axis=0)
    figures["Mean, lead of 0.5 s"] = np.nanmean(shorter, axis=0)
    return [HEADER, *([name, *cells(row)] for name, row in figures.items())]


def cells(row):
    shares = ["–" if np.isnan(share) else f"{share:.1%}" for share in row[:-4]]
    return shares + [f"{metres:.2f} m" for metres in row[-4:]]


def grown_sizes(messages, lead):
    """The published length and width for each row of the recording."""
    pipeline = Pipeline(Settings(prediction_topics=[TOPIC], grown_objects_lead=lead))
    pipeline.set_type(TOPIC, wire.OBJECTS, known_definitions)
    sizes = []
    for raw in messages:
        given = decode_objects(raw)[0].agents
        grown = decode_objects(pipeline.receive(TOPIC, raw).grown or raw)[0].agents[: len(given)]
        sizes.append(np.column_stack([grown["length"], grown["width"]]))
    return np.concatenate(sizes)


def reach(yaw, size):
    """How far a box that is turned by `yaw` reaches along x and y."""
    cos, sin = abs(np.cos(yaw))[..., None], abs(np.sin(yaw))[..., None]
    return (cos * size + sin * size[..., ::-1]) / 2


def offset(place, origin, yaw):
    local = (place - origin) * np.exp(-1j * yaw)
    return abs(np.stack([local.real, local.imag], axis=-1))


def later(recording, leads):
    """Each row's place `leads` later, NaN if it was unobserved, and the row nearest to then."""
    places = np.empty((len(recording.t), len(leads)), complex)
    nearest = np.empty(places.shape, int)
    for rows in recording.tracks():
        t = recording.t[rows]
        when = t[:, None] + leads
        nearest[rows] = rows[np.interp(when, t, np.arange(len(t))).round().astype(int)]
        seen = (when < t[-1] + 1e-6) & (abs(recording.t[nearest[rows]] - when) < 0.3)
        places[rows] = np.where(seen, np.interp(when, t, recording.xy[rows] @ [1, 1j]), np.nan)
    return places, nearest


class Grader:
    """Gives the figures of HEADER for the grown sizes of a recording's rows."""

    def __init__(self, recording, lead):
        self.size, yaw, t = recording.size, recording.yaw, recording.t
        now, self.moving = recording.xy @ [1, 1j], abs(recording.velocity @ [1, 1j]) > MOVING
        counted = t >= np.quantile(t, 0.2)

        # The bag's poses all have the present heading.
        leads = np.arange(STEP, lead + STEP / 2, STEP)
        places, rows = later(recording, leads)
        steps = [np.argmin(abs(recording.lead - one)) for one in leads]
        poses, turns = recording.paths[:, 0, steps] @ [1, 1j], yaw[rows] - yaw[:, None]
        corners = offset(places, poses, yaw[:, None]) + reach(turns, self.size[rows])
        self.needed = 2 * corners.max(axis=1)
        self.graded = counted & ~np.isnan(self.needed[:, 0])
        self.turning = self.moving & (abs(np.sin(turns[:, -1])) > np.sin(TURNING))
        self.setting_off = recording.vehicle & ~self.moving & self.moving[rows[:, -1]]

        # Each moving vehicle is an ego twice a second, among the agents ahead of it.
        places, rows = later(recording, EGO_PATH)
        drives = counted & recording.vehicle & self.moving & ~np.isnan(places[:, 10])
        self.egos = np.flatnonzero(drives & np.isin(t, np.unique(t)[:: self._stride(t)]))
        pairs = []
        for ego in self.egos:
            others = np.arange(np.searchsorted(t, t[ego]), np.searchsorted(t, t[ego], "right"))
            others = others[((now[others] - now[ego]) * np.exp(-1j * yaw[ego])).real > 0]
            pairs.append(np.stack([np.full(len(others), ego), others]))
        self.ego, self.other = ego, other = np.concatenate(pairs, axis=1)
        body = self.size[ego, None] + [0, 2 * STOP_MARGIN]
        self._turn = yaw[other, None] - yaw[rows[ego]]
        self._gap_on_ego_axes = offset(now[other, None], places[ego], yaw[rows[ego]]) - body / 2
        self._gap_on_own_axes = offset(places[ego], now[other, None], yaw[other, None])
        self._gap_on_own_axes -= reach(self._turn, body)
        self._clear = ~self._in_the_way(self.size)

    def __call__(self, sizes):
        held = (self.needed <= sizes + 1e-6).all(axis=1)
        situations = True, self.moving, self.turning, self.setting_off
        subsets = [self.graded & rows for rows in situations]
        needless, moving = self._clear & self._in_the_way(sizes), self.moving[self.other]
        stopped = [np.unique(self.ego[needless & rows]) for rows in (~moving, moving)]
        return [
            *(held[rows].mean() if rows.sum() >= 100 else np.nan for rows in subsets),
            *(len(egos) / len(self.egos) for egos in stopped),
            *np.median((sizes - self.size)[self.graded], axis=0),
            *np.median((sizes - self.size)[self.graded & self.moving], axis=0),
        ]

    @staticmethod
    def _stride(t):
        return max(round(0.5 / np.median(np.diff(np.unique(t)))), 1)

    def _in_the_way(self, sizes):
        """For each pair, whether at some pose of the ego no axis of either box separates them."""
        size = sizes[self.other, None]
        overlap = (self._gap_on_ego_axes < reach(self._turn, size)) & (
            self._gap_on_own_axes < size / 2
        )
        return overlap.all(axis=2).any(axis=1)
