"""A recorded crowd, as the camera of a robot that drives and turns would report it."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from conformal_ros import read_regions
from support import needs, wire
from support.scenes import STEP, Scene
from support.trackers import DETECTIONS, TF, Track, tf, tracks

pytestmark = pytest.mark.usefixtures("no_pictures")
OPTICAL = (0.2, 0.0, 1.1, -0.5, 0.5, -0.5, 0.5)  # z forwards, and y down
TF_PERIOD, TF_LATENESS = 0.13, 0.05  # seconds
GRID = ("-p", "step:=0.4", "-p", "horizon:=4.8")


def robot(time):
    place, yaw = 4 * np.exp(0.2j * time), 0.2 * time + 0.6 * np.sin(0.5 * time)
    return place.real, place.imag, 0, *Rotation.from_euler("z", yaw).as_quat()


def seen_from(pose, points):
    return Rotation.from_quat(pose[3:]).inv().apply(points - np.array(pose[:3]))


def recorded(scene):
    """Each time, with the ids and places of its people."""
    for now in np.unique(scene.t[scene.t < 80]):
        rows = scene.t == now
        yield 100 + now, scene.ids[rows].tolist(), scene.places[rows]


def from_the_camera(scene):
    events = [(0, "/tf_static", TF, tf(0, ("base_link", "camera", OPTICAL)))]
    for time in np.arange(99, 181, TF_PERIOD):
        events.append((time + TF_LATENESS, "/tf", TF, tf(time, ("odom", "base_link", robot(time)))))
    for time, ids, places in recorded(scene):
        points = np.column_stack([places.real, places.imag, np.full(len(ids), 0.9)])
        people = map(Track, ids, seen_from(OPTICAL, seen_from(robot(time), points)))
        events.append((time, "/tracks", DETECTIONS, tracks(DETECTIONS, time, people, "camera")))
    return [event[1:] for event in sorted(events)]


def predicted_in_the_map(scene):
    before = {}
    for time, ids, places in recorded(scene):
        agents = []
        for name, place in zip(ids, places, strict=True):
            moved = place - before.get(name, np.nan)
            paths = [wire.path(place + moved * np.arange(13), STEP, yaw=None)]
            agents.append(wire.agent(name, place, paths, yaw=None, label=7))
        before = dict(zip(ids, places, strict=True))
        yield "/objects", wire.OBJECTS, wire.objects(time, agents)


def test_tracks_in_an_optical_frame_get_the_regions_of_predictions_in_the_map(replay, tmp_path):
    scene = Scene(needs.data("data/trajectron/univ.npz"))
    camera = replay(wire.write_bag(tmp_path / "camera", from_the_camera(scene)), *GRID)
    reference = replay(wire.write_bag(tmp_path / "map", predicted_in_the_map(scene)), *GRID)
    ours, theirs = camera["overall"], reference["overall"]
    assert ours["predictions"] == pytest.approx(theirs["predictions"], rel=0.01)
    assert ours["coverage"] >= 0.9
    assert ours["area"] <= 1.15 * theirs["area"]


@pytest.mark.parametrize(("topic", "x"), [("/r1/tracks", 1), ("/r2/front/tracks", 2)])
def test_each_robot_of_a_bag_has_its_own_tf(replay, tmp_path, topic, x):
    messages = []
    for time in 1 + np.arange(50) / 10:
        for robot_x in (1, 2):
            link = ("odom", "base_link", (robot_x, 0, 0, 0, 0, 0, 1))
            messages.append((f"/r{robot_x}/tf", TF, tf(time, link)))
        people = [Track(1, (0, np.sin(time), 0))]
        messages.append((topic, DETECTIONS, tracks(DETECTIONS, time, people, "base_link")))
    replay(wire.write_bag(tmp_path / "bag", messages))
    tables = [wire.deserialize(raw, wire.CLOUD) for raw in wire.read_bag(tmp_path / "out/regions")]
    assert [read_regions(table).rows["x"][0] for table in tables] == [x] * 50


def test_tf_that_could_be_either_robots_is_named_in_the_refusal(refused, tmp_path):
    link = ("odom", "base_link", (1, 0, 0, 0, 0, 0, 1))
    messages = [(f"/r{robot}/tf", TF, tf(1, link)) for robot in (1, 2)]
    messages += [("/tracks", DETECTIONS, tracks(DETECTIONS, 1, [Track(1, (0, 0, 0))], "base_link"))]
    assert "any of /r1/tf, /r2/tf; none is read" in refused(
        wire.write_bag(tmp_path / "b", messages)
    )
