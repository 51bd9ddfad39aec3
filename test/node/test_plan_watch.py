"""The plan check over DDS, as Autoware's diagnostic graph would see it."""

import time

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy
from std_msgs.msg import Float32
from visualization_msgs.msg import MarkerArray

from conformal_ros.node.statuses import ERROR, OK
from support import type_support, wire
from support.needs import ROOT
from support.plans import plan

TIMES = np.arange(7) * 0.5


def walker(now):
    """She reaches the x axis, at 4 m, in 2 s."""
    path = wire.path(4 - 2j + 1j * TIMES)
    shape = {"dimensions": {"x": 0.6, "y": 0.6}}
    return wire.objects(now, [wire.agent("Ann", 4 - 2j, [path], 1.0, np.pi / 2, 7, shape)])


def start(rig, **parameters):
    rig.start(
        "-r",
        "/clock:=clock",
        env=type_support.environment(),
        prediction_topics="objects",
        plan_topic="plan",
        **parameters,
    )
    return rig.publisher(wire.OBJECTS, "objects")


def test_a_plan_across_a_walkers_path_fails_and_the_status_clears_after_a_hold(rig, autoware):
    said = rig.listen(Float32, "conformal/contact_probability", raw=False)
    markers = rig.listen(MarkerArray, "conformal/contact_marker", raw=False)
    reports = rig.listen(DiagnosticArray, "/diagnostics", raw=False)
    objects = start(rig, input_timeout=60, plan_timeout=0, horizon=30)
    plans = rig.publisher(wire.PATH, "plan", "conformal/contact_marker")
    rig.status("plan check", ERROR, "no plan has arrived")
    rig.ask(objects, walker(now := time.time()))
    plans.publish(away := plan(wire.PATH, now, 300 + TIMES, TIMES))
    rig.status("plan check", OK)
    assert said[-1].data < 0.01
    markers.clear()

    plans.publish(plan(wire.PATH, now, 2 * TIMES, TIMES))
    values = rig.status("plan check", ERROR, "touches 'Ann'")
    assert (values["agent"], values["theta"], values["plans_judged"]) == ("Ann", "0", "0")
    rig.wait(lambda: markers and markers[-1].markers[0].points)
    outline, label = markers[-1].markers
    assert outline.pose.position.x == pytest.approx(2 * float(values["time_s"]), abs=0.01)
    assert label.text == f"{float(values['probability']):.1%}"
    rig.wait(lambda: said[-1].data == pytest.approx(float(values["probability"]), abs=1e-4))

    reports.clear()
    plans.publish(away)
    sent = time.monotonic()
    rig.status("plan check", OK)
    assert time.monotonic() - sent > 0.3
    (unit,) = yaml.safe_load((ROOT / "config/autoware_diagnostics.yaml").read_text())["units"]
    name = f"{rig.namespace[1:]}/{unit['node']}: {unit['name']}"
    assert sum(status.name == name for each in reports for status in each.status) >= 4


def test_a_latched_plan_is_checked_against_each_table_until_something_is_stale(rig, autoware):
    said = rig.listen(Float32, "conformal/contact_probability", raw=False)
    latched = {"durability": DurabilityPolicy.TRANSIENT_LOCAL}
    plans = rig.publisher(wire.PATH, "plan", wait=False, **latched)
    plans.publish(plan(wire.PATH, 100, 2 * TIMES, TIMES))
    objects = start(rig, use_sim_time=True, input_timeout=60, plan_timeout=3)
    rig.set_clock(100)
    rig.ask(objects, wire.objects(100, []))
    rig.status("plan check", OK)
    rig.ask(objects, walker(100.1))
    rig.status("plan check", ERROR, "touches 'Ann'")
    for now, text in (102.5, "objects are 2.4 s old"), (104, "the plan is 4.0 s old"):
        rig.set_clock(now)
        assert rig.status("plan check", ERROR, text)["probability"] == "1"
    rig.wait(lambda: said[-1].data == 1)


def test_silence_fails_while_simulated_time_stands_still(rig, autoware):
    objects = start(rig, use_sim_time=True, input_timeout=0.2)
    rig.set_clock(100)
    rig.publisher(wire.PATH, "plan").publish(plan(wire.PATH, 100, 2 * TIMES, TIMES))
    rig.ask(objects, wire.objects(100, []))
    rig.status("plan check", ERROR, "the inputs have stopped")


def test_a_plan_of_another_type_fails_and_names_those_that_are_read(rig):
    rig.start(prediction_topics="objects", plan_topic="plan")
    rig.publisher(wire.ODOMETRY, "plan", wait=False)
    rig.status("plan check", ERROR, "use one of autoware_planning_msgs")
