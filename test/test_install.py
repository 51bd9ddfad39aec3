"""The product away from its sources: as a wheel, from git, built by colcon, and launched."""

import ast
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from conformal_ros import __version__, load_settings
from conformal_ros.config.launch_arguments import likely_slips, node_arguments
from support import needs, wire
from support.streams import crowd

PYTHON = sys.executable
LAUNCH = pytest.mark.skipif(
    not importlib.util.find_spec("launch_ros"), reason="launch_ros is in no Python registry"
)


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    clutter = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "install", "log", "out"
    )
    return shutil.copytree(needs.ROOT, tmp_path_factory.mktemp("workspace") / "src", ignore=clutter)


@pytest.fixture(scope="module")
def colcon(sources):
    """A prefix for commands, which sources a colcon install."""
    call(PYTHON, "-m", "colcon", "build", cwd=sources.parent)
    return ["bash", "-c", f'. {sources.parent}/install/setup.bash && exec "$@"', "-"]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_installs_a_working_replay(sources, tmp_path, way):
    copy = shutil.copytree(sources, tmp_path / "copy")
    if way == "wheel":
        call(PYTHON, "-m", "build", "--outdir", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = [
            needs.program("git"),
            "-C",
            copy,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
        ]
        for words in (["init"], ["add", "."], ["commit", "-m", "sources"]):
            call(*git, *words)
        package = f"git+{copy.as_uri()}"
    call(PYTHON, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", package)
    there = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in call(
        PYTHON, "-c", "import conformal_ros as c; print(c.__file__)", **there
    )
    assert (tmp_path / "site/conformal_ros/demo/host_only.xml").exists()
    crowd(10, 5).write_csv(tmp_path / "t.csv")
    arguments = ["t.csv", "--out", "out", "-p", "horizon:=3"]
    call(tmp_path / "site/bin/conformal-ros", "replay", *arguments, **there)
    assert (
        json.loads((tmp_path / "out/summary.json").read_text())["overall"]["complete_futures"]
        == 350
    )


def test_colcon_installs_a_working_node(colcon, sources, rig):
    prefix = sources.parent / "install/conformal_ros"
    assert str(prefix) in call(
        *colcon, PYTHON, "-c", "import conformal_ros as c; print(c.__file__)", cwd=rig.folder
    )
    assert f"<version>{__version__}<" in (prefix / "share/conformal_ros/package.xml").read_text()
    default = prefix / "share/conformal_ros/config/default.yaml"
    rig.start(
        "--params-file", default, command=[*colcon, prefix / "lib/conformal_ros/conformal_node"]
    )
    assert rig.ask(rig.publisher(wire.CLOUD), wire.encode(crowd(1, 1), 0, wire.CLOUD))


def declared():
    return set(re.findall(r"_depend>(.+)</", (needs.ROOT / "package.xml").read_text()))


def test_package_xml_names_what_the_launch_files_start():
    text = "".join(path.read_text() for path in needs.ROOT.glob("launch/*.py"))
    verbs = {f"ros2{verb}" for verb in re.findall(r'"ros2", "(\w+)"', text)}
    assert set(re.findall(r'package="(\w+)"', text)) - declared() == {"conformal_ros"}
    assert {"ros2bag"} <= verbs <= declared()
    assert "rosbag2_storage_mcap" in declared()  # the format of the bags that a replay writes


def required():
    """The versions that setup.py allows, by library."""
    nodes = ast.walk(ast.parse((needs.ROOT / "setup.py").read_text()))
    (listed,) = (n.value for n in nodes if getattr(n, "arg", "") == "install_requires")
    return {r.name: r.specifier for r in map(Requirement, ast.literal_eval(listed))}


def test_the_oldest_environment_has_the_lowest_version_of_every_library():
    text = (needs.ROOT / "test/requirements/oldest.txt").read_text()
    pinned = {name: [Version(v)] for name, v in re.findall(r"^(\S+)==(\S+)", text, re.M)}
    assert pinned == {
        name: [Version(limit.version) for limit in limits if limit.operator == ">="]
        for name, limits in required().items()
    }


def test_the_manual_asks_for_a_numba_that_setup_py_allows():
    text = (needs.ROOT / "docs/operations.md").read_text()
    (asked,) = re.findall(r'pip install .*"(numba.*?)"', text)
    assert Requirement(asked).specifier & ">=0.55" == required()["numba"]


def test_a_library_that_fails_to_import_is_shown_as_the_cause(tmp_path):
    (tmp_path / "numba.py").write_text("import os\nos.Tracer\n")  # as beside an old `coverage`
    done = subprocess.run(
        [PYTHON, "-c", "from conformal_ros import Engine"],
        env={**os.environ, "PYTHONPATH": f"{tmp_path}:{needs.ROOT}"},
        capture_output=True,
        text=True,
    )
    assert "has no attribute 'Tracer'" in done.stderr.splitlines()[-1]
    assert "numba.py" in done.stderr


def test_the_bare_environment_asks_for_nothing_that_package_xml_lacks():
    names = re.findall(r"^\w[\w-]*", (needs.ROOT / "test/requirements/bare.txt").read_text(), re.M)
    keys = {
        name.removeprefix("ros-jazzy-").replace("-", "_")
        if name.startswith("ros-")
        else f"python3-{name.replace('pyyaml', 'yaml')}"
        for name in names
    }
    assert keys - declared() == {"python3-colcon-common-extensions", "python3-setuptools"}


def test_a_launch_argument_that_names_a_parameter_overrides_the_file():
    given = {"params_file": str(needs.ROOT / "config/autoware.yaml"), "target_frame": ""}
    given |= {"grown_objects_lead": "1.0", "class_alpha.car": "0.02", "topic": "/a", "rate": "2"}
    _, file, *flags = node_arguments(given)
    assert flags[::2] == ["-p"] * 3
    ours = {"grown_objects_lead": 1, "class_alpha.car": 0.02, "prediction_topics": ["/a"]}
    assert load_settings(file, assignments=flags[1::2]) == load_settings(file).updated(ours)


def test_a_misspelt_launch_argument_is_named_and_those_of_our_launch_files_are_not():
    ours = ["params_file", "namespace", "topic", "use_sim_time", "bag", "rate", "delay", "rviz"]
    lead, file = likely_slips(dict.fromkeys([*ours, "grown_object_lead", "param_file"], "1"))
    assert "'grown_object_lead'; did you mean 'grown_objects_lead'" in lead
    assert "'param_file'; did you mean 'params_file'" in file


@LAUNCH
def test_the_launch_file_passes_its_arguments_on(colcon, rig):
    from rcl_interfaces.srv import GetParameters

    values = "{alpha: 0.05, prediction_topics: [other], target_frame: odom}"
    (rig.folder / "my.yaml").write_text(f"conformal: {{ros__parameters: {values}}}")
    arguments = ["params_file:=my.yaml", f"namespace:={rig.namespace}", "use_sim_time:=true"]
    arguments += ["topic:=people", "target_frame:=map", "gain:=2.0"]
    rig.spawn(
        [
            *colcon,
            "ros2",
            "launch",
            "--noninteractive",
            "conformal_ros",
            "conformal.launch.py",
            *arguments,
        ]
    )
    assert rig.ask(rig.publisher(wire.CLOUD, "people"), wire.encode(crowd(1, 1), 0, wire.CLOUD))
    alpha, gain, simulated = rig.call(
        GetParameters, "get_parameters", names=["alpha", "gain", "use_sim_time"]
    ).values
    assert (alpha.double_value, gain.double_value, simulated.bool_value) == (0.05, 2, True)
    assert rig.stop() == 0
    assert "process has finished cleanly" in rig.log


def test_the_demo_recovers_from_its_shift(tmp_path):
    text = call(PYTHON, "-m", "conformal_ros", "demo", "--out", tmp_path)
    rows = re.findall(r"(calm|triple|erratic) .* (\w+) +90\.0% +([\d.]+)% +([\d.]+) m", text)
    reached = {(phase, agents): float(share) for phase, agents, share, _ in rows}
    radius = {phase: float(metres) for phase, agents, _, metres in rows if agents == "pedestrians"}
    assert reached.pop(("triple", "pedestrians")) < 88
    del reached["triple", "vehicles"]  # 13 s of a few vehicles say little
    assert len(reached) == 4
    assert all(88 < share < 97 for share in reached.values())
    assert radius["erratic"] > 2 * radius["calm"]
    assert (tmp_path / "demo.png").stat().st_size > 50_000


def test_the_planner_crosses_the_crowd_without_touching_anyone():
    text = call(PYTHON, needs.ROOT / "examples/cross_a_crowd.py")
    assert float(re.search(r"Reached the goal .* closest pass was (\S+) m", text)[1]) > 0
