"""How many topics share the node, over real DDS."""

import time

from rclpy.duration import Duration
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from conformal_ros import Settings
from conformal_ros.node.input_topic import InputTopic
from conformal_ros.node.inputs import Inputs
from support.wire import CLOUD


def served(rig, count, events):
    """Subscribed inputs, which are slow to put their number into `events` for each message."""

    def answer(name, *_):
        time.sleep(0.03)
        events.append(names.index(name))

    names, inputs = [f"{rig.namespace}/in{n}" for n in range(count)], Inputs(rig.peer, answer)
    settings = Settings(prediction_topics=names, prediction_types=[CLOUD] * count)
    topics = [InputTopic(rig.peer, n, settings, inputs.receive, lambda *_: None) for n in names]
    inputs.topics.extend(topics)
    inputs.follow_graph()
    return inputs, topics


def test_a_backlog_is_answered_in_turns_with_the_other_topics_and_needs_no_further_message(rig):
    events = []
    served(rig, 3, events)
    publishers = [rig.peer.create_publisher(PointCloud2, f"in{n}", 10) for n in range(3)]
    rig.wait(lambda: all(p.get_subscription_count() for p in publishers), running=False)
    for publisher, count in zip(publishers, (4, 0, 3), strict=True):
        for _ in range(count):
            publisher.publish(PointCloud2())
        assert publisher.wait_for_all_acked(Duration(seconds=30))
    rig.wait(lambda: len(events) == 7, running=False)
    assert [sorted(events[n : n + 2]) for n in (0, 2, 4, 6)] == [[0, 2]] * 3 + [[0]]


def test_a_backlog_waits_for_that_of_tf_but_not_for_ever(rig):
    events, transforms = [], []
    inputs, _ = served(rig, 1, events)

    def endless_tf(_):
        inputs.note_tf()
        transforms.append(len(events))
        tf.publish(PointCloud2())

    rig.peer.create_subscription(PointCloud2, "tf", endless_tf, 10)
    tf, publisher = (rig.peer.create_publisher(PointCloud2, name, 10) for name in ("tf", "in0"))
    rig.wait(lambda: publisher.get_subscription_count() * tf.get_subscription_count(), 30, False)
    for each in (tf, tf, tf, publisher, publisher):
        each.publish(PointCloud2())
        assert each.wait_for_all_acked(Duration(seconds=30))
    rig.wait(lambda: len(events) == 2, 30, running=False)
    assert 90 < transforms.count(1) < 110


def test_of_many_topics_all_subscribe_at_once_and_follow_their_publishers_within_ten_ticks(rig):
    inputs, topics = served(rig, 113, [])
    assert all(topic.status(0, 1).values["reliable"] for topic in topics)
    qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
    for topic in topics:
        rig.peer.create_publisher(PointCloud2, topic.name, qos)
    rig.wait(lambda: all(rig.peer.count_publishers(t.name) for t in topics), running=False)
    for _ in range(10):
        inputs.follow_graph()
    assert {topic.status(0, 1).values["reliable"] for topic in topics} == {False}
