"""Compile or load every kernel that the node can reach, so that no message waits for numba."""

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.windows import fill
from conformal_ros.core.engine import Engine
from conformal_ros.messages.autoware import PREDICTED, read_objects
from conformal_ros.messages.cdr import Writer
from conformal_ros.planning.growth import grown_sizes
from conformal_ros.planning.keepout import keepout_mask


def warm_up(settings: Settings) -> None:
    """Kernels take the method as data, so one message under any settings reaches them all."""
    message = Writer().header(1, "map").numbers("I", 1, *[0] * 6)  # one object, with no class
    message.numbers("d", *[0] * (43 + 42 + 42)).numbers("I", 0, 0, 0).numbers("d", 1, 1, 1)
    frame = read_objects(message.finish(), PREDICTED, settings.horizon)
    engine = Engine(Settings(window=30))
    regions = engine.step(frame)
    if settings.calibration_file:
        fill(engine.calibration.windows, 0, frame.agents["x"].copy())
    if settings.grown_objects_lead:
        grown_sizes(frame, regions.tubes, engine.predictions["modes"] > 0)
    if settings.keepout_lead:
        keepout_mask([regions], regions.rows["t"][1], 1.0, 1)
