import ast

import pytest

from conformal_ros.config.settings import PARAMETERS
from support.needs import ROOT

COMMON = {"errors", "jit", "config"}
DRIVEN = COMMON | {"core", "messages", "planning", "pipeline", "storage", "health"}
MAY_IMPORT = {
    "core": COMMON,
    "messages": COMMON | {"core"},
    "planning": COMMON | {"core", "messages"},
    "toolbox": COMMON | {"core"},
    "surrogate": COMMON | {"toolbox"},
    "storage": COMMON | {"core"},
    "node": DRIVEN | {"display"},
    "offline": DRIVEN | {"display", "surrogate"},
}


def imports(package):
    for path in (ROOT / "conformal_ros" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_towards_the_core(package):
    ours = {name[1] for name in imports(package) if name[0] == "conformal_ros"}
    assert ours <= MAY_IMPORT[package] | {package}


def test_the_core_knows_no_ros_no_files_and_no_clock():
    plain = {
        "collections",
        "dataclasses",
        "enum",
        "functools",
        "hashlib",
        "importlib",
        "itertools",
        "math",
        "typing",
        "uuid",
    }
    assert {name[0] for name in imports("core")} <= plain | {"numpy", "conformal_ros"}


def test_nothing_offline_imports_ros():
    assert not [n for n in imports("offline") if n[0] == "rclpy" or n[0].endswith("_msgs")]


@pytest.mark.parametrize("package", ["offline", "node", "messages", "storage"])
def test_the_core_is_used_through_its_engine_its_data_and_its_snapshots(package):
    used = {name[2] for name in imports(package) if name[:2] == ["conformal_ros", "core"]}
    assert used <= {"engine", "data", "snapshot"}


@pytest.mark.parametrize(
    ("option", "folder"), [("scale", "model/scales"), ("adaptation", "calibration/adaptations")]
)
def test_each_choice_of_an_option_is_one_module(option, folder):
    modules = {path.stem for path in (ROOT / "conformal_ros/core" / folder).glob("[!_]*.py")}
    assert modules == set(PARAMETERS[option].choices)
