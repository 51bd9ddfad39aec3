"""Every parameter, once: its type, default, range and description.

Validation, the node's ROS descriptors and docs/parameters.md all follow from `Settings`.
"""

import dataclasses
import difflib
import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from conformal_ros.errors import InputError

# In Autoware's numbering.
CLASSES = (
    *("unknown", "car", "truck", "bus", "trailer", "motorcycle", "bicycle", "pedestrian"),
    *("animal", "hazard", "over_drivable", "under_drivable"),
)
_TRACK_FIELDS = (
    *("type", "list", "id", "id_prefix", "position", "frame", "stamp", "orientation"),
    *("velocity", "velocity_frame", "size", "radius", "outline", "tracked"),
    *("class", "class_score", "default_class"),
)
MAX_HORIZON = 60  # seconds
MAX_STEPS = 256
# Seconds that the default horizon reaches: Nav2's MPPI looks 2.8 s ahead, and a `RegionReader`
# accepts a table that is 0.5 s old.
DEFAULT_REACH = 3.3
MAX_SPEED_BANDS = 7
MAX_KEEPOUT_CELLS = 2000  # a side; a wider scene gets coarser ones


@dataclass(frozen=True)
class Parameter:
    """The declaration of one parameter."""

    kind: type  # of the value, or of each element of a list or per-class table
    default: Any  # None leaves it to a calibration file
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    live: bool = False  # can change while the node runs

    @property
    def allowed(self) -> str:
        if self.limits:
            return f"{self.limits[0]:g} to {self.limits[1]:g}"
        return ", ".join(self.choices)

    def read(self, name: str, value: Any) -> Any:
        """Check a value, given as text or typed, and return it in the declared type."""
        if isinstance(self.default, dict):
            if not isinstance(value, Mapping):
                raise InputError(
                    f"'{name}' is a table: set, for example, '{name}.{next(iter(self.default))}'"
                )
            if unknown := set(value) - set(self.default):
                raise unknown_parameter(f"{name}.{min(unknown)}")
            given = {
                key: self._value(f"{name}.{key}", item, self.default[key])
                for key, item in value.items()
            }
            return {**self.default, **given}
        return self._value(name, value, self.default)

    def _value(self, name: str, value: Any, default: Any) -> Any:
        if not isinstance(default, tuple):
            return self._scalar(name, value)
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(self._scalar(name, item) for item in items if item != "")

    def _scalar(self, name: str, value: Any) -> Any:
        if isinstance(value, list | tuple | dict):
            raise InputError(f"'{name}' takes a single value, not {value!r}")
        text = str(value).strip()
        if self.kind is bool:
            if text.lower() not in ("true", "yes", "on", "false", "no", "off"):
                raise InputError(f"'{name}' must be true or false, not '{text}'")
            return text.lower() in ("true", "yes", "on")
        if self.choices and text.lower() not in self.choices:
            raise InputError(f"'{name}' must be one of {self.allowed}; not '{text}'")
        if self.limits is None:
            return text.lower() if self.choices else text
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not self.limits[0] <= number <= self.limits[1] or (self.kind is int and number % 1):
            noun = "a whole number" if self.kind is int else "a number"
            raise InputError(f"'{name}' must be {noun} from {self.allowed}, not '{text}'")
        return self.kind(number)


def _declare(kind: type, default: Any, description: str, **rules: Any) -> Any:
    parameter = Parameter(kind, default, description, **rules)
    return field(default_factory=lambda: default, metadata={"parameter": parameter})


@dataclass(frozen=True)
class Settings:
    """A checked set of parameters.

    A `horizon` or `scale` that is left out, or None, gets its default and is listed in `unnamed`,
    so that a calibration file may set it.

    >>> Settings(horizon=4.8, step=0.4).steps
    12
    """

    prediction_topics: tuple[str, ...] = _declare(
        str,
        (),
        "Topics with predictions, or with tracks alone, to bound. With none, the only such topic.",
    )
    prediction_types: tuple[str, ...] = _declare(
        str, (), "Message type of each prediction topic. With none, taken from the ROS graph."
    )
    observation_topics: tuple[str, ...] = _declare(
        str, (), "Where agents really are. With none, their poses in later prediction messages."
    )
    observation_types: tuple[str, ...] = _declare(
        str, (), "Message type of each observation topic. With none, taken from the ROS graph."
    )
    reliability: str = _declare(
        str,
        "auto",
        "Reliability of the subscriptions; auto matches the publishers.",
        choices=("auto", "reliable", "best_effort"),
    )
    fixed_frames: tuple[str, ...] = _declare(
        str,
        ("map", "odom", "world"),
        "Frames that do not move, with any prefix such as robot1/. TF moves others into one.",
    )
    target_frame: str = _declare(
        str,
        "",
        "The fixed frame of the regions. With none, the input's own if that is fixed, and else its "
        "nearest fixed ancestor in TF.",
    )
    tf_timeout: float = _declare(
        float, 0.2, "Seconds for which a message waits for a transform.", limits=(0, 10), live=True
    )
    stamp_delay: float = _declare(
        float,
        0.0,
        "Seconds by which the inputs' stamps are later than their measurements. Outputs are "
        "stamped that much earlier.",
        limits=(0, 10),
    )
    track_fields: Mapping[str, str] = _declare(
        str,
        dict.fromkeys(_TRACK_FIELDS, ""),
        "Where a tracker's message has each field, for a type or a layout that is not built in.",
    )
    class_names: Mapping[str, tuple[str, ...]] = _declare(
        str, dict.fromkeys(CLASSES, ()), "Further names or numbers that trackers give a class."
    )
    body_length: Mapping[str, float] = _declare(
        float,
        dict(
            zip(
                CLASSES, (1.0, 4.5, 8.0, 12.0, 12.0, 2.2, 1.8, 0.6, 1.0, 1.0, 1.0, 1.0), strict=True
            )
        ),
        "In metres, for an agent that reports no size.",
        limits=(0.01, 1000),
        live=True,
    )
    body_width: Mapping[str, float] = _declare(
        float,
        dict(
            zip(CLASSES, (1.0, 1.8, 2.5, 2.6, 2.6, 0.9, 0.7, 0.6, 0.6, 1.0, 1.0, 1.0), strict=True)
        ),
        "In metres, likewise.",
        limits=(0.01, 1000),
        live=True,
    )
    round_bodies: tuple[str, ...] = _declare(
        str,
        ("pedestrian",),
        "Classes whose body is a disc, as wide as the larger of its length and width.",
        choices=CLASSES,
        live=True,
    )
    alpha: float = _declare(float, 0.1, "Allowed miss rate.", limits=(1e-4, 0.9), live=True)
    class_alpha: Mapping[str, float] = _declare(
        float,
        dict.fromkeys(CLASSES, 0.0),
        "Allowed miss rate of one class; 0 means alpha.",
        limits=(0, 0.9),
        live=True,
    )
    horizon: float = _declare(
        float,
        None,
        "Last lead time, in seconds. If it is not given, that of calibration_file is taken, or "
        f"else the first multiple of step that reaches {DEFAULT_REACH} s.",
        limits=(0.01, MAX_HORIZON),
    )
    step: float = _declare(float, 0.5, "Seconds between regions.", limits=(0.01, MAX_HORIZON))
    window: int = _declare(int, 20000, "Most scores kept per group.", limits=(30, 1e6))
    coverage: str = _declare(
        str,
        "tube",
        "What alpha bounds: a miss at any step (by one score, or at alpha / steps a step), "
        "a miss at each step alone, or the share of steps missed.",
        choices=("tube", "bonferroni", "per_step", "average"),
    )
    adaptation: str = _declare(
        str,
        "tracking",
        "How thresholds answer misses: by scaling them, by moving alpha, by the rolling window "
        "alone, or not at all (split conformal, from calibration_file).",
        choices=("tracking", "aci", "none", "frozen"),  # modules in core/calibration/adaptations
    )
    gain: float = _declare(
        float,
        1.0,
        "Speed of adaptation: the growth of the log size if every prediction in flight misses.",
        limits=(0.01, 10),
        live=True,
    )
    confidence: float = _declare(
        float,
        0.0,
        "With frozen adaptation, the chance that the calibration reaches its coverage; 0 is off.",
        limits=(0, 0.9999),
    )
    shape: str = _declare(
        str,
        "ellipse",
        "Shape of the regions. Ellipses and boxes lie along the path and learn their proportions.",
        choices=("disc", "ellipse", "box"),
    )
    scale: str = _declare(
        str,
        None,
        "What sets a region's relative size: a small neural network or a linear model, which learn "
        "online and also correct the centre; the lead time alone; or the predictor's own "
        "covariance or quantiles. If it is not given, that of calibration_file is taken, or "
        "else network.",
        # Each is a module in core/model/scales.
        choices=("network", "learned", "lead", "covariance", "quantiles"),
    )
    quantile_level: float = _declare(
        float,
        0.05,
        "Level of the predictor's lower quantiles (the upper: 1 minus it), for the pinball loss.",
        limits=(1e-4, 0.5),
    )
    modes: str = _declare(
        str,
        "all",
        "Which modes get regions: all, the most probable, or an adaptive prediction set.",
        choices=("all", "top", "aps"),
    )
    group_by: tuple[str, ...] = _declare(
        str,
        ("source", "class", "motion"),
        "What splits agents into groups, each with its own coverage.",
        choices=("source", "class", "motion"),
    )
    moving_speed: float = _declare(
        float, 0.35, "Speed above which an agent is moving, in m/s.", limits=(0.01, 100)
    )
    speed_bands: tuple[float, ...] = _declare(
        float, (), "Further speeds, in m/s, at which groups are split.", limits=(0.01, 1000)
    )
    min_radius: float = _declare(
        float, 0.05, "Smallest half axis, in metres.", limits=(0.001, 100), live=True
    )
    top_speed: Mapping[str, float] = _declare(
        float,
        {**dict.fromkeys(CLASSES, 40.0), "bicycle": 15.0, "pedestrian": 6.0},
        "In m/s. Times the lead, it is a class's largest half axis.",
        limits=(0.1, 1000),
        live=True,
    )
    top_acceleration: Mapping[str, float] = _declare(
        float,
        {**dict.fromkeys(CLASSES, 6.0), "bicycle": 3.0, "pedestrian": 2.0},
        "In m/s². The fallback bound holds an agent of known velocity that stays within it.",
        limits=(0.01, 1000),
        live=True,
    )
    set_off_acceleration: float = _declare(
        float,
        2.0,
        "In m/s². A vehicle that stands gets one more region, up to where this would take it, "
        "and a little in reverse; 0 is off.",
        limits=(0, 20),
        live=True,
    )
    carry_time: float = _declare(
        float,
        0.5,
        "Seconds for which an established agent that is missing from the messages keeps its "
        "regions; 0 is off.",
        limits=(0, 1),
        live=True,
    )
    calibration_file: str = _declare(
        str,
        "",
        "Calibration to start from, or none. The node also saves to it, unless it is frozen.",
    )
    save_period: float = _declare(
        float, 60.0, "Seconds between saves of the calibration.", limits=(0.01, 86400)
    )
    autostart: bool = _declare(bool, True, "Configure and activate without a lifecycle manager.")
    input_timeout: float = _declare(
        float,
        1.0,
        "Seconds without usable input after which a topic counts as silent.",
        limits=(0.05, 3600),
        live=True,
    )
    grown_objects_lead: float = _declare(
        float,
        0.0,
        "Republish Autoware objects with boxes that hold up to this lead time; 0 is off.",
        limits=(0, MAX_HORIZON),
    )
    keepout_lead: float = _declare(
        float,
        0.0,
        "Publish a Nav2 keepout mask up to this lead time; 0 is off.",
        limits=(0, MAX_HORIZON),
    )
    keepout_resolution: float = _declare(
        float, 0.1, "Cell size of the keepout mask, in metres.", limits=(0.01, 10)
    )
    keepout_cells: int = _declare(
        int,
        400,
        "Fewest cells a side of the keepout mask. Nav2 needs at least as many as its costmap has.",
        limits=(100, MAX_KEEPOUT_CELLS),
    )
    robot_radius: float = _declare(
        float,
        0.5,
        "Metres from the robot's base frame to the furthest point of its body. The keepout mask "
        "is grown by it, since Nav2 keeps only the robot's centre out.",
        limits=(0, 20),
    )
    robot_speed: float = _declare(
        float,
        0.0,
        "The robot's top speed in m/s. Above 0 the keepout mask is graded: each cell has the cost "
        "for the time at which the robot could get there. A plan without times is driven at it.",
        limits=(0, 100),
    )
    robot_frame: str = _declare(
        str, "base_link", "The robot's base frame, for the graded mask and the plan check."
    )
    plan_topic: str = _declare(
        str, "", "The robot's own plan, to check against the regions. With none, there is no check."
    )
    contact_limit: float = _declare(
        float,
        0.05,
        "Probability of contact above which the plan check fails.",
        limits=(1e-4, 1),
        live=True,
    )
    plan_timeout: float = _declare(
        float,
        2.0,
        "Seconds after its stamp at which a plan is stale; 0 is never, for one that is sent once.",
        limits=(0, 3600),
    )
    robot_length: float = _declare(
        float,
        0.0,
        "Of the robot's body in the plan check, in metres. With 0, it is a disc of robot_radius.",
        limits=(0, 100),
    )
    robot_width: float = _declare(float, 0.0, "Likewise.", limits=(0, 100))
    robot_offset: float = _declare(
        float,
        0.0,
        "Metres by which the centre of that body is ahead of the plan's poses.",
        limits=(-50, 50),
    )
    ignore_ids: tuple[str, ...] = _declare(
        str, (), "Names or UUIDs of agents that the plan check leaves out, such as the robot's own."
    )
    count_followers: bool = _declare(
        bool, False, "Whether the plan check counts agents that follow the robot, and would react."
    )

    def __post_init__(self) -> None:
        self.unnamed: tuple[str, ...]
        unnamed = tuple(name for name in ("horizon", "scale") if getattr(self, name) is None)
        object.__setattr__(self, "unnamed", unnamed)
        for name, parameter in PARAMETERS.items():
            if name not in unnamed:
                object.__setattr__(self, name, parameter.read(name, getattr(self, name)))
        steps = min(math.ceil(DEFAULT_REACH / self.step - 1e-9), MAX_STEPS)
        object.__setattr__(self, "horizon", self.horizon or round(steps * self.step, 9))
        object.__setattr__(self, "scale", self.scale or "network")
        if self.calibration_file.lower() in ("none", "null", "~"):
            object.__setattr__(self, "calibration_file", "")
        # TF knows no frame with a leading slash.
        object.__setattr__(self, "fixed_frames", tuple(f.lstrip("/") for f in self.fixed_frames))
        object.__setattr__(self, "target_frame", self.target_frame.lstrip("/"))
        for broken, reason in self._rules():
            if broken:
                raise InputError(reason)

    @functools.cached_property
    def steps(self) -> int:
        return round(self.horizon / self.step)

    @property
    def axes(self) -> int:
        """Thresholds per step: a box that is calibrated step by step has one for each axis."""
        return 2 if self.shape == "box" and self.coverage in ("bonferroni", "per_step") else 1

    @property
    def thresholds(self) -> int:
        """Thresholds per group."""
        return self.steps * self.axes if self.coverage in ("bonferroni", "per_step") else 1

    @property
    def shares(self) -> int:
        """The number of thresholds that divide alpha between them."""
        return self.thresholds if self.coverage == "bonferroni" else self.axes

    @property
    def alphas(self) -> tuple[float, ...]:
        """The allowed miss rate of each class."""
        return tuple(self.class_alpha[name] or self.alpha for name in CLASSES)

    @property
    def frozen(self) -> bool:
        """Whether the calibration comes from a file, and nothing more is learned."""
        return self.adaptation == "frozen"

    @property
    def whole_futures(self) -> bool:
        """Whether alpha bounds a miss at any step, and not the misses of steps."""
        return self.coverage in ("tube", "bonferroni")

    @property
    def scores_depend_on_alpha(self) -> bool:
        """Frozen scores were taken over the modes that APS kept at one alpha."""
        return self.frozen and self.modes == "aps"

    @property
    def speed_cuts(self) -> tuple[float, ...]:
        """The speeds at which groups are split."""
        motion = [self.moving_speed] if "motion" in self.group_by else []
        return tuple(sorted({*motion, *self.speed_bands}))

    @property
    def labels_by_name(self) -> dict[str, int]:
        """The user's own names of classes, in lower case."""
        return {n.lower(): CLASSES.index(c) for c, names in self.class_names.items() for n in names}

    @property
    def first_frame(self) -> str:
        """The frame of the outputs, as far as that is known before any input."""
        return self.target_frame or self.fixed_frames[0]

    def is_fixed(self, frame_id: str) -> bool:
        """For a frame without a leading slash."""
        named = frame_id in self.fixed_frames or frame_id.rpartition("/")[2] in self.fixed_frames
        return named or frame_id == (self.target_frame or None)

    def flat(self) -> dict[str, Any]:
        """The values by ROS parameter name, such as `top_speed.car`."""
        values: dict[str, Any] = {}
        for name in PARAMETERS:
            if isinstance(value := getattr(self, name), dict):
                values |= {f"{name}.{key}": item for key, item in value.items()}
            else:
                values[name] = value
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    def updated(self, values: Mapping[str, Any]) -> "Settings":
        """A copy with the given ROS parameters changed."""
        changes: dict[str, Any] = dict.fromkeys(self.unnamed)
        for name, value in values.items():
            declaration(name)
            table, _, key = name.partition(".")
            if key:
                value = {**changes.get(table, getattr(self, table)), key: value}
            changes[table] = value
        return dataclasses.replace(self, **changes)

    def _rules(self) -> Iterable[tuple[bool, str]]:
        """Each way in which valid values can contradict one another."""
        for name in ("horizon", "grown_objects_lead", "keepout_lead"):
            lead = getattr(self, name)
            yield (
                not math.isclose(lead / self.step, round(lead / self.step), rel_tol=1e-6),
                f"'{name}' ({lead:g}) must be a multiple of 'step' ({self.step:g})",
            )
            yield lead > self.horizon, f"'{name}' ({lead:g}) is past 'horizon' ({self.horizon:g})"
        yield (
            self.steps > MAX_STEPS,
            f"'horizon' / 'step' is {self.steps} steps; the limit is {MAX_STEPS}",
        )
        for role in ("prediction", "observation"):
            topics, types = getattr(self, f"{role}_topics"), getattr(self, f"{role}_types")
            yield len(set(topics)) < len(topics), f"'{role}_topics' names a topic twice"
            yield (
                len(types) not in (0, len(topics)),
                f"'{role}_types' needs one type for each of the {len(topics)} '{role}_topics'",
            )
        yield (
            self.track_fields["velocity_frame"] not in ("", "header", "body"),
            "'track_fields.velocity_frame' must be header or body",
        )
        yield (
            self.track_fields["default_class"] not in ("", *CLASSES),
            f"'track_fields.default_class' must be one of {', '.join(CLASSES)}",
        )
        yield (
            bool(self.robot_length) != bool(self.robot_width),
            "give both 'robot_length' and 'robot_width', or neither",
        )
        yield (
            self.plan_topic in (*self.prediction_topics, *self.observation_topics),
            "'plan_topic' is also an agent's topic, so the robot would be checked against itself",
        )
        yield not self.fixed_frames, "'fixed_frames' is empty, so every message would be refused"
        yield (
            len(self.speed_bands) > MAX_SPEED_BANDS,
            f"'speed_bands' has more than {MAX_SPEED_BANDS} speeds",
        )
        yield (
            any(self.class_alpha.values()) and "class" not in self.group_by,
            "'class_alpha' needs a calibration for each class: add class to 'group_by'",
        )
        yield (
            self.confidence > 0 and not self.frozen,
            "'confidence' holds for independent scores only: set 'adaptation: frozen'",
        )
        yield (
            self.scale == "covariance" and self.shape == "disc",
            "'scale: covariance' sets two axes, which a disc lacks: set 'shape: ellipse'",
        )
        yield (
            self.scale == "quantiles" and self.shape != "box",
            "'scale: quantiles' bounds x and y separately, which is a box: set 'shape: box'",
        )
        needed = math.ceil(self.shares / min(self.alphas) - 1 - 1e-9)
        yield (
            self.window < needed,
            f"'window' ({self.window}) could never calibrate this 'alpha' and 'coverage': "
            f"it must be at least {needed}",
        )


PARAMETERS: dict[str, Parameter] = {
    item.name: item.metadata["parameter"] for item in dataclasses.fields(Settings)
}
NAMES = tuple(Settings().flat())


def declaration(name: str) -> Parameter:
    """The declaration behind a ROS parameter name."""
    if name not in NAMES:
        raise unknown_parameter(name)
    return PARAMETERS[name.partition(".")[0]]


def nearest_name(name: str, likeness: float) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), NAMES, 1, likeness)), None)


def unknown_parameter(name: str) -> InputError:
    nearest = nearest_name(name, 0.6)
    hint = f"did you mean '{nearest}'?" if nearest else "'conformal-ros parameters' lists them"
    return InputError(f"unknown parameter '{name}'; {hint}")
