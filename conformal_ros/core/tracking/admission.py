"""What a frame must be before the engine touches it. A refusal changes nothing."""

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import MAX_AGENTS, MAX_MODES, Frame, too_many
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.model.resampling import NO_SPREAD, Paths, paths_of
from conformal_ros.errors import InputError
from conformal_ros.jit import Array, inlined, kernel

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


def admit_paths(frame: Frame, settings: Settings, spread: str) -> tuple[Paths, int]:
    """Refuse paths that cannot be bounded, or lack the `spread` that the scale needs.

    Also returns the most regions that they can give, with those for setting off.
    """
    modes, tubes = _count_modes(frame.agents, frame.paths, len(frame.points))
    if modes < 0:
        raise InputError("a frame's agents or paths refer to paths or points that it lacks")
    if modes > MAX_MODES:
        raise too_many("modes for one agent", modes, MAX_MODES)
    if (regions := tubes * settings.steps) > MAX_REGIONS:
        raise too_many("regions (agents x modes x steps)", regions, MAX_REGIONS)
    values = getattr(frame, spread) if spread and tubes else NO_SPREAD
    if values is None:
        raise InputError(f"'scale: {settings.scale}' needs a table with {spread} columns", "scale")
    return paths_of(frame, values), regions + len(frame.agents) * settings.steps


@kernel
def _count_modes(agents: Array, paths: Array, points: int) -> tuple[int, int]:
    """The most of one agent, and all of them; or −1 if an index is out of range."""
    most = total = 0
    for agent in agents:
        if agent.paths and not _is_within(agent.first_path, agent.paths, len(paths)):
            return -1, 0
        most, total = max(most, agent.paths), total + max(agent.paths, 1)
    for path in paths:
        if not _is_within(path.first_point, path.points, points):
            return -1, 0
    return most, total


@inlined
def _is_within(first: int, count: int, length: int) -> bool:
    return first >= 0 and 0 <= count <= length - first
