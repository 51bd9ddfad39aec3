import uuid

import numpy as np
import pytest

from conformal_ros import Settings
from conformal_ros.errors import InputError
from conformal_ros.offline.metrics.audit import Audit, Graded
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from conformal_ros.planning.books import GAIN
from support import wire
from support.plans import AUTOWARE, NAV2, TF, plan, transform
from support.streams import GRID, PLAIN, crowd, straight

TIMES = np.arange(9) * 0.5
LINE = 2 * TIMES  # along x at 2 m/s


class Scene:
    def __init__(self, type_name=wire.PATH, topics=("/a",), **settings):
        fixed = {"horizon": 3, "scale": "lead", "plan_topic": "/plan"}
        self.pipeline = Pipeline(Settings(prediction_topics=topics, **fixed | settings))
        self.pipeline.set_type("/plan", type_name, known_definitions)
        self.pipeline.set_type("/tf", TF, known_definitions)
        self.type, self.plans = type_name, self.pipeline.plan_check

    def see(self, time, agents=None, topic="/a"):
        """Walkers by name: a place and a velocity."""
        places, velocities = np.array([*(agents or {}).values()], complex).reshape(-1, 2).T
        return self.pipeline.receive(
            topic, straight(time, list(agents or ()), places, velocities, 7)
        )

    def locate(self, *pose, **child):
        self.pipeline.receive("/tf", transform(*pose, **child))

    def send(self, *content, **more):
        return self.pipeline.receive("/plan", plan(self.type, *content, **more)).check


def places(check):
    return check.poses[:, 0] + 1j * check.poses[:, 1]


@pytest.mark.parametrize("type_name", [wire.PATH, NAV2])
def test_a_timed_plan_is_followed_from_the_present_to_where_the_regions_reach(type_name):
    scene = Scene(type_name)
    scene.see(100)
    check = scene.send(100.2, LINE[:5], TIMES[:5])
    assert check.leads == pytest.approx(np.arange(29) / 10)
    assert places(check) == pytest.approx(np.minimum(2 * check.leads, 4))
    again = scene.see(100.5).check
    assert places(again) == pytest.approx(np.minimum(0.6 + 2 * again.leads, 4))


@pytest.mark.parametrize("package", ["autoware_", "autoware_auto_"])
@pytest.mark.parametrize("gear", [1, -1])
def test_autowares_speeds_are_driven_from_the_ego_to_the_stop(package, gear):
    body = {"robot_length": 4, "robot_width": 2, "robot_offset": 1.4}
    scene = Scene(AUTOWARE.replace("autoware_", package), **body)
    scene.see(100)
    scene.locate(100, 0.2 + 0.5j * gear, np.pi / 2)
    way = np.arange(-5, 20)  # braking at 2 m/s², to stand at 5 m
    speeds = np.sqrt(4 * (5 - way).clip(min=0))
    check = scene.send(100, 1j * gear * way, speeds=gear * speeds, yaws=np.pi / 2)
    left = (4.5**0.5 - check.leads).clip(min=0)
    assert places(check) == pytest.approx(1j * (gear * (5 - left**2) + 1.4), abs=1e-5)


@pytest.mark.parametrize("times", [0, 1e-6 * np.arange(9), TIMES - 99])
def test_a_path_without_times_is_driven_at_the_robots_speed_or_refused(times):
    scene, unset = Scene(robot_speed=1.5), Scene()
    for each in (scene, unset):
        each.see(100)
        each.locate(100, 2.5j, 1.5)
    check = scene.send(100, 1j * LINE, times)
    assert places(check) == pytest.approx(1j * (2.5 + 1.5 * check.leads))
    assert check.poses[:, 2] == pytest.approx(np.pi / 2)  # its poses have no heading
    assert not unset.send(100, 1j * LINE, times)
    assert "set 'robot_speed'" in unset.plans.objection


@pytest.mark.parametrize(("yaw", "way"), [(0, 1), (np.pi, -1)])
def test_on_a_path_that_comes_back_the_egos_heading_says_which_leg_it_is_on(yaw, way):
    scene = Scene(robot_speed=1)
    scene.see(100)
    scene.locate(100, 4, yaw)
    check = scene.send(100, [*LINE, *LINE[::-1]])
    assert places(check) == pytest.approx(4 + way * check.leads)


@pytest.mark.parametrize(("frame_id", "origin"), [("odom", 12), ("base_link", 10)])
def test_tf_moves_a_plan_and_a_moving_frame_is_taken_at_the_plans_stamp(frame_id, origin):
    scene = Scene()
    scene.see(100)
    assert not scene.send(100, LINE, TIMES, frame_id=frame_id)
    assert "TF has no link" in scene.plans.objection
    scene.locate(100, 10, np.pi / 2, child=frame_id)
    scene.locate(100.1, 12, np.pi / 2, child=frame_id)
    check = scene.see(100.1).check
    assert places(check) == pytest.approx(origin + 2j * (0.1 + check.leads))
    assert check.poses[:, 2] == pytest.approx(np.pi / 2)


def test_a_plan_that_cannot_be_read_ends_the_one_before():
    scene, good = Scene(), plan(wire.PATH, 100, LINE, TIMES)
    scene.see(100)
    for bad in good[:50], plan(wire.PATH, 100, []), plan(wire.PATH, 100, LINE * np.nan, TIMES):
        assert scene.pipeline.receive("/plan", good).check
        assert not scene.pipeline.receive("/plan", bad).check
        assert "cannot be read" in scene.plans.objection
    with pytest.raises(InputError, match="'plan_topic' is a nav_msgs/msg/Odometry"):
        Scene(wire.ODOMETRY)


def test_nothing_is_said_while_the_plan_the_pose_or_a_source_is_stale():
    scene = Scene(topics=["/a", "/b"], robot_speed=1)
    scene.locate(100, 0)
    scene.see(100)
    assert not scene.send(100, LINE)
    assert scene.plans.objection == "no regions have come from /b"
    assert scene.see(100, topic="/b").check
    for time, topic, objection in [
        (100.9, "/a", ""),
        (101.2, "/a", "the regions of /b are 1.2 s old"),
        (100.9, "/b", "the pose of 'base_link' in TF is 1.2 s old"),
        (102.1, "/a", "the plan is 2.1 s old, past 'plan_timeout'"),
    ]:
        assert bool(scene.see(time, topic=topic).check) != bool(objection)
        assert scene.plans.objection == objection


def judged_after(scene, agents, topic="/a"):
    """One plan along LINE among walkers who keep their velocity. Returns its check, once judged."""
    judged = []
    for n in range(40):
        now = {name: (place + n / 10 * speed, speed) for name, (place, speed) in agents.items()}
        for each in scene.pipeline.topics:
            judged += scene.see(
                100 + n / 10, now if each == topic else {"far": (99 + n, 10)}, each
            ).judged
        if not n:
            check = scene.send(100, LINE, TIMES)
    assert sum(each is check for each in judged) == 1
    assert scene.plans.books.plans == len(judged)
    return check


@pytest.mark.parametrize("topic", ["/a", "/b"])
def test_a_walker_of_any_source_is_named_and_then_found_to_have_been_touched(topic):
    check = judged_after(Scene(topics=["/a", "/b"]), {"Ann": (4 - 2j, 1j), "Bo": (30j, 1)}, topic)
    assert (check.agent, check.touched) == ("Ann", True)
    assert check.said > 0.5
    assert check.leads[check.worst] == pytest.approx(2, abs=0.4)


def test_a_fast_agent_does_not_pass_between_two_checked_poses():
    check = judged_after(Scene(robot_radius=0.2), {"Ann": (2.1 - 21j, 20j)})
    assert check.touched


def test_nothing_is_said_while_an_agent_has_no_position():
    scene = Scene()
    scene.see(100, {"Ann": (np.nan, 1), "Bo": (90, 1)})
    assert not scene.send(100, LINE, TIMES)
    assert scene.plans.objection == "an agent on /a has no position"
    assert scene.see(100.1, {"Bo": (90.1, 1)}).check


NAME = uuid.UUID(int=2**127 + 5)


@pytest.mark.parametrize(
    ("agent", "settings", "counts"),
    [
        ({"me": (0, 2)}, {}, True),
        ({"me": (0, 2)}, {"ignore_ids": ["me"]}, False),
        ({NAME: (0, 2)}, {"ignore_ids": [NAME.hex]}, False),
        ({NAME: (0, 2)}, {"ignore_ids": [str(NAME)]}, False),
        ({"runner": (-3, 4)}, {}, False),
        ({"runner": (-3, 4)}, {"count_followers": True}, True),
    ],
)
def test_the_books_leave_out_the_agents_that_the_check_left_out(agent, settings, counts):
    check = judged_after(Scene(**settings), agent | {"far": (50j, 1)})
    assert (check.said > 0.3, check.touched) == (counts, counts)


@pytest.mark.parametrize("restart", [False, True])
def test_checks_whose_outcomes_were_cut_short_stay_out_of_the_books(restart):
    scene, judged = Scene(plan_timeout=0), []
    for start, frames in (100, 20), (50, 40):
        for n in range(frames):
            judged += scene.see(start + n / 10, {"Ann": (9j + n / 10, 1)}).judged
            if n == 2:
                assert not scene.plans.latest
                assert scene.send(start + 0.2, LINE, TIMES)
        if restart:
            scene.pipeline.restart()
    assert [check.stamp for check in judged] == [(502 + n) * 10**8 for n in range(8)]


def test_the_books_catch_up_with_a_planner_that_knows_where_the_regions_are_wrong():
    """Now and then a walker swerves, and the plan waits where that would take it."""
    scene, judged = Scene(horizon=1, robot_radius=0.2, plan_timeout=0.25, alpha=0.5), []
    for n in range(900):
        age, now = n % 3, 100 + n / 2  # each walker lives for three messages
        agents = {f"{n // 3} {k}": (age / 2 + 20j * k, 1) for k in range(5)}
        swerves = n // 3 % 2
        agents[f"{n // 3} 0"] = (age / 2 + 3j * (age == 2) * swerves, 1)
        judged += scene.see(now, agents).judged
        if age == 0:
            scene.send(now, [1 + 3j])
    touched, said, formula = np.array([(c.touched, c.said, c.formula) for c in judged]).T
    books = scene.plans.books
    assert (books.touched, books.said) == (touched.sum(), pytest.approx(said.sum()))
    assert touched.sum() <= said.sum() + books.theta / GAIN + 1e-6
    assert touched[-100:].mean() == 0.5
    assert formula[-100:].mean() < 0.1
    assert said[-100:].mean() > 0.4


def test_the_audit_gets_the_same_outcomes_with_a_plan_check_as_without():
    def sums(plan_topic):
        settings = Settings(**GRID | PLAIN, prediction_topics=["/a"], plan_topic=plan_topic)
        pipeline, traffic = Pipeline(settings, keep_outcomes=True), crowd(6, 3)
        audit = Audit("", pipeline.engine, Graded(60, 0, 0, None), None)
        for n in range(60):
            audit.record(0, pipeline.receive("/a", traffic.frame(n)))
        return audit.finish().messages

    assert sums("/plan").equals(sums(""))
