"""Nav2's real controller crosses recorded crowds. Source Nav2 and conformal_nav2 first."""

import multiprocessing
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rclpy
from ament_index_python import get_package_prefix
from scipy import stats
from sensor_msgs.msg import PointCloud2

from benchmarks.perception import with_margin
from conformal_nav2.drive import Outcome, Rig
from conformal_nav2.link import tracks
from conformal_nav2.scenes import People, crossings, doorways
from conformal_nav2.stack import parameters
from conformal_ros import Engine, Settings, frame_from_arrays
from conformal_ros.demo.host import stay_on_this_host
from conformal_ros.messages.cloud import write_regions
from support.needs import ROOT, SHARED

CROSSINGS, DOORWAYS, SEED = 40, 3, 0  # in each crowd. The defaults were chosen with seed 1
CROWDS = "eth", "hotel", "univ", "zara1", "zara2"
WARM_UP = 60.0  # seconds for which the node first watches each crowd
NOISE = 0.15  # metres
MARGIN = 0.05, 0.36  # metres, and m/s of lead: the regions' median size with the clean tracker
CRITIC, MASK = ROOT / "conformal_nav2/config/critic.yaml", ROOT / "config/nav2_keepout.yaml"


class SetUp(NamedTuple):
    changes: tuple = ()
    noise: float = 0.0
    margins: bool = False


def weighted(weight: float) -> SetUp:
    critic = {"FollowPath": {"ConformalCritic": {"cost_weight": weight}}}
    return SetUp((CRITIC, {"controller_server": {"ros__parameters": critic}}))


SETUPS = {
    "People as obstacles only": SetUp(),
    "The critic": SetUp((CRITIC,)),
    "The mask": SetUp((MASK,)),
    "The critic on fixed margins": SetUp((CRITIC,), margins=True),
    "The critic, noisy tracker": SetUp((CRITIC,), NOISE),
    "The critic on fixed margins, noisy tracker": SetUp((CRITIC,), NOISE, margins=True),
    "The critic, weight 20": weighted(20.0),
    "The critic, weight 300": weighted(300.0),
}


class MarginRig(Rig):
    """In place of our node: discs of fixed size around constant-velocity predictions."""

    def __init__(self, parameters: dict, *arguments: object) -> None:
        super().__init__({k: v for k, v in parameters.items() if k != "conformal"}, *arguments)
        self._engine, self.tracking = Engine(Settings(scale="lead", shape="disc")), True
        self._tables = self.link.node.create_publisher(PointCloud2, "/conformal/regions", 1)
        self.link.wait(lambda: self._tables.get_subscription_count() == 2)  # with the link's own

    def track(self, ids: np.ndarray, places: np.ndarray) -> None:
        frame = frame_from_arrays(self.now / 1e9, frame_id="odom", **tracks(ids, places))
        table = with_margin(self._engine.step(frame), *MARGIN)
        table.rows["status"] = 0
        self.tell(lambda: self._tables.publish(write_regions(table)), "/conformal/regions")


def build_lockstep(folder: Path) -> Path:
    include, library = Path(get_package_prefix("rmw"), "include"), folder / "lockstep.so"
    flags = [f"-I{path}" for path in (*include.glob("r[mc]*"), *include.glob("rosidl*"))]
    flags += ["-std=c++17", "-O1", "-shared", "-fPIC", "-o", library]
    subprocess.run(["c++", Path(__file__).with_name("lockstep.cpp"), *flags], check=True)
    return library


def drive(setup: SetUp, count: int, seed: int) -> Iterator[Outcome]:
    """The crossings of every crowd, and then the doorways."""
    stay_on_this_host()
    rclpy.init()
    with tempfile.TemporaryDirectory() as name:
        arguments = parameters(*setup.changes), Path(name), setup.noise, build_lockstep(Path(name))
        with (MarginRig if setup.margins else Rig)(*arguments) as rig:
            for crowd in CROWDS:
                data = np.load(SHARED / f"data/trajectron/{crowd}.npz")
                people = People(data["obs_t"], data["obs_id"], data["obs_xy"] @ np.array([1, 1j]))
                drawn = crossings(people, count, seed)
                rig.watch(drawn[0], WARM_UP * (rig.tracking and not setup.margins))
                yield from map(rig.cross, drawn)
            yield from map(rig.cross, doorways(DOORWAYS, seed))
    rclpy.shutdown()


def outcomes(setup: SetUp) -> list[Outcome]:
    return list(drive(setup, CROSSINGS, SEED))


def share(flags: np.ndarray) -> str:
    low, high = stats.binomtest(int(flags.sum()), len(flags)).proportion_ci(method="wilson")
    return f"{flags.mean():.1%} ({low:.1%} to {high:.1%})"


def ratio(ours: np.ndarray, theirs: np.ndarray) -> str:
    """With a bootstrap over the crossings, which both have in common."""
    drawn = np.random.default_rng(0).integers(len(ours), size=(2000, len(ours)))
    low, high = np.quantile(ours[drawn].sum(axis=1) / theirs[drawn].sum(axis=1), [0.025, 0.975])
    return f"{ours.sum() / theirs.sum():.2f} ({low:.2f} to {high:.2f})"


def table(results: dict[str, list[Outcome]]) -> list[list[str]]:
    """Each against the first. A crossing that does not arrive counts with its whole time."""

    def column(found: list[Outcome], name: str) -> np.ndarray:
        return np.array([getattr(outcome, name) for outcome in found[:-DOORWAYS]])

    first = next(iter(results.values()))
    header = ["Set-up", "Crossings with contact", "Against obstacles only", "Arrived", "Mean time"]
    return [[*header, "Against obstacles only", "Doorways passed"]] + [
        [
            name,
            share(column(found, "contact")),
            ratio(column(found, "contact"), column(first, "contact")),
            share(column(found, "arrived")),
            f"{column(found, 'seconds').mean():.1f} s",
            ratio(column(found, "seconds"), column(first, "seconds")),
            f"{sum(o.arrived and o.wall_clearance > 0 for o in found[-DOORWAYS:])} of {DOORWAYS}",
        ]
        for name, found in results.items()
    ]


def measure() -> list[list[str]]:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return table(dict(zip(SETUPS, pool.map(outcomes, SETUPS.values()), strict=True)))
