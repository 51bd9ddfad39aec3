"""The settings that may be tried, and their coordinates for the surrogate."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from conformal_ros.config.parameter_file import entries, read_yaml
from conformal_ros.config.settings import PARAMETERS, Settings
from conformal_ros.errors import InputError
from conformal_ros.jit import Array

# A number has its lowest and highest value, and is drawn evenly in its logarithm.
# Anything else has its options.
DEFAULT_RANGES: dict[str, tuple[Any, ...]] = {
    "gain": (0.1, 2.0),
    "moving_speed": (0.2, 0.7),
    "shape": ("disc", "ellipse", "box"),
    "scale": ("network", "learned"),
    # In m/s: about a brisk walk, a bicycle, and a car in town.
    "speed_bands": ((), (2.0,), (5.0,), (2.0, 8.0), (2.0, 5.0, 12.0)),
}
_TUNABLE = (*DEFAULT_RANGES, "window", "group_by")
Point = dict[str, Any]


class Space(NamedTuple):
    start: Settings
    ranges: Mapping[str, tuple[Any, ...]]

    @staticmethod
    def is_number(name: str) -> bool:
        return PARAMETERS[name].limits is not None and not _is_list(name)

    def draw(self, random: np.random.Generator, count: int) -> list[Point]:
        """Independent points, from among those that make sense with the starting settings."""
        points: list[Point] = []
        for attempt in itertools.count():
            point = {name: self._value(name, random.random()) for name in self.ranges}
            try:
                self.start.updated(point)
                points.append(point)
            except InputError as error:
                if attempt > 200 and not points:
                    raise InputError(f"no setting in the ranges can be used: {error}") from None
            if len(points) == count:
                break
        return points

    def coordinates(self, points: Sequence[Point]) -> Array:
        """Numbers from 0 to 1, and a column for each option."""
        columns = []
        for name, allowed in self.ranges.items():
            values = [point[name] for point in points]
            if self.is_number(name):
                span = math.log(allowed[1] / allowed[0]) or 1.0
                columns.append(np.log(np.divide(values, allowed[0])) / span)
            else:
                columns += [
                    np.array([value == option for value in values]) / 2 for option in allowed
                ]
        return np.stack(columns, axis=1)

    def grid(self, name: str) -> list[Any]:
        """Values of one parameter, to plot against."""
        if self.is_number(name):
            return [self._value(name, share) for share in np.linspace(0, 1, 12)]
        return list(self.ranges[name])

    def _value(self, name: str, share: float) -> Any:
        allowed = self.ranges[name]
        if not self.is_number(name):
            return allowed[int(share * len(allowed))]
        rounded = float(f"{allowed[0] * (allowed[1] / allowed[0]) ** share:.2g}")
        return min(max(PARAMETERS[name].kind(rounded), allowed[0]), allowed[1])


def _is_list(name: str) -> bool:
    return isinstance(PARAMETERS[name].default, tuple)


def read_ranges(
    path: Path | None, speed_bands: tuple[float, ...] = ()
) -> dict[str, tuple[Any, ...]]:
    """The default ranges, with those in the file in their place. One value fixes a parameter.

    Each band is a guarantee, so every default option keeps the starting `speed_bands`.
    """
    bands = [tuple(sorted({*speed_bands, *more})) for more in DEFAULT_RANGES["speed_bands"]]
    ranges = DEFAULT_RANGES | {"speed_bands": tuple(dict.fromkeys(bands))}
    root = read_yaml(path) if path else None
    if path is None or root is None:
        return ranges
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path}: expected lines such as 'gain: [0.2, 1]'")
    for name, node in entries(path, root):
        try:
            ranges[name] = _range(name, node)
        except InputError as error:
            raise InputError(f"{path}:{node.start_mark.line + 1}: {error}") from None
    return ranges


def _range(name: str, node: yaml.Node) -> tuple[Any, ...]:
    if name not in _TUNABLE:
        raise InputError(f"'{name}' cannot be tuned; these can: {', '.join(_TUNABLE)}")

    def plain(item: yaml.Node) -> Any:
        return [n.value for n in item.value] if isinstance(item, yaml.SequenceNode) else item.value

    items = [*map(plain, node.value)] if isinstance(node, yaml.SequenceNode) else [node.value]
    if _is_list(name) and not any(isinstance(item, list) for item in items):
        items = [items]  # one option, written as in a parameter file
    values = [PARAMETERS[name].read(name, item) for item in items]
    if not values or (Space.is_number(name) and len(values) > 2):
        raise InputError(f"'{name}' needs one value, its options, or its lowest and highest value")
    return (min(values), max(values)) if Space.is_number(name) else tuple(dict.fromkeys(values))
