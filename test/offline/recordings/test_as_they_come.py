"""Files and arguments that were made for something else."""

import numpy as np
import pytest

from conformal_ros import Engine, InputError, Settings, agent_ids, frame_from_arrays, load_settings
from conformal_ros.config.settings import CLASSES
from conformal_ros.pipeline import Pipeline
from support import needs

pytestmark = pytest.mark.usefixtures("no_pictures")


def given(arguments):
    name, *rest = arguments.split()
    return needs.data(f"inputs/{name}"), *rest


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("corner_and_width_height.csv --frame-rate 25", "whose x and y are a corner"),
        ("degrees.csv", "must be metres, not degrees"),
        ("scenes.ndjson", "is JSON, not a table"),
        ("every_tenth_frame.txt --frame-rate 2.5", "frames step by 10, which is 4 s"),
    ],
)
def test_what_would_be_misread_is_refused(refused, arguments, cause):
    assert cause in refused(*given(arguments))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("foreign_class_numbers.txt --frame-rate 2", "read as Autoware's: 3 as bus"),
        ("map_frame_twist.mcap", "velocities contradict the motion"),
        ("new_id_each_message.mcap", "no id appears twice"),
        ("path_without_pose_stamps.mcap -p prediction_topics:=/plan", "no increasing stamps"),
    ],
)
def test_what_spoils_the_result_is_named(replay, arguments, cause):
    assert cause in str(replay(*given(arguments))["blind_spots"])


@pytest.mark.parametrize(
    ("arguments", "predictions"),
    [
        ("foreign_class_numbers.txt --frame-rate 2 -p class_names.pedestrian:=[3]", 10),
        ("body_frame_twist_control.mcap", 180),
        ("untyped_side_topic.mcap", 10),
        ("names_out_of_order", 120),
        ("comment_lines.txt --frame-rate 25", 5),
    ],
)
def test_what_is_in_order_gets_no_warning(replay, arguments, predictions):
    summary = replay(*given(arguments))
    spots = summary["blind_spots"]
    assert (spots["notes"], spots["input_problems"]) == ([], {})
    assert summary["overall"]["predictions"] == predictions


def test_files_named_out_of_order_replay_as_one(replay):
    summary = replay(*given("names_out_of_order -p horizon:=3"))
    assert summary["overall"]["complete_futures"] == 90


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        ({}, set()),
        ({"scale": 30}, {"speed", "size"}),  # pixels
        ({"scale": 3.28}, {"size"}),  # feet
        ({"scale": 1e-5}, {"degrees"}),
        ({"scale": 1e-5, "sites": 0.15}, {"degrees"}),  # the second is 11 km away
        ({"yaw": np.degrees}, {"heading"}),
        ({"velocity": abs}, {"velocity"}),
    ],
)
def test_the_node_has_the_same_checks(changes, causes):
    pipeline, scale = Pipeline(Settings(prediction_topics=["/p"])), changes.get("scale", 1)
    velocities = 8 * np.exp(1j * np.linspace(0.5, 5.5, 12))
    reported = scale * changes.get("velocity", np.array)(velocities) + 0j
    details = {"labels": ["car"] * 12, "sizes": scale * np.tile([4, 2], (12, 1))}
    details["yaws"] = changes.get("yaw", np.array)(np.angle(velocities))
    details["velocities"] = reported.view(float).reshape(-1, 2)
    sites = 10 + 50j + changes.get("sites", 0) * (np.arange(12) % 2)
    for time in 1 + np.arange(40) / 10:
        places = (sites + scale * time * velocities).view(float).reshape(-1, 2)
        pipeline.receive("/p", frame_from_arrays(time, range(12), places, **details))
    assert set(pipeline.problems.counts) == causes


def test_a_parameter_file_is_not_taken_for_a_recording(refused, tmp_path):
    (path := tmp_path / "ROBOT.YAML").write_text("/**: {ros__parameters: {alpha: 0.05}}")
    assert "goes after --params" in refused(path)


def test_other_nodes_parameters_are_told_from_ours():
    with pytest.raises(InputError, match="none of these parameters is ours"):
        load_settings(*given("other_node_wildcard.yaml"))
    theirs = ["planner:alpha:=0.5", "conformal:horizon:=2"]
    settings = load_settings(*given("shared_wildcard.yaml"), assignments=theirs)
    assert (settings.alpha, settings.horizon) == (0.05, 2)


def test_arrays_mean_what_their_caller_meant():
    paths = np.ma.array([[[1, 0], [2, 0], [7, 7]]] * 2, mask=[[[0, 0], [0, 0], [1, 1]]] * 2)
    ids, arrays = agent_ids("ab"), (np.zeros((2, 2)), paths, [1, 2, 3])
    frame = frame_from_arrays(np.int32(1_700_000_000), ids, *arrays, labels=[None, b"Human"])
    regions = Engine(Settings(scale="learned", horizon=3)).step(frame)
    last = regions.tubes[:, -1]
    assert (regions.stamp, last["id"].tolist()) == (1_700_000_000 * 10**9, ids.tolist())
    assert [(CLASSES[row["label"]], row["x"]) for row in last] == [
        ("unknown", 3),
        ("pedestrian", 3),
    ]
    with pytest.raises(InputError, match="'paths' must be numbers in rows of equal length"):
        frame_from_arrays(0, "ab", arrays[0], [[[1, 0]], [[1, 0], [2, 0]]], [1, 2])
    with pytest.raises(InputError, match="'class_alpha'"):
        Settings(class_alpha=0.1)
