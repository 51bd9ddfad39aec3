import ast

import pytest

from conformal_ros import Engine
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


# How a module could reach a file or a clock with no more than the core may import.
FILES = {"open", "print", "input", "__file__", "resources", "file_digest", "DataSource", "memmap"}
FILES |= {"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "open_memmap"}
FILES |= {"save", "savez", "savez_compressed", "savetxt", "tofile", "dump"}
CLOCKS = {"datetime64", "uuid1"}
UNSEEN_IMPORTS = {"__import__", "eval", "exec"}

ENGINE = {
    *("step", "answer", "learn", "observe", "take_outcomes", "retune", "restart", "tallies"),
    *("save", "settings", "groups", "messages", "problems", "learns_from", "heard"),
}
OTHERS = {"self", "settings", "bench", "p"}  # p is a part of a calibration file
EXCEPTIONS = {
    ("offline/runs/calibration.py", "method"): "no setting stops scores from ageing",
    ("offline/runs/calibration.py", "scale"): "agents are set aside only if the scale learns",
    ("offline/runs/calibration.py", "mode_sets"): "or if the mode sets do",
    ("pipeline.py", "sources"): "observations are moved into the frame of their predictions",
}


def nodes(package):
    """Each node of the syntax of a package or a module, with its file."""
    top = ROOT / "conformal_ros"
    paths = [*(top / package).rglob("*.py"), *top.glob(f"{package}.py")]
    assert paths
    for path in paths:
        file, syntax = path.relative_to(top).as_posix(), ast.parse(path.read_text(encoding="utf-8"))
        yield from ((file, node) for node in ast.walk(syntax))


def imports(package):
    for _, node in nodes(package):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_towards_the_core(package):
    ours = {name[1] for name in imports(package) if name[0] == "conformal_ros"}
    assert ours <= MAY_IMPORT[package] | {package}


def test_the_core_imports_no_ros_no_files_and_no_clock():
    plain = {
        "array",
        "collections",
        "contextlib",
        "dataclasses",
        "enum",
        "functools",
        "hashlib",
        "importlib",
        "itertools",
        "math",
        "types",
        "typing",
        "uuid",
        "zlib",
    }
    assert {name[0] for name in imports("core")} <= plain | {"numpy", "conformal_ros"}
    assert {n[2] for n in imports("core") if n[:2] == ["conformal_ros", "config"]} == {"settings"}


def test_the_core_opens_no_file_and_reads_no_clock():
    field_of = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name"}
    names = {(f, getattr(n, field_of[type(n)])) for f, n in nodes("core") if type(n) in field_of}
    forbidden = FILES | CLOCKS | UNSEEN_IMPORTS
    assert not {(file, name) for file, name in names if forbidden & set(name.split("."))}


def test_only_the_documented_attributes_of_an_engine_are_used():
    """By the attribute's name alone, since an engine may go by any. OTHERS have such names too."""
    inner = {name for name in dir(Engine()) if not name.startswith("__")} - ENGINE
    used = {
        (file, node.attr)
        for package in ("offline", "node", "planning", "messages", "demo", "pipeline", "health")
        for file, node in nodes(package)
        if isinstance(node, ast.Attribute) and node.attr in inner
        if ast.unparse(node.value).split(".")[-1].lstrip("_") not in OTHERS
    }
    assert used == set(EXCEPTIONS)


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
