"""What a frame must be before the engine touches it. A refusal changes nothing."""

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import MAX_AGENTS, MAX_MODES, Frame, too_many
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.jit import Array

MAX_REGIONS = 2**20  # in one message
NO_SPREAD = np.zeros((0, 0))


def admit_agents(frame: Frame, settings: Settings) -> str:
    """Refuse a frame that cannot be learned from, or return its frame id."""
    frame_id, fixed = frame.frame_id.lstrip("/"), settings.fixed_frames
    if frame_id not in fixed and frame_id.rpartition("/")[2] not in fixed:
        raise InputError(
            f"the frame '{frame.frame_id}' is not one of 'fixed_frames' ({', '.join(fixed)}); "
            "if it moves, its motion would be learned as error",
            "frame",
        )
    if abs(frame.stamp) >= 2**31 * SECOND:
        raise InputError(f"the stamp {frame.stamp // SECOND} s does not fit in a header")
    if len(frame.agents) > MAX_AGENTS:
        raise too_many("agents", len(frame.agents), MAX_AGENTS)
    return frame_id


def admit_paths(frame: Frame, settings: Settings) -> tuple[int, Array]:
    """Refuse paths that cannot be bounded.

    Returns the most tubes that the table can have, and the spread that the scale uses.
    """
    modes = frame.agents["paths"].tolist()  # quicker than numpy at the usual sizes
    if max(modes, default=0) > MAX_MODES:
        raise too_many("modes for one agent", max(modes), MAX_MODES)
    tubes = sum(modes) + modes.count(0)
    if (regions := tubes * settings.steps) > MAX_REGIONS:
        raise too_many("regions (agents x modes x steps)", regions, MAX_REGIONS)
    if settings.scale not in ("covariance", "quantiles") or not modes:
        return tubes, NO_SPREAD
    spread: Array | None = getattr(frame, settings.scale)
    if spread is None:
        raise InputError(
            f"'scale: {settings.scale}' needs a table with {settings.scale} columns", "scale"
        )
    return tubes, spread
