"""What an input says of its backlog and publishers, over real DDS, and how long it waits."""

import time

import pytest
from rclpy.duration import Duration
from sensor_msgs.msg import PointCloud2

from conformal_ros import Settings
from conformal_ros.node.input_topic import DEPTH, InputTopic
from conformal_ros.node.inputs import Inputs
from conformal_ros.node.statuses import ERROR, OK, WARN
from conformal_ros.node.tf_listener import WaitClock
from support.wire import CLOUD


@pytest.mark.parametrize(
    ("burst", "age", "waited", "level", "words"),
    [
        (
            40,
            0.3,
            0.2,
            WARN,
            "overload: 72.5% of recent messages were dropped, and tables are 0.30",
        ),
        (40, 2.5, 2.4, ERROR, "tables are 2.50 s old"),
        (5, 2.5, 2.4, ERROR, "overload: 0.0%"),
        (DEPTH, 0.1, 0.0, OK, "receiving"),
        (DEPTH, 2.5, 0.0, WARN, "clock mismatch"),
        (DEPTH, 500, 0.5, WARN, "clock mismatch"),
        (1, -2.5, 0.0, WARN, "clock mismatch"),
    ],
)
def test_only_the_nodes_own_backlog_is_overload(rig, burst, age, waited, level, words):
    topic, answered = f"{rig.namespace}/in", []

    def answer(*message):
        if not answered:
            time.sleep(0.03)  # the first takes long, and the burst comes meanwhile
        answered.append(message)
        input_topic.note_used(0, age, waited)

    publisher, inputs = rig.peer.create_publisher(PointCloud2, topic, 100), Inputs(rig.peer, answer)
    settings = Settings(prediction_topics=[topic], prediction_types=[CLOUD])
    input_topic = InputTopic(rig.peer, topic, settings, inputs.receive, lambda *_: None)
    inputs.topics.append(input_topic)
    inputs.follow_graph()
    rig.wait(publisher.get_subscription_count, running=False)
    for _ in range(burst):
        publisher.publish(PointCloud2())
    assert publisher.wait_for_all_acked(Duration(seconds=30))
    rig.wait(lambda: len(answered) == min(burst, 1 + DEPTH), running=False)
    status = input_topic.status(0.5, 1)
    assert (status.level, words in status.message) == (level, True)
    assert input_topic.status(3, 1).message.startswith("silent")  # a pause, whatever came before


def test_a_second_publisher_of_predictions_is_named(rig):
    topic = f"{rig.namespace}/in"
    for _ in range(2):
        rig.peer.create_publisher(PointCloud2, topic, 1)
    input_topic = InputTopic(
        rig.peer, topic, Settings(prediction_topics=[topic]), lambda *_: None, lambda *_: None
    )
    rig.wait(lambda: rig.peer.count_publishers(topic) == 2, running=False)
    input_topic.follow_graph()
    status = input_topic.status(0, 1)
    assert (status.level, status.message[:12]) == (WARN, "2 publishers")


@pytest.mark.parametrize(
    ("readings", "waited"),
    [
        ([50, 50.1, 50.1, 50.3], 0.3),  # a tenth of real time
        ([50, 2], 48),  # a bag loops
        ([50] * 6, 2),  # paused, of which 3 s could have been the time between ticks
        ([0] * 6, 5),  # nobody publishes /clock
    ],
)
def test_a_wait_for_tf_runs_on_the_nodes_clock_and_always_ends(readings, waited):
    clock = WaitClock()
    times = [clock.seconds(round(1e9 * now), 100 + n) for n, now in enumerate(readings)]
    assert times[-1] - times[0] == pytest.approx(waited)
