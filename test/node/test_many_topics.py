"""How many topics share the node, over real DDS."""

from rclpy.duration import Duration
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from conformal_ros import Settings
from conformal_ros.node.input_topic import InputTopic
from conformal_ros.node.inputs import Inputs
from support.wire import CLOUD


def served(rig, count, events):
    """Subscribed inputs, which put their number into `events` for each message."""
    topics = [
        InputTopic(
            rig.peer,
            f"{rig.namespace}/in{n}",
            CLOUD,
            Settings(),
            lambda *_, n=n: events.append(n),
            lambda *_: None,
        )
        for n in range(count)
    ]
    inputs = Inputs(rig.peer, topics, lambda: events.append("turn"))
    inputs.follow_graph()
    return inputs, topics


def test_a_backlog_is_answered_in_turns_with_the_other_topics_and_needs_no_further_message(rig):
    events = []
    served(rig, 3, events)
    publishers = [rig.peer.create_publisher(PointCloud2, f"in{n}", 10) for n in range(3)]
    rig.wait(lambda: all(p.get_subscription_count() for p in publishers), running=False)
    for publisher, count in zip(publishers, (4, 0, 2), strict=True):
        for _ in range(count):
            publisher.publish(PointCloud2())
        assert publisher.wait_for_all_acked(Duration(seconds=30))
    rig.wait(lambda: events.count(0) == 4, running=False)
    assert events == ["turn", 0, 2, "turn", 0, 2, "turn", 0, "turn", 0]


def test_of_many_topics_all_subscribe_at_once_and_follow_their_publishers_within_ten_ticks(rig):
    inputs, topics = served(rig, 157, [])
    assert all(topic.status(0, 1).values["reliable"] for topic in topics)
    qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
    for topic in topics:
        rig.peer.create_publisher(PointCloud2, topic.topic, qos)
    rig.wait(lambda: all(rig.peer.count_publishers(t.topic) for t in topics), running=False)
    for _ in range(10):
        inputs.follow_graph()
    assert {topic.status(0, 1).values["reliable"] for topic in topics} == {False}
