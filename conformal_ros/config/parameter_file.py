"""ROS parameter files and `-p NAME:=VALUE`, read by the same code live and offline.

Scalars stay text until their declaration types them, so `horizon: 3` and `alpha: 1e-2` mean what
they seem to, whatever a YAML dialect would make of them.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from conformal_ros.config.settings import NAMES, Settings, declaration, nearest_name
from conformal_ros.errors import InputError

NODE = "/conformal"
_SECTION = "ros__parameters"
_OF_ROS = re.compile(r"use_sim_time|start_type_description_service|qos_overrides\..*")
_TABLES = ("class_alpha", *(name.partition(".")[0] + "." for name in NAMES if "." in name))
_MAX_BYTES = 2**20


def load_settings(*files: Path | str, assignments: Iterable[str] = ()) -> Settings:
    """Settings from parameter files, each overriding the last, and then from each `NAME:=VALUE`."""
    values: dict[str, Any] = {}
    for file in files:
        values |= read_file(Path(file))
    for assignment in assignments:
        values |= read_assignment(assignment)
    return settings_from(values)


def settings_from(values: dict[str, Any]) -> Settings:
    return Settings().updated({k: v for k, v in values.items() if not _OF_ROS.fullmatch(k)})


def read_assignment(assignment: str, node_of_ours: str = NODE) -> dict[str, Any]:
    name, separator, text = assignment.partition(":=")
    if not separator:
        raise InputError(f"-p {assignment}: write it as NAME:=VALUE")
    node_name, _, name = name.strip().rpartition(":")  # ROS allows a node's name in front
    if node_name and not f"/{node_name}".endswith("/" + node_of_ours.rpartition("/")[2]):
        return {}
    try:
        node = yaml.compose(text, yaml.BaseLoader)
        return {name: _checked(name, _value(name, node) if node else "")}
    except yaml.YAMLError as error:
        raise InputError(f"-p {assignment}: the value is not valid YAML") from error


def read_yaml(path: Path) -> yaml.Node | None:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: is larger than 1 MiB, the limit for a YAML file")
        node: yaml.Node | None = yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: is not text in UTF-8; save it as that") from error
    return node


def read_file(path: Path, node: str = NODE) -> dict[str, Any]:
    """The parameters that a file gives to `node`. As in ROS, later sections win."""
    sections = list(_sections(path, read_yaml(path), ""))
    names = [name for name, _ in sections]
    ours = _sections_for(path, node, names)
    values: dict[str, Any] = {}
    passed_over: list[str] = []
    for section, body in sections:
        if section not in ours:
            continue
        shared = section.endswith("*")
        for name, item in entries(path, body):
            # A slip of the keyboard changes a letter or two, however long the name is.
            foreign = name not in NAMES and not nearest_name(
                name, max(0.8, 1 - 1.6 / len(name or " "))
            )
            if shared and foreign and not name.startswith(_TABLES):
                values |= {name: item.value} if name == "use_sim_time" else {}
                passed_over += [] if _OF_ROS.fullmatch(name) else [name]
                continue
            try:
                values[name] = _checked(name, _value(name, item))
            except InputError as error:
                raise InputError(f"{path}:{item.start_mark.line + 1}: {error}") from None

    others = [name for name in names if name not in ours]
    if others and not values.keys() & NAMES and all(name.endswith("*") for name in ours):
        raise InputError(f"{path}: has parameters for {', '.join(others)}, but none for {node}")
    if passed_over and not values:
        raise InputError(f"{path}: none of these parameters is ours: {', '.join(passed_over[:5])}")
    return values


def entries(path: Path, node: yaml.Node, prefix: str = "") -> Iterator[tuple[str, yaml.Node]]:
    """The leaves of a mapping by dotted name. A name given twice is ambiguous, so it is refused."""
    seen = set()
    for key, item in _pairs(path, node):
        name = f"{prefix}{key.value}"
        nested = isinstance(item, yaml.MappingNode) and prefix.count(".") < 4
        for leaf, value in entries(path, item, f"{name}.") if nested else [(name, item)]:
            if leaf in seen:
                raise InputError(f"{path}:{key.start_mark.line + 1}: '{leaf}' is given twice")
            seen.add(leaf)
            yield leaf, value


def dump_settings(settings: Settings) -> str:
    """A parameter file with the values that differ from the defaults, and alpha and the grid."""
    defaults, always = Settings().flat(), ["alpha", "horizon", "step"]
    if "scale" not in settings.unnamed:  # left out, it would yield to a calibration file
        always.append("scale")
    flat = settings.flat()
    values = {name: flat[name] for name in flat if flat[name] != defaults[name] or name in always}
    values = {name: [""] if value == [] else value for name, value in values.items()}
    return yaml.safe_dump({f"/**{NODE}": {_SECTION: values}}, sort_keys=False)


def _pairs(path: Path, node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        return list(node.value)
    if node is None or node.value:
        line = node.start_mark.line + 1 if node else 1
        raise InputError(
            f"{path}:{line}: expected a node's name, '{_SECTION}:' under it, "
            "and 'name: value' lines under that"
        )
    return []


def _sections(path: Path, node: yaml.Node | None, name: str) -> Iterator[tuple[str, yaml.Node]]:
    for key, item in _pairs(path, node):
        if key.value == _SECTION and name:
            yield name, item
        elif isinstance(item, yaml.MappingNode) and name.count("/") < 16:
            yield from _sections(path, item, f"{name}/{str(key.value).strip('/')}")
        else:
            raise InputError(
                f"{path}:{key.start_mark.line + 1}: '{key.value}' must stand under a node's name "
                f"and '{_SECTION}:' (two underscores)"
            )


def _sections_for(path: Path, node: str, sections: list[str]) -> set[str]:
    """The sections that ROS would apply.

    If none names the node, one for the same node name in another namespace counts too. So a
    vehicle's file replays offline, and a plain file launches in a namespace.
    """

    def applies(section: str, to: str) -> bool:
        pattern = re.escape(section).replace(r"/\*\*", "(/[^/]+)*").replace(r"\*", "[^/]+")
        return re.fullmatch(pattern, to) is not None

    namespace, _, base = node.rpartition("/")
    names = {node}
    if not any(applies(section, node) and not section.endswith("*") for section in sections):
        namesakes = {s for s in sections if s.endswith(f"/{base}")}
        names |= namesakes & {f"/{base}"} if namespace else namesakes
    if len(names) > 2:
        raise InputError(
            f"{path}: has parameters for {' and '.join(sorted(names - {node}))}; "
            f"keep one, since either could be meant for {node}"
        )
    return {s for s in sections if any(applies(s, name) for name in names)}


def _value(name: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.ScalarNode):
        # A keyboard for Japanese or Chinese types full-width letters, which look like ASCII.
        plain = unicodedata.normalize("NFKC", node.value)
        return plain if plain.isascii() and not name.endswith("_file") else node.value
    if all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [_value(name, item) for item in node.value]
    raise InputError(f"'{name}' takes a value or a list of values")


def _checked(name: str, value: Any) -> Any:
    if _OF_ROS.fullmatch(name):
        return value
    table, _, key = name.partition(".")
    declaration(name).read(table, {key: value} if key else value)
    return value
