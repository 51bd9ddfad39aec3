"""Five ways to perceive a recorded crowd, and the regions or margins that follow from each."""

import numpy as np

from conformal_ros import Engine, Regions, Settings, frame_from_arrays
from conformal_ros.core.data.regions import USUAL_SPREAD
from conformal_ros.traffic.motion import noise
from support.scenes import Scene

# The tracker's noise in metres, from each row's time and id. The engine predicts for these.
NOISE = {
    "Constant velocity": lambda t, ids: 0 * t,
    "15 cm of noise": lambda t, ids: 0 * t + 0.15,
    "Noise in bursts": lambda t, ids: 0.25 * (t % 40 < 10),
    "A third noisy": lambda t, ids: 0.25 * (ids % 3 == 0),
}
SETUPS = ("Trajectron++", *NOISE)
PERSON = 0.2  # radius, in metres


def perceived(scene: Scene, setup: str) -> list:
    if setup not in NOISE:
        return [frame for _, _, frame in scene.frames()]
    errors = NOISE[setup](scene.t, scene.ids) * noise(np.random.default_rng(0), len(scene.t))
    points, frames = (scene.places + errors).view(float).reshape(-1, 2), []
    for now in np.unique(scene.t):
        rows = np.flatnonzero(scene.t == now)
        details = {"labels": ["pedestrian"] * len(rows), "sizes": [[2 * PERSON] * 2] * len(rows)}
        frames.append(frame_from_arrays(now, scene.ids[rows].tolist(), points[rows], **details))
    return frames


def regions(frames: list, **settings: object) -> list[Regions]:
    engine = Engine(Settings(**settings))
    return [engine.step(frame) for frame in frames]


def predicted_points(frames: list) -> list[Regions]:
    """Tables whose centres are the predictor's own, for `with_margin`."""
    return regions(frames, scale="lead", shape="disc")


def with_margin(table: Regions, margin: float, growth: float) -> Regions:
    """Discs of `margin` metres, and `growth` more for each second of lead."""
    rows = table.rows.copy()
    rows["half_length"] = rows["half_width"] = margin + growth * rows["t"]
    rows["spread"] = USUAL_SPREAD
    return Regions(table.stamp, table.frame_id, rows)
