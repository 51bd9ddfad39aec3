"""The time that the node takes to draw and publish a keepout mask, by agents and by sources."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import rclpy
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from rclpy.parameter import Parameter

from benchmarks.timing import HEADER, slower
from conformal_ros import Regions, Settings
from conformal_ros.core.data.regions import ROW
from conformal_ros.messages.tf import Transforms
from conformal_ros.node.keepout import Keepout
from conformal_ros.node.statuses import OK

KINDS = {
    "Swept": {"keepout_lead": 1.0},
    "Graded": {"keepout_lead": 2.5, "robot_speed": 1.2, "robot_frame": "map"},
}
AREA = 4.0  # square metres for each agent, in a square around the robot
ROUNDS = 30
_TIMES = 0.5 * np.arange(11)


def tables(agents: int, sources: int) -> list[Regions]:
    """People with one mode each, whose regions grow by 0.4 m a second."""
    random, rows = np.random.default_rng(0), np.zeros((agents, len(_TIMES)), ROW)
    places = random.uniform(-0.5, 0.5, (agents, 2)) @ [1, 1j] * np.sqrt(AREA * agents)
    yaws = random.uniform(-np.pi, np.pi, (agents, 1))
    paths = places[:, None] + 1.4 * np.exp(1j * yaws) * _TIMES
    columns = {"t": _TIMES, "x": paths.real, "y": paths.imag, "yaw": yaws, "body_yaw": yaws}
    columns |= dict.fromkeys(["half_length", "half_width"], 0.05 + 0.4 * _TIMES)
    columns |= {"body_length": 0.5, "body_width": 0.5, "alpha": 0.1, "probability": 1}
    for name, values in columns.items():
        rows[name] = values
    return [Regions(0, "map", part.ravel()) for part in np.split(rows, sources)]


def round_of(node: Node, kind: str, agents: int, sources: int) -> Callable[[], float]:
    """Times one table from each source, with the node's tick falling in the middle of them."""
    topics, parts = [f"/source{n}" for n in range(sources)], tables(agents, sources)
    settings = Settings(**KINDS[kind], robot_radius=0.3, keepout_resolution=0.05)
    keepout = Keepout(node, settings, topics, Transforms())

    def seconds() -> float:
        start = time.thread_time()
        for n, (topic, table) in enumerate(zip(topics, parts, strict=True)):
            keepout.show(topic, table)
            if n == sources // 2:
                keepout.update()
        return time.thread_time() - start

    seconds()
    assert keepout.status().level == OK, keepout.status()
    return seconds


def in_turns(*rounds: Callable[[], float]) -> list[float]:
    times = [[seconds() for seconds in rounds] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def measure() -> list[list[str]]:
    rclpy.init()
    # With no /clock, simulated time stays at the tables' stamp.
    node = Node("drawing", parameter_overrides=[Parameter("use_sim_time", value=True)])
    node.create_subscription(OccupancyGrid, "~/keepout", lambda _: None, 1)  # as Nav2 would
    rows = [HEADER]
    for kind in KINDS:
        few, some, many = in_turns(*(round_of(node, kind, n, 1) for n in (10, 100, 1000)))
        three, thirty = in_turns(*(round_of(node, kind, 10 * n, n) for n in (3, 30)))
        rows += [
            slower(f"{kind} mask, 100 agents", some, "10 agents", few),
            slower(f"{kind} mask, 1,000 agents", many, "100 agents", some),
            slower(f"{kind} mask, 30 sources of 10 agents", thirty, "3 sources", three),
        ]
    node.destroy_node()
    rclpy.shutdown()
    return rows
