"""Every tracker's format, and the mapping of others."""

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from conformal_ros import Engine, InputError, Settings, agent_ids, agent_name, frame_from_arrays
from conformal_ros.config.settings import CLASSES
from conformal_ros.messages.geometry import Placement, in_own_frame
from conformal_ros.messages.readers import likeliest_topics, reader_for
from conformal_ros.offline.recordings.definitions import definitions_in, known_definitions
from support import trackers, wire
from support.trackers import DERIVED, DETECTIONS, MARKERS, OBSTACLES, PEOPLE, ZED, Track, tracks

CAR = Track(7, (1, 2, 0), (3, 0, 0), size=(4, 2, 1.5), car=True)
ORIENTED = (wire.TRACKED, DETECTIONS, DERIVED, MARKERS)


@pytest.mark.parametrize("type_name", trackers.TYPES)
def test_each_format_gives_the_fields_that_it_has(type_name):
    frame = wire.frame_of(tracks(type_name, 12.5, [CAR, Track(8, (5, 6, 0))]), type_name)
    car, person = frame.agents
    assert (frame.stamp, frame.frame_id, frame.tracks_only) == (12_500_000_000, "map", True)
    assert [(agent_name(a["id"]), a["x"], a["y"]) for a in frame.agents] == [
        ("7", 1, 2),
        ("8", 5, 6),
    ]
    classes = {OBSTACLES: ("unknown",) * 2, PEOPLE: ("pedestrian",) * 2}
    found = CLASSES[car["label"]], CLASSES[person["label"]]
    assert found == classes.get(type_name, ("car", "pedestrian"))
    assert np.isnan(car["vx"]) if type_name in (DETECTIONS, MARKERS) else car["vx"] == 3
    assert car["yaw"] == 0 if type_name in ORIENTED else np.isnan(car["yaw"])
    if type_name != PEOPLE:  # a body with no heading may face any way
        side = np.hypot(4, 2) if type_name == OBSTACLES else 4
        assert (car["length"], car["width"]) == ((4, 2) if type_name in ORIENTED else (side, side))


@pytest.mark.parametrize("type_name", trackers.TYPES)
def test_a_message_with_no_tracks_has_no_agents(type_name):
    assert len(wire.frame_of(tracks(type_name, 1, []), type_name).agents) == 0


@pytest.mark.parametrize("type_name", [wire.TRACKED, DERIVED])
@pytest.mark.parametrize("seed", range(5))
def test_a_track_is_placed_as_scipy_places_it(type_name, seed):
    random, sensor = np.random.default_rng(seed), Rotation.random(random_state=seed)
    origin, place, yaw = random.normal(0, 9, 3), random.normal(0, 9, 3), random.uniform(-3, 3)
    body, own_velocity = Rotation.from_euler("z", yaw), np.array([3, 0.5, 0])
    velocity = body.apply(own_velocity)
    reported = own_velocity if type_name == wire.TRACKED else sensor.inv().apply(velocity)
    seen = sensor.inv().apply(place - origin), reported, (sensor.inv() * body).as_quat()
    raw = tracks(type_name, 1, [Track(1, *seen, CAR.size)], "camera")
    placement = Placement(1, "map", np.append(origin, sensor.as_quat()))
    reader = reader_for(known_definitions, type_name, "/a", Settings())
    (agent,) = reader(raw, lambda *_: placement).agents
    found = agent[["x", "y", "vx", "vy", "yaw", "length", "width"]].tolist()
    assert found == pytest.approx([*place[:2], *velocity[:2], yaw, 4, 2], abs=1e-4)


def test_a_box_that_is_aligned_with_an_optical_frame_does_not_take_its_height_for_its_width():
    optical = Placement(1, "map", np.array([0, 0, 1, -0.5, 0.5, -0.5, 0.5]))
    raw = tracks(DETECTIONS, 1, [Track(1, (0, 0, 5), size=(0.6, 1.8, 0.4))], "camera")
    reader = reader_for(known_definitions, DETECTIONS, "/a", Settings())
    (agent,) = reader(raw, lambda *_: optical).agents
    assert agent[["x", "y", "length", "width"]].tolist() == pytest.approx([5, 0, 0.6, 0.6])


def test_labels_and_deletions_among_markers_are_not_agents():
    body = {"header": wire.header(1), "type": 3, "pose": wire.pose(2 + 3j)}
    markers = [{"action": 3}, body | {"id": 1}, body | {"id": 1, "ns": "names", "type": 9}]
    frame = wire.frame_of(wire.serialise(MARKERS, {"markers": markers}), MARKERS)
    assert [(agent_name(a["id"]), a["x"]) for a in frame.agents] == [("1", 2)]


def test_markers_of_one_number_in_two_namespaces_are_two_agents():
    raw = tracks(MARKERS, 1, [Track(1, (0, 0, 0)), Track(1, (9, 0, 0), car=True)])
    assert [*map(agent_name, wire.frame_of(raw, MARKERS).agents["id"])] == ["1", "car/1"]


def test_users_add_names_for_classes():
    raw = tracks(ZED, 1, [CAR])
    frame = wire.frame_of(raw, ZED, **{"class_names": {"truck": ["VEHICLE"]}})
    assert CLASSES[frame.agents["label"][0]] == "truck"


@pytest.mark.parametrize(
    ("type_name", "raw"),
    [
        ("geometry_msgs/msg/PoseArray", b""),
        ("autoware_perception_msgs/msg/DetectedObjects", b""),
        (DETECTIONS, tracks(DETECTIONS, 1, [Track("", (0, 0, 0))])),
        (ZED, tracks(ZED, 1, [Track(-1, (0, 0, 0))])),
    ],
)
def test_detections_with_no_ids_are_refused_with_that_reason(type_name, raw):
    with pytest.raises(InputError, match=r"no ids|ids are all"):
        wire.frame_of(raw, type_name)


CUSTOM = "my_msgs/msg/Things"
DEFINITION = f"""std_msgs/Header header
Thing[] things
{"=" * 80}
MSG: my_msgs/Thing
int64 number
string[] notes
float32[2] place
float32 heading
geometry_msgs/Vector3 speed
int64 kind
"""
FIELDS = {"list": "things", "id": "number", "position": "place", "orientation": "heading"}
FIELDS |= {"velocity": "speed", "velocity_frame": "body", "class": "kind"}


def custom_frame(**fields):
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(DEFINITION, CUSTOM))
    speed = wire.build("geometry_msgs/msg/Vector3", {"x": 2.0})
    thing = store.types["my_msgs/msg/Thing"](
        2**60 + 1, ["a", "bc"], np.array([1, 2], "f4"), np.pi / 2, speed, -3
    )
    message = store.types[CUSTOM](wire.build("std_msgs/msg/Header", wire.header(1)), [thing])
    settings = Settings(track_fields=FIELDS | fields, class_names={"bicycle": ["-3"]})
    reader = reader_for(definitions_in("/a", CUSTOM, DEFINITION), CUSTOM, "/a", settings)
    return reader(bytes(store.serialize_cdr(message, CUSTOM)), in_own_frame)


def test_any_type_is_read_by_its_mapping():
    (agent,) = custom_frame().agents
    assert agent["id"].tobytes() == agent_ids([2**60 + 1]).tobytes()
    found = agent[["x", "y", "yaw", "vx", "vy"]].tolist()
    assert found == pytest.approx([1, 2, np.pi / 2, 0, 2], abs=1e-4)
    assert CLASSES[agent["label"]] == "bicycle"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"position": "pose"},
            "no field 'pose'.*it has number, notes, place, heading, speed, kind",
        ),
        ({"list": "objects"}, "no field 'objects'.*it has header, things.*track_fields.list"),
        ({"list": "header"}, "'header' must be a list of messages.*track_fields.list"),
        ({"id": ""}, "has no ids"),
        ({"id": "speed"}, "'speed' must be text, a number or a UUID; set 'track_fields.id'"),
        ({"position": "heading"}, "'heading' must be two or three numbers.*track_fields.position"),
        ({"position": "notes"}, "'notes' must be two or three numbers"),
        ({"position": "heading, place"}, "'heading, place' must be two or three numbers"),
        ({"outline": "speed"}, "'speed' must be a list of points.*track_fields.outline"),
        ({"orientation": ""}, "body's frame needs 'track_fields.orientation'"),
        ({"type": "my_msgs/Thingz"}, "'track_fields.type' is my_msgs/Thingz"),
        ({"orientation": "speed"}, "must be a quaternion or a yaw"),
    ],
)
def test_a_wrong_mapping_is_refused_with_its_cause(fields, message):
    with pytest.raises(InputError, match=message):
        custom_frame(**fields)


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ({"/a": DETECTIONS, "/m": MARKERS, "/odom": wire.ODOMETRY}, (["/a"], True)),
        ({"/a": wire.TRACKED, "/b": wire.OBJECTS}, (["/b"], True)),
        ({"/a": PEOPLE, "/b": ZED}, (["/a", "/b"], True)),
        ({"/m": MARKERS, "/conformal/markers": MARKERS, "/scan": wire.CLOUD}, (["/m"], False)),
    ],
)
def test_predictions_are_likelier_than_tracks_and_tracks_than_markers(types, expected):
    assert likeliest_topics(types, Settings()) == expected


@pytest.mark.parametrize("velocities", [None, [[0, 0]], [[2, 1]]])
def test_tracks_alone_go_on_at_their_reported_velocity_or_else_their_recent_one(velocities):
    engine = Engine(Settings(scale="learned", horizon=1))
    for time in np.arange(10) / 10:
        frame = frame_from_arrays(time, ["a"], [[time, 0]], None, velocities=velocities)
        last = engine.step(frame).rows[-1]
    expected = (2.9, 1, 0) if velocities == [[2, 1]] else (1.9, 0, 0)
    assert last[["x", "y", "flags"]].tolist() == pytest.approx(expected, abs=1e-5)


def test_bodies_have_defaults_by_class_and_pedestrians_are_round():
    engine = Engine(Settings(body_length={"car": 3.0}))
    sizes = [[np.nan, np.nan], [0.3, 0.7]]
    frame = frame_from_arrays(1, "ab", [[0, 0], [9, 9]], None, labels=["car", "ped"], sizes=sizes)
    car, person = engine.step(frame).tubes[:, 0][["body_length", "body_width", "flags"]].tolist()
    assert car == pytest.approx((3, 1.8, 1))
    assert person == pytest.approx((0.7, 0.7, 17))


def test_a_position_may_be_two_separate_fields():
    (agent,) = custom_frame(position="speed.y, speed.x", velocity="").agents
    assert agent[["x", "y"]].tolist() == (0, 2)


def marker(time=1, **fields):
    return {"header": wire.header(time), "type": 1, "pose": wire.pose(2j)} | fields


def read_markers(*messages):
    reader = reader_for(known_definitions, MARKERS, "/a", Settings())
    return [reader(wire.serialise(MARKERS, {"markers": m}), in_own_frame) for m in messages]


def test_only_a_second_deletion_in_a_row_means_that_nobody_is_there():
    body, delete, label = [marker()], [{"action": 3}], [marker(type=9)]
    frames = read_markers(delete, body, delete, body, delete, delete, label)
    assert [f and len(f.agents) for f in frames] == [None, 1, None, 1, None, 0, 0]


def test_a_markers_id_does_not_depend_on_who_else_is_there():
    person, car = marker(ns="person"), marker(ns="car")
    frames = read_markers([person], [car, person], [car])
    names = [[*map(agent_name, frame.agents["id"])] for frame in frames]
    assert names == [["0"], ["car/0", "0"], ["car/0"]]


def test_the_newest_marker_gives_the_stamp_and_a_mesh_gives_no_size():
    mesh = marker(5, id=1, type=10, scale=trackers.named((1, 1, 1)))
    (frame,) = read_markers([marker(2), mesh])
    assert (frame.stamp, np.isnan(frame.agents["length"][1])) == (5 * 10**9, True)


def polygon(*corners):
    return {"points": [*map(trackers.named, corners)]}


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({"type": 2, "dimensions": [0.3]}, (0.6, 0.6)),
        ({"type": 3, "dimensions": [1.8, 0.3]}, (0.6, 0.6)),
        ({"type": 3, "dimensions": [0.5, 2, 0]}, (4, 4)),
        ({"type": 4, "dimensions": [0.7, 0.2]}, (0.4, 0.4)),
        ({"type": 5, "dimensions": [0.8], "polygon": polygon((6, 1), (-6, 1), (0, -1))}, (12, 2)),
        ({"type": 5, "dimensions": [9], "polygon": polygon((6, 1), (-6, 1), (0, -1))}, (12, 2)),
    ],
)
def test_every_solid_has_the_size_of_its_footprint(shape, expected):
    raw = wire.serialise(
        DERIVED, {"header": wire.header(1), "objects": [{"shape": shape, "pose": wire.pose(1j)}]}
    )
    (agent,) = wire.frame_of(raw, DERIVED).agents
    assert agent[["length", "width"]].tolist() == pytest.approx(expected)


def test_autowares_cylinder_is_as_wide_as_it_is_long():
    agent = wire.agent(1, 1j, shape={"type": 1, "dimensions": trackers.named((2, 0.1, 1))})
    frame = wire.frame_of(wire.objects(1, [agent], type_name=wire.TRACKED), wire.TRACKED)
    assert frame.agents[["length", "width"]].tolist() == [(2, 2)]


@pytest.mark.parametrize("degrees", range(20, 360, 50))
def test_a_size_that_was_rotated_as_a_vector_still_holds_the_body(degrees):
    size = Rotation.from_euler("z", degrees, degrees=True).apply(CAR.size)
    (agent,) = wire.frame_of(tracks(OBSTACLES, 1, [CAR._replace(size=size)]), OBSTACLES).agents
    assert agent[["length", "width"]].tolist() == pytest.approx([np.hypot(4, 2)] * 2)


def test_a_heading_of_zero_counts_in_a_fixed_frame_that_tf_moves():
    reader = reader_for(known_definitions, DETECTIONS, "/a", Settings())
    placement = Placement(1, "map", np.array([5.0, 0, 0, 0, 0, 0, 1]))
    (agent,) = reader(tracks(DETECTIONS, 1, [CAR], "odom"), lambda *_: placement).agents
    assert agent[["yaw", "length", "width"]].tolist() == (0, 4, 2)


def test_a_class_may_end_in_its_id():
    raw = wire.serialise(ZED, {"header": wire.header(1), "objects": [{"label": "Body_12"}]})
    assert CLASSES[wire.frame_of(raw, ZED).agents["label"][0]] == "pedestrian"


# The start of ROS's type hash, computed from the .msg files in each package's own repository.
HASHES = {
    "vision_msgs/msg/Detection3DArray": "793f5eab9595ac1c0da07873cc859db4",
    "nav2_dynamic_msgs/msg/ObstacleArray": "30bef8eb1da85ccb8d8fd860be402b77",
    "people_msgs/msg/People": "9ea98a5e58f833a9532957bca23a6b80",
    "zed_msgs/msg/ObjectsStamped": "0945160ef044aa44b86c8b0e5ae4ed5a",
    "derived_object_msgs/msg/ObjectArray": "90aaca381d0f1793679b5397bd2cd37a",
}


@pytest.mark.parametrize("type_name", HASHES)
def test_our_layouts_are_the_real_definitions(type_name):
    assert wire.STORE.hash_rihs01(type_name).startswith(f"RIHS01_{HASHES[type_name]}")
