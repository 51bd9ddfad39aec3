"""The `conformal-ros` command. Each subcommand imports only what it needs."""

import argparse
import importlib
import io
import math
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from conformal_ros import __version__
from conformal_ros.errors import InputError

_ROS_MODULES = ("rclpy", "rosidl", "rcl_interfaces", "std_srvs")


def main(argv: Sequence[str] | None = None) -> int:
    # colcon's scripts set this. pkg_resources, which numba 0.55 imports, would then insist on every
    # library in setup.py, though a vehicle has only those that the node needs.
    vars(sys.modules["__main__"]).pop("__requires__", None)
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every locale has ± and ²
        sys.stdout.reconfigure(errors="backslashreplace")
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = _parser()
    args, ros_args = parser.parse_known_args(argv)
    # argparse takes no more files once an option has come between them.
    if not args.speaks_ros and not any(word.startswith("-") for word in ros_args):
        for name in {"inputs", "files"} & set(vars(args)):
            setattr(args, name, [*getattr(args, name), *map(Path, ros_args)])
            ros_args = []
    if ros_args and not (args.speaks_ros and "--ros-args" in ros_args):
        hint = "; put --ros-args before -p or --params-file" if args.speaks_ros else ""
        parser.error(f"unrecognized arguments: {' '.join(ros_args)}{hint}")
    args.ros_args = ros_args
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(importlib.import_module(f"conformal_ros.{args.module}").run(args))
    except InputError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("ran out of memory; give fewer or shorter recordings, or a smaller 'window'")
    except BrokenPipeError:
        return 0
    except OSError as error:
        return _fail(f"{error.filename or getattr(args, 'out', '')}: {error.strerror or error}")
    except ModuleNotFoundError as error:
        name = error.name or ""
        if name.startswith(_ROS_MODULES) or name.endswith("_msgs"):
            return _fail(f"{name} is missing: source a ROS 2 install, or install the extra [ros]")
        return _fail(f"{name} is missing: run 'pip install .' in the conformal_ros sources")
    except KeyboardInterrupt:
        return 0 if args.speaks_ros else _fail("interrupted", 130)


def node() -> int:
    """The `conformal_node` executable."""
    return main(["node", *sys.argv[1:]])


def _fail(message: str, code: int = 2) -> int:
    print(f"conformal-ros: {message}", file=sys.stderr)
    return code


def _number(kind: type, least: float, most: float = math.inf) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not (least <= kind(text) <= most and math.isfinite(kind(text))):
            limits = f"from {least:g} to {most:g}" if most < math.inf else f"at least {least:g}"
            raise argparse.ArgumentTypeError(f"must be {limits}")
        return kind(text)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "conformal-ros", description="Calibrated regions around predicted trajectories."
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(speaks_ros=False, scheduler=None)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, text: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(module=module)
        return sub

    def offline(name: str, text: str, parallel: bool = True) -> argparse.ArgumentParser:
        sub = command(name, f"offline.commands.{name}", text)
        repeatable: dict[str, Any] = {"action": "append", "default": []}
        text = "a ROS parameter file; later ones override earlier ones"
        sub.add_argument(
            "--params", "--params-file", type=Path, metavar="FILE", help=text, **repeatable
        )
        text = "one parameter; it overrides the file"
        sub.add_argument("-p", dest="assignments", metavar="NAME:=VALUE", help=text, **repeatable)
        rate = "for a table that counts frames"
        sub.add_argument("--frame-rate", type=_number(float, 1e-3), metavar="HZ", help=rate)
        text = "which of a table's columns is which, as in t_ms=stamp,id=person or t=1,id=2,x=3,y=4"
        sub.add_argument("--columns", metavar="NAME=COLUMN,...", help=text, **repeatable)
        if parallel:
            cores = "local processes (default: one per core)"
            sub.add_argument("--jobs", type=_number(int, 1), metavar="N", help=cores)
            sub.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
        return sub

    sub = command("node", "node.main", "Run the node. Parameters follow --ros-args.")
    sub.set_defaults(speaks_ros=True)

    sub = command("echo", "node.echo", "Print region tables as they are published.")
    sub.add_argument("topic", nargs="?", default="/conformal/regions")
    sub.add_argument("--once", action="store_true", help="print one table and exit")
    sub.set_defaults(speaks_ros=True)

    sub = command("demo", "demo.run", "Run the node against generated traffic, on this host.")
    sub.add_argument("--out", type=Path, default=Path("out/demo"), metavar="DIR")

    sub = command("parameters", "config.reference", "List every parameter.")
    sub.add_argument("--yaml", action="store_true", help="as a commented parameter file")

    replay = offline("replay", "Evaluate on recordings; write a report and the regions.")
    compare = offline("compare", "Put settings side by side on one recording.")
    calibrate = offline("calibrate", "Make a calibration file from recordings.", parallel=False)
    tune = offline("tune", "Search for the settings with the smallest regions.")
    recording = "a rosbag2 bag or a tracks table"
    for sub in (replay, calibrate, tune):
        sub.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=recording)
        sub.add_argument(
            "--out", type=Path, required=True, metavar="FILE" if sub is calibrate else "DIR"
        )
    for sub in (replay, compare):
        warm_up = "leave this warm-up out of the figures"
        sub.add_argument(
            "--skip", type=_number(float, 0), default=0.0, metavar="SECONDS", help=warm_up
        )

    check = "exit with 1 if coverage falls short, and with 3 if there is too little data"
    replay.add_argument("--check", action="store_true", help=check)
    markers = "add the regions and the agents to the bag as markers, for RViz or Foxglove"
    replay.add_argument("--markers", action="store_true", help=markers)
    clips = "the inputs are clips of one drive: replay them as one, in the order of their times"
    replay.add_argument("--one-drive", action="store_true", help=clips)
    scene = "add to the report a scene of ID's worst miss, of @STAMP in seconds, or of ID@STAMP"
    replay.add_argument("--scene", action="append", default=[], metavar="ID@STAMP", help=scene)
    gate = replay.add_argument_group(
        "sign-off", "Exit with 0 only if the recordings show that the requirements are met."
    )
    classes = "the classes that must be shown to hold, such as car,pedestrian"
    gate.add_argument("--sign-off", action="append", metavar="CLASSES", help=classes)
    cases = "situations in which each class must be shown to hold too, such as braking,turning"
    gate.add_argument("--situations", action="append", default=[], metavar="NAMES", help=cases)
    coverage = "the coverage to be shown (default: each class's target)"
    gate.add_argument("--min-coverage", type=_number(float, 0, 1), metavar="SHARE", help=coverage)
    area = "the largest mean area of each class's regions"
    gate.add_argument("--max-area", type=_number(float, 0), metavar="M2", help=area)
    blocked = "the largest share of driven paths that the regions may forbid"
    gate.add_argument("--max-blocked", type=_number(float, 0, 1), metavar="SHARE", help=blocked)
    ratio = "plans must be shown to touch at most this many times as often as was said"
    gate.add_argument("--max-contact-ratio", type=_number(float, 0), metavar="FACTOR", help=ratio)
    refused = "the largest share of real, clear paths that the probability of contact may refuse"
    gate.add_argument("--max-refused", type=_number(float, 0, 1), metavar="SHARE", help=refused)
    compare.add_argument("input", type=Path, metavar="INPUT", help=recording)
    files = "parameter files (default: the default against per-step, Bonferroni and ACI)"
    compare.add_argument("files", nargs="*", type=Path, metavar="FILE", help=files)
    rates = "compare the first settings at these miss rates"
    compare.add_argument("--alphas", nargs="+", default=[], metavar="ALPHA", help=rates)
    compare.add_argument("--out", type=Path, metavar="DIR", help="also write comparison.json")
    calibrate.add_argument("--force", action="store_true", help="replace an existing calibration")
    tune.add_argument("--trials", type=_number(int, 8), default=40, metavar="N", help="default: 40")
    cost = "the regions' area (default), or the share of driven paths that they forbid"
    tune.add_argument("--minimise", choices=("area", "blocking"), default="area", help=cost)
    tune.add_argument("--seed", type=_number(int, 0), default=0, metavar="N")
    tune.add_argument("--ranges", type=Path, metavar="FILE", help="what to search, in YAML")
    return parser
