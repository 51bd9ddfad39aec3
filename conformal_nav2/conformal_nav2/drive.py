"""Starts everything, and takes the robot through one crossing after another."""

import cmath
import contextlib
import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from action_msgs.msg import GoalStatus
from action_msgs.srv import CancelGoal
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav2_msgs.action import ComputePathToPose, FollowPath
from nav2_msgs.srv import ClearEntireCostmap

from conformal_nav2.link import Link, pose
from conformal_nav2.robot import RADIUS, TICK, Robot, distance_to_walls
from conformal_nav2.scenes import PATIENCE, PERSON, Crossing, doorways
from conformal_nav2.stack import Process
from conformal_ros.jit import Array

KNOWN = 1.2  # seconds: contact with someone who appeared later than this was not avoidable
LEAD_IN, TRACKER, REPLAN = 40, 2, 20  # ticks: of watching; between tracks; between plans
_TICK, _GOALS = round(TICK * 1e9), "/follow_path/_action/send_goal"


class Outcome(NamedTuple):
    contact: bool  # with a person
    clearance: float  # the least, from people
    wall_clearance: float
    arrived: bool
    seconds: float
    aborts: list[int]  # FollowPath's error codes
    trajectory: list[tuple[float, float, float, float]]  # x, y, yaw and speed at each tick


class Rig(contextlib.ExitStack):
    """Runs in real time, or as fast as it can with the `lockstep` library. Logs go into `folder`.

    `noise` is the tracker's, in metres. Clear `tracking` to silence it.
    """

    def __init__(
        self,
        parameters: dict[str, Any],
        folder: Path,
        noise: float = 0,
        lockstep: Path | None = None,
    ) -> None:
        super().__init__()
        self.link, self.robot, self.noise, self.real_time = Link(), Robot(), noise, not lockstep
        self.callback(self.link.node.destroy_node)
        self.now, self.tracking, self._ids = 10**9, False, 0
        self.processes: dict[str, Process] = {}
        try:
            self._start(copy.deepcopy(parameters), folder, lockstep)
        except BaseException:
            self.close()
            raise

    def _start(self, parameters: dict[str, Any], folder: Path, lockstep: Path | None) -> None:
        if lockstep and "conformal" in parameters:  # this one counts wall time
            parameters["conformal"]["ros__parameters"]["input_timeout"] = 3600.0
        self._hertz = [
            parameters[n][n]["ros__parameters"]["update_frequency"]
            for n in ("local_costmap", "global_costmap")
        ]
        (file := folder / "parameters.yaml").write_text(yaml.safe_dump(parameters))
        for name in (
            "conformal",
            "conformal_filter_info_server",
            "controller_server",
            "planner_server",
        ):
            if name in parameters:
                stepped = None if name.endswith("info_server") else lockstep
                self.processes[name] = Process(name, file, stepped)
                self.callback(self.processes[name].close)
        self._controller, self._planner = (
            self.processes["controller_server"],
            self.processes["planner_server"],
        )
        self.link.show_map(nobody := doorways(1, 0)[0])
        for name in [name for name in self.processes if name != "conformal"]:
            for step in (Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE):
                future = self.link.request(
                    f"/{name}/change_state", ChangeState, transition=Transition(id=step)
                )
                self.link.wait(future.done, self._show_robot)
                if not future.result().success:
                    raise RuntimeError(f"{name} did not start; see its log in {folder}")
        self.tracking, ready = "conformal" in self.processes, time.monotonic() + 2  # for discovery

        def greet() -> None:
            self._show_robot()
            self.link.show_tracks(self.now, *nobody.people.at(0)[:2])
            time.sleep(TICK)

        self.link.wait(
            lambda: time.monotonic() > ready and (self.link.table or not self.tracking), greet
        )
        for _ in range(20):
            self.link.spin(0.02)
        self._controller.ask("step", self._hertz[0])
        self._planner.ask("step", self._hertz[1])

    def _show_robot(self) -> None:
        while self.real_time and (left := self.now + _TICK - time.time_ns()) > 0:
            self.link.spin(left / 1e9)
        self.now = time.time_ns() if self.real_time else self.now + _TICK
        self.link.show_robot(self.now, self.robot)

    def track(self, ids: Array, places: Array) -> None:
        """Publish the tracks, and wait for our node's answer."""
        before = self.link.table
        answers = "/conformal/regions", "/conformal/keepout"
        self.tell(lambda: self.link.show_tracks(self.now, ids, places), *answers)
        self.link.wait(lambda: self.link.table is not before or self.real_time)

    def tell(self, show: Callable[[], None], *topics: str) -> None:
        """Publish something, and wait until every process has handled these topics."""
        since = time.time_ns()
        show()
        for process in self.processes.values():
            process.ask("heard", since, *topics)

    def _sense(
        self, crossing: Crossing, tick: int, random: np.random.Generator, lidar: bool = True
    ) -> None:
        """One tick of everything but the controller."""
        before, (ids, places, _) = self.now, crossing.people.at(crossing.time + tick * TICK)
        self.tell(self._show_robot, "/clock", "/tf", "/odom")
        if self.tracking and tick % TRACKER == 0:
            seen = places + self.noise * random.normal(size=2 * len(ids)).view(complex)
            self.track(ids + self._ids, seen)
        loops = zip((self._controller, self._planner), self._hertz, strict=True)
        due = [(process, hertz) for process, hertz in loops if tick % round(1 / hertz / TICK) == 0]
        if lidar and due:  # a costmap takes a scan only once TF is a tick past its stamp
            places = crossing.people.at(crossing.time + (tick - 1) * TICK)[1]
            self.tell(
                lambda: self.link.show_scan(before, self._last.scan(places, crossing.walls)),
                "/scan",
            )
            for process, hertz in due:
                process.ask("step", hertz)
        self._last = copy.copy(self.robot)

    def _control(self, result: Any) -> None:
        """One cycle of the controller, which may end its goal."""
        ended = self._controller.ask("step", 1 / TICK) == 2
        self.link.wait(lambda: self.link.commands and (result.done() or not ended))

    def watch(self, crossing: Crossing, seconds: float, lidar: bool = False) -> None:
        """Stand at the start before a crossing, among people who are new to our node."""
        self.robot = Robot(crossing.start, cmath.phase(crossing.goal - crossing.start))
        self._ids, random = self._ids + 10**6, np.random.default_rng([crossing.seed, 0])
        for tick in range(-round(seconds / TICK), 0):
            self._sense(crossing, tick, random, lidar and tick >= -4)

    def cross(
        self,
        crossing: Crossing,
        each_tick: Callable[[float], None] = lambda _: None,
        patience: float = PATIENCE,
    ) -> Outcome:
        """Plan once a second and follow the last plan, again at once if the controller aborts."""
        link, random = self.link, np.random.default_rng([crossing.seed, 1])
        self._prepare(crossing, random)
        goal, robot, command = pose(crossing.goal, self.robot.yaw), self.robot, (0.0, 0.0)
        path = plan = result = None
        trajectory, aborts, clearance, arrived = [], [], np.inf, False
        for tick in range(round(patience / TICK)):
            each_tick(tick * TICK)
            self._sense(crossing, tick, random)
            _, places, ages = crossing.people.at(crossing.time + tick * TICK)
            clearance = abs(places[ages > KNOWN] - robot.place).min(initial=clearance)
            trajectory.append((robot.place.real, robot.place.imag, robot.yaw, robot.speed))
            if tick % REPLAN == 0:
                plan = link.send_goal("/compute_path_to_pose", ComputePathToPose, goal=goal)
                link.wait(plan.done if not self.real_time else lambda: True)
            if fresh := plan and plan.done() and plan.result().result.path.poses:
                path, plan = plan.result().result.path, None
            if path and (fresh or not result):
                since = time.time_ns()
                result = link.send_goal("/follow_path", FollowPath, path=path)
                self._controller.ask("heard", since, _GOALS)
            if result and not self.real_time:
                self._control(result)
            if link.commands:
                command = link.commands[-1].linear.x, link.commands[-1].angular.z
                link.commands.clear()
            if result and result.done():
                if arrived := result.result().status == GoalStatus.STATUS_SUCCEEDED:
                    break
                aborts.append(result.result().result.error_code)
                result = None
            robot.advance(*command)
        if result and not result.done():
            link.call("/follow_path/_action/cancel_goal", CancelGoal)
            self._controller.ask("step", 1 / TICK)
            link.wait(lambda: result.done() and link.commands)
        link.commands.clear()
        walls = distance_to_walls(np.array(trajectory)[:, :2] @ [1, 1j], crossing.walls).min()
        gap, seconds = float(clearance) - RADIUS - PERSON, round(len(trajectory) * TICK, 2)
        return Outcome(gap < 0, gap, float(walls) - RADIUS, arrived, seconds, aborts, trajectory)

    def _prepare(self, crossing: Crossing, random: np.random.Generator) -> None:
        """Leave nothing of the last crossing in the costmaps, and go to the start."""
        self.robot = self._last = Robot(crossing.start + 100)  # which empties the local costmap
        for tick in range(-1, 5 if self.real_time else 1):
            self._sense(crossing._replace(time=-1e6), tick, random)
        self.tell(lambda: self.link.show_map(crossing), "/map")
        self.link.call("/global_costmap/clear_entirely_global_costmap", ClearEntireCostmap)
        self.watch(crossing, LEAD_IN * TICK, lidar=True)
        self._controller.ask("seed", crossing.seed)
