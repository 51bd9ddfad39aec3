"""What a frame must be before the engine touches it. A refusal changes nothing."""

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import MAX_AGENTS, MAX_MODES, Frame, too_many
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.model.resampling import NO_SPREAD, Paths, paths_of
from conformal_ros.errors import InputError

MAX_REGIONS = 2**20  # in one message


def admit_agents(frame: Frame, settings: Settings) -> str:
    """Refuse a frame that cannot be learned from, or return its frame id."""
    frame_id, fixed = frame.frame_id.lstrip("/"), settings.fixed_frames
    if not settings.is_fixed(frame_id):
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


def admit_paths(frame: Frame, settings: Settings, spread: str) -> Paths:
    """Refuse paths that cannot be bounded, or lack the `spread` that the scale needs."""
    counts = frame.agents["paths"].tolist()  # for one call on few values, lists beat numpy
    if (modes := max(counts, default=0)) > MAX_MODES:
        raise too_many("modes for one agent", modes, MAX_MODES)
    tubes = len(frame.paths) + counts.count(0)
    if (regions := tubes * settings.steps) > MAX_REGIONS:
        raise too_many("regions (agents x modes x steps)", regions, MAX_REGIONS)
    values = getattr(frame, spread) if spread and tubes else NO_SPREAD
    if values is None:
        raise InputError(f"'scale: {settings.scale}' needs a table with {spread} columns", "scale")
    return paths_of(frame, values)
