"""Nav2 crosses a generated crowd twice, without our critic and with it. It stays on this host."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import rclpy
from ament_index_python import get_package_share_path
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2

from conformal_nav2.animation import Run, animate
from conformal_nav2.drive import Rig
from conformal_nav2.scenes import Crossing, People
from conformal_nav2.stack import parameters
from conformal_ros import read_regions
from conformal_ros.demo.host import stay_on_this_host
from conformal_ros.traffic.motion import RATE
from conformal_ros.traffic.town import strollers

WARM_UP = 15  # seconds in which our node only watches


def busy_corridor() -> Crossing:
    """People walk both ways along y, and the robot crosses along x."""
    random, ways = np.random.default_rng(0), np.tile([1j, -1j], 6)
    lines = random.uniform(-2.5, 2.5, len(ways))
    motion = strollers(random, 60, lines - 12 * ways, lines + 12 * ways, swerve=0.12)
    times = np.repeat(np.arange(len(motion.ids)) / RATE, len(ways))
    return Crossing(People(times, motion.ids.ravel(), motion.places.ravel()), 20, -4, 4, seed=0)


def drive(crossing: Crossing, *changes: Path) -> Run:
    tables: list[bytes | None] = []
    with tempfile.TemporaryDirectory() as logs, Rig(parameters(*changes), Path(logs)) as rig:
        rig.watch(crossing, WARM_UP * rig.tracking)
        outcome = rig.cross(crossing, lambda _: tables.append(rig.link.table))
    read = [read_regions(deserialize_message(raw, PointCloud2)) if raw else None for raw in tables]
    return Run(outcome, read)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("nav2_demo.gif"), help="the animation")
    out, crossing, runs = parser.parse_args().out, busy_corridor(), dict[str, Run]()
    critic = get_package_share_path("conformal_nav2") / "config/critic.yaml"
    stay_on_this_host()
    rclpy.init()
    for name, changes in {"Nav2 alone": (), "With ConformalCritic": (critic,)}.items():
        print(f"{name}: crossing in real time.", flush=True)
        outcome, _ = runs[name] = drive(crossing, *changes)
        end = "arrived" if outcome.arrived else "gave up"
        closest = "touched someone" if outcome.contact else f"kept {outcome.clearance:.2f} m clear"
        print(f"{name}: {end} after {outcome.seconds:.1f} s, and {closest}.", flush=True)
    animate(crossing, runs, out)
    print(f"Animation: {out.absolute()}")


if __name__ == "__main__":
    main()
