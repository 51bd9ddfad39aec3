"""Trackers as they really publish: own frames and stamps, false positions and ids, odd layouts."""

import functools

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from conformal_ros import InputError, Settings, agent_name, frame_from_arrays
from conformal_ros.config.settings import CLASSES
from conformal_ros.messages.geometry import in_own_frame
from conformal_ros.messages.plausibility import Plausibility
from conformal_ros.messages.readers import likeliest_topics, reader_for
from conformal_ros.messages.track_formats import ODOMETRY
from conformal_ros.offline.recordings.definitions import definitions_in, known_definitions
from conformal_ros.pipeline import Pipeline
from support import wire
from support.streams import total
from support.trackers import DERIVED, MARKERS, PEOPLE, TF, ZED, Track, named, tf, tracks

THINGS = "my_msgs/msg/Things"
DEFINITION = f"\n{'=' * 80}\nMSG: my_msgs/".join(
    [
        "std_msgs/Header header\nThing[] things",
        "Thing\nint32 id\nBox box\nResult[] results\ngeometry_msgs/Polygon polygon\n"
        "geometry_msgs/Point32[2] ends\nfloat32 yaw\nfloat64 radius",
        "Box\ngeometry_msgs/Point center\nstring frame_id",
        "Result\nstring name\nfloat64 score\ngeometry_msgs/PointStamped at",
    ]
)


@functools.cache
def custom(type_name, definition):
    """A store that writes the type, and its definitions as a bag gives them."""
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(definition, type_name))
    return store, definitions_in("/a", type_name, definition)


def things(*elements, frame_id="odom"):
    content = {"header": wire.header(2, frame_id), "things": list(elements)}
    return wire.serialise(THINGS, content, custom(THINGS, DEFINITION)[0])


def robot(time):
    """It stands at (10, 0), and turns a quarter of a circle each second."""
    yaw = time * np.pi / 2
    return tf(time, ("odom", "base", (10, 0, 0, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2))))


def listening(type_name, topic="/a", **fields):
    definitions = known_definitions
    if type_name == THINGS:
        definitions, fields = custom(THINGS, DEFINITION)[1], {"list": "things", "id": "id"} | fields
    pipeline = Pipeline(Settings(prediction_topics=[topic], track_fields=fields, scale="learned"))
    pipeline.set_type(topic, type_name, definitions)
    if topic != "/tf":
        pipeline.set_type("/tf", TF, known_definitions)
        for time in (1, 2, 3):
            pipeline.receive("/tf", robot(time))
    return pipeline


def places(pipeline, raw, topic="/a"):
    agents = pipeline.receive(topic, raw).frame.agents
    return pytest.approx(agents["x"] + 1j * agents["y"], abs=1e-6)


def test_a_box_is_placed_by_its_own_frame_unless_that_is_blank_or_turned_off():
    boxes = [{"center": named((1, 0)), "frame_id": frame} for frame in ("base", "", "/odom")]
    raw = things(*({"id": n, "box": box} for n, box in enumerate(boxes)))
    assert places(listening(THINGS, position="box.center"), raw) == [9, 1, 1]
    assert places(listening(THINGS, position="box.center", frame="none"), raw) == [1, 1, 1]


def marker(number, time, frame_id="base"):
    return {"header": wire.header(time, frame_id), "id": number, "type": 1, "pose": wire.pose(2)}


def test_markers_are_placed_at_their_own_stamps_and_in_their_own_frames():
    markers = [marker(1, 1), marker(2, 2), marker(3, 1.5, "odom"), marker(4, 0)]
    raw = wire.serialise(MARKERS, {"markers": markers})
    assert places(listening(MARKERS), raw) == [10 + 2j, 8, 2, 8]


def test_a_marker_older_than_tf_is_counted_and_does_not_cost_the_others():
    pipeline = listening(MARKERS)
    raw = wire.serialise(MARKERS, {"markers": [marker(1, 0.5), marker(2, 2)]})
    assert places(pipeline, raw) == [8]
    assert "an agent is left out" in pipeline.problems.latest["missed detection"]


def test_an_older_agent_is_moved_on_at_its_reported_velocity():
    older = {"header": wire.header(1.5, ""), "pose": wire.pose(1j), "twist": {"linear": {"x": 4}}}
    raw = wire.serialise(DERIVED, {"header": wire.header(2, "odom"), "objects": [older]})
    assert places(listening(DERIVED), raw) == [2 + 1j]


def test_a_position_in_a_list_is_that_of_the_best_entry_in_its_own_frame():
    first = {"name": "bus", "score": 0.1, "at": {"point": named((5, 5))}}
    at = {"header": wire.header(1, "base"), "point": named((1, 0))}
    raw = things({"results": [first, {"name": "car", "score": 0.9, "at": at}]})
    fields = {"position": "results.at.point", "class": "results.name"}
    assert places(listening(THINGS, **fields), raw) == [5 + 5j]
    assert places(listening(THINGS, class_score="results.score", **fields), raw) == [10 + 1j]
    pipeline = listening(THINGS, **fields)
    pipeline.receive("/a", things({"results": []}))
    assert "no finite position" in pipeline.problems.latest["position"]


def test_each_agent_gets_the_best_of_its_own_list_however_long_the_others_are():
    def results(*scores):
        return [{"score": s, "at": {"point": named((s, 1))}} for s in scores]

    lists = results(2), results(3, 9, 4), results(-5, -1)
    raw = things(*({"id": n, "results": theirs} for n, theirs in enumerate(lists)))
    pipeline = listening(THINGS, position="results.at.point", class_score="results.score")
    assert places(pipeline, raw) == [2 + 1j, 9 + 1j, -1 + 1j]


def test_one_huge_list_among_many_agents_is_refused_before_it_fills_the_memory():
    pipeline, huge = listening(THINGS, position="polygon.points"), {"points": [{}] * 4200}
    assert not pipeline.receive("/a", things({"polygon": huge}, *[{}] * 999)).frame
    assert "longest list; the limit is 4194304" in pipeline.problems.latest["too large"]


_SLANTED = [(3 + 4j) + corner * np.exp(0.5j) for corner in (2 + 1j, -2 + 1j, -2 - 1j, 2 - 1j)]


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({"position": "polygon.points", "orientation": "yaw"}, (4, 2)),
        ({"position": "polygon.points"}, (20**0.5, 20**0.5)),
        ({"position": "polygon.points", "orientation": "yaw", "radius": "radius"}, (4.8, 2.8)),
        ({"position": "ends", "orientation": "yaw"}, (4, 2)),
        ({"position": "box.center", "radius": "radius"}, (0.8, 0.8)),
        ({"position": "box.center", "size": "radius", "orientation": "yaw"}, (0.8, 0.8)),
    ],
)
def test_a_polygon_or_a_radius_gives_a_body_that_holds_it(fields, size):
    points = [named((p.real, p.imag)) for p in _SLANTED]
    shapes = {"polygon": {"points": points + points[:1]}, "ends": points[::2], "radius": 0.4}
    raw = things(shapes | {"box": {"center": named((3, 4))}, "yaw": 0.5})
    (agent,) = listening(THINGS, **fields).receive("/a", raw).frame.agents
    assert agent[["x", "y", "length", "width"]].tolist() == pytest.approx((3, 4, *size), abs=1e-5)


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({"position": "results"}, "'results' must be two or three numbers, or a list of points"),
        ({"position": "box.center", "radius": "box"}, "single number; set 'track_fields.radius'"),
        ({"position": "box.center", "stamp": "yaw"}, "Time; set 'track_fields.stamp'"),
        ({"position": "box.center", "id_prefix": "a"}, "leave 'track_fields.id_prefix' out"),
    ],
)
def test_a_mapping_that_cannot_work_says_what_to_do(fields, remedy):
    with pytest.raises(InputError, match=remedy):
        listening(THINGS, **fields)


def test_tf_as_an_input_must_say_which_frames_are_agents():
    with pytest.raises(InputError, match=r"set 'track_fields\.id_prefix'"):
        listening(TF, "/tf", default_class="pedestrian")


@pytest.mark.parametrize("copies", [1, 2])  # the node hears /tf as an input, and as TF
def test_people_broadcast_one_by_one_are_answered_together_and_the_robot_is_not_one(copies):
    pipeline, answers = listening(TF, "/tf", id_prefix="body_"), []
    for n, names in enumerate(["ab", "ab", "ab", "abc", "abc", "ac", "ac"]):
        time = 2 + n / 10
        people = [tf(time, ("base", f"body_{c}", (1 + n, ord(c), 0, 0, 0, 0, 1))) for c in names]
        for raw in [*people, robot(time)]:  # the robot's own transform comes late
            answers += [pipeline.receive("/tf", raw) for _ in range(copies)]
            answers += map(pipeline.learn, pipeline.waited(0))
    frames = [answer.frame for answer in answers if answer.regions]
    rounds = ["".join(agent_name(key)[-1] for key in frame.agents["id"]) for frame in frames]
    assert rounds == ["a", "ab", "ab", "ab", "abc", "ac", "ac"]  # a newcomer joins the next round
    expected = 10 + (7 + 1j * ord("a")) * np.exp(2.6j * np.pi / 2)
    assert frames[-1].agents[0][["x", "y"]].tolist() == pytest.approx(
        (expected.real, expected.imag)
    )
    assert not pipeline.problems.counts


@pytest.mark.parametrize(
    ("frame_id", "start", "missed"), [("base", 0.1, 2), ("odom", 5, 2), ("odom", 0.1, 0)]
)
def test_zeros_are_a_missed_detection_unless_the_agent_walked_there(frame_id, start, missed):
    pipeline = listening(PEOPLE)
    for n, x in enumerate([start + 0.2, start + 0.1, start, 0, 0]):
        people = [Track(1, (x, 0, 0)), Track(2, (9, n / 10, 0))]
        answer = pipeline.receive("/a", tracks(PEOPLE, 2 + n / 10, people, frame_id))
    assert pipeline.problems.counts["missed detection"] == missed
    assert len(answer.frame.agents) == (1 if missed else 2)
    assert {*map(agent_name, answer.regions.rows["id"])} == {"1", "2"}


@pytest.mark.parametrize("frame_id", ["odom", "base"])
def test_odometry_that_is_reset_to_zero_is_still_an_agent(frame_id):
    pipeline = listening(ODOMETRY)
    for n, x in enumerate([9, 0, 0]):
        content = {"header": wire.header(2 + n / 10, frame_id), "pose": {"pose": wire.pose(x)}}
        assert len(pipeline.receive("/a", wire.serialise(ODOMETRY, content)).frame.agents) == 1


def test_a_marker_at_the_origin_of_a_moving_frame_is_real_unless_that_is_a_sensors():
    pipeline = listening(MARKERS)
    for time, x, expected in (1, 0, [10]), (2, 1, [9]), (3, 0, []):
        assert places(pipeline, tracks(MARKERS, time, [Track(1, (x, 0, 0))], "base")) == expected


def zed(time, **fields):
    cyclist = {"label": "Vehicle", "label_id": 1, "position": [time, 1, 0], "tracking_state": 1}
    other = cyclist | {"label_id": 2, "position": [9, time, 0]}
    return wire.serialise(ZED, {"header": wire.header(time), "objects": [cyclist | fields, other]})


@pytest.mark.parametrize(
    ("sublabel", "name"), [("Bicycle", "bicycle"), ("Boat", "car"), ("", "car")]
)
def test_a_known_sublabel_comes_before_the_label(sublabel, name):
    assert CLASSES[wire.frame_of(zed(1, sublabel=sublabel), ZED).agents["label"][0]] == name


@pytest.mark.parametrize("fields", [{"tracking_state": 0}, {"tracking_state": 2}])
def test_what_is_not_tracked_gets_regions_but_is_not_truth(fields):
    weights = []
    for theirs in ({}, fields):
        pipeline = listening(ZED)
        for time in np.arange(1, 7, 0.5):
            answer = pipeline.receive("/a", zed(time, **theirs))
        assert len(np.unique(answer.regions.rows["id"], axis=0)) == 2
        weights.append(total(pipeline.engine, "weight"))
    assert weights[0] == 2 * weights[1] > 0


def test_elements_with_no_id_among_tracks_are_left_out_and_counted():
    pipeline, wall = listening(THINGS, position="box.center"), {"id": -1}
    assert places(pipeline, things(wall, {"id": 4, "box": {"center": named((1, 2))}})) == [1 + 2j]
    assert "id is empty or -1" in pipeline.problems.latest["missed detection"]
    assert places(pipeline, things(wall)) == []


def forked(type_name):
    return type_name.replace(type_name.partition("/")[0], "our_msgs")


@pytest.mark.parametrize(
    ("type_name", "raw"),
    [
        (ZED, zed(1)),
        (PEOPLE, tracks(PEOPLE, 1, [Track(1, (1, 1, 0))])),
        (wire.OBJECTS, wire.objects(1, [wire.agent(1, 1 + 1j, [wire.path([1 + 1j, 2])])])),
    ],
    ids=["zed", "people", "autoware"],
)
def test_a_known_layout_is_found_and_read_under_any_package_name(type_name, raw):
    def definitions(name):
        return known_definitions(type_name if name == forked(type_name) else name)

    frame = reader_for(definitions, forked(type_name), "/a", Settings())(raw, in_own_frame)
    assert frame.agents.tobytes() == wire.frame_of(raw, type_name).agents.tobytes()
    assert likeliest_topics({"/a": forked(type_name), "/tf": TF}, Settings()) == (["/a"], True)


def test_predicted_objects_of_another_layout_are_not_read_as_autowares():
    def definitions(name):
        return known_definitions(wire.TRACKED if name.startswith("our_") else name)

    with pytest.raises(InputError, match="map its fields with 'track_fields'"):
        reader_for(definitions, forked(wire.OBJECTS), "/a", Settings())


def complaints(scene, messages=100):
    """`scene` gives the ids and the places of each message, at 10 Hz."""
    checks = Plausibility(Settings())
    for n in range(messages):
        ids, where = scene(n)
        checks.check(frame_from_arrays(1 + n / 10, ids, np.c_[where.real, where.imag]))
    return set(checks.complaints)


@pytest.mark.parametrize("speed", [1, 20])  # at 20 m/s, each is soon where its leader was
@pytest.mark.parametrize("ids", ["kept", "index", "shuffled"])
def test_ids_that_are_places_in_a_list_are_named(ids, speed):
    def scene(n):
        agents = n // 20 + np.arange(8)  # every 2 s, the first leaves and another comes
        names = {"kept": agents, "index": range(8)}.get(ids)
        order = np.random.default_rng(n).permutation(8)
        return order if names is None else names, speed * n / 10 + 8 * agents + 0j

    assert ("id jumps" in complaints(scene)) == (ids != "kept")


@pytest.mark.parametrize(
    ("agents", "every", "named"), [(2, 2, True), (1, 2, True), (3, 10, True), (1, 10, False)]
)
def test_a_second_publisher_of_empty_messages_is_named(agents, every, named):
    def scene(n):
        here = np.arange(agents if n % every else 0)
        return here, n / 10 + 3j * here

    assert complaints(scene) == ({"empty messages"} if named else set())
