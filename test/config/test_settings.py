import json
import pickle

import numpy as np
import pytest

from conformal_ros import Ego, Engine, InputError, RegionReader, Settings, load_settings
from conformal_ros.config import reference
from conformal_ros.config.parameter_file import dump_settings, read_file
from support.needs import ROOT
from support.streams import crowd


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "my.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "my.yaml"

    return write


def under(node, *lines):
    return f"{node}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in lines)


def test_numbers_mean_what_they_seem_to(file):
    settings = load_settings(file(under("conformal", "horizon: 3", "alpha: 1e-2", "window: 2e3")))
    assert (settings.horizon, settings.alpha, settings.window) == (3.0, 0.01, 2000)
    assert (type(settings.horizon), type(settings.window)) == (float, int)


def test_a_horizon_is_a_whole_number_of_steps():
    assert Settings(horizon=4.8, step=0.4).steps == 12
    with pytest.raises(InputError, match="multiple of 'step'"):
        Settings(horizon=3, step=0.4)


@pytest.mark.parametrize(
    "text",
    [
        *(
            under(node, "alpha: 0.05", "top_speed.car: 30")
            for node in ("/**", "conformal", "/conformal", "/robot1/conformal", "/**/conformal")
        ),
        under("conformal", "alpha: 0.05", "top_speed:", "  car: 30"),
        "robot1:\n conformal:\n  ros__parameters:\n   alpha: 0.05\n   top_speed: {car: 30}\n",
        under("/**", "alpha: 0.2", "top_speed.car: 30") + under("conformal", "alpha: 0.05"),
        under("/**", "alpha: '0.05'", "top_speed.car: 30", "use_sim_time: true", "wheel_base: 2.7"),
        under("planner", "alpha: 0.7") + under("conformal", "alpha: 0.05", "top_speed.car: 30"),
        "\ufeff" + under("conformal", "alpha: 0.05", "top_speed.car: 30").replace("\n", "\r\n"),
    ],
)
@pytest.mark.parametrize("node", ["/conformal", "/robot1/conformal"])
def test_every_way_to_address_the_node_gives_the_same_settings(file, text, node):
    values = read_file(file(text), node)
    values.pop("use_sim_time", None)
    assert Settings().updated(values) == Settings(alpha=0.05, top_speed={"car": 30})


def test_choices_ignore_case_and_a_lone_topic_is_a_list():
    settings = load_settings(
        assignments=["shape:=Box", "prediction_topics:=/a", "adaptation:=none"]
    )
    assert (settings.shape, settings.prediction_topics, settings.adaptation) == (
        "box",
        ("/a",),
        "none",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            under("conformal", "alpah: 0.05"),
            "my.yaml:3: unknown parameter 'alpah'; did you mean 'alpha'",
        ),
        (under("/**", "alpah: 0.05"), "did you mean 'alpha'"),
        (under("/**", "Horizon: 2"), "did you mean 'horizon'"),
        (under("conformal", "alpha: 95"), "from 0.0001 to 0.9, not '95'"),
        (under("conformal", "alpha: 0,05"), "not '0,05'"),
        (under("conformal", "alpha: .nan"), "must be a number"),
        (under("conformal", "window: 99.5"), "whole number"),
        (under("conformal", "alpha: [0.1]"), "single value"),
        (under("conformal", "alpha: 0.1", "alpha: 0.2"), "given twice"),
        (under("conformal", "top_speed: {pedestrain: 3}"), "top_speed.pedestrian"),
        (under("planner", "alpha: 0.05"), "for /planner, but none for /conformal"),
        (under("planner", "x: 1") + under("/**", "use_sim_time: true"), "none for /conformal"),
        (under("/a/conformal", "alpha: 0.2") + under("/b/conformal", "alpha: 0.3"), "keep one"),
        ("alpha: 0.05\n", "ros__parameters"),
        ("conformal:\n  ros_parameters:\n    alpha: 0.05\n", "two underscores"),
        ("conformal:\n\tros__parameters:\n", "my.yaml:2: not valid YAML"),
        ("", "expected a node's name"),
        (b"# gr\xf6\xdfe\n", "UTF-8"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(file, text, message):
    with pytest.raises(InputError, match=message):
        load_settings(file(text))


def test_files_layer(file, tmp_path):
    first = file(under("conformal", "alpha: 0.05", "shape: disc")).rename(tmp_path / "first.yaml")
    settings = load_settings(first, file(under("/**", "shape: box")), assignments=["gain:=1"])
    assert settings == Settings(alpha=0.05, shape="box", gain=1)


def test_another_robots_section_is_never_taken(file):
    with pytest.raises(InputError, match="none for /robot2/conformal"):
        read_file(file(under("/robot1/conformal", "alpha: 0.05")), "/robot2/conformal")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"scale": "covariance", "shape": "disc"}, "two axes"),
        ({"scale": "quantiles"}, "shape: box"),
        ({"confidence": 0.9}, "independent scores"),
        ({"class_alpha": {"car": 0.05}, "group_by": ["motion"]}, "add class"),
        ({"coverage": "bonferroni", "window": 50, "horizon": 3}, "at least 59"),
        ({"horizon": 30, "step": 0.1}, "limit is 256"),
        ({"keepout_lead": 4}, "past 'horizon'"),
        ({"prediction_topics": ["a", "b"], "prediction_types": ["x"]}, "one type for each"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        Settings(**values)


def test_dumped_settings_load_as_themselves(file):
    settings = Settings(alpha=1e-4, group_by=[], speed_bands=[5, 10], top_speed={"bus": 25})
    assert load_settings(file(dump_settings(settings))) == settings


def test_the_default_file_and_the_reference_follow_from_the_declarations():
    assert (ROOT / "config/default.yaml").read_text() == reference.default_file()
    assert load_settings(ROOT / "config/default.yaml") == Settings()
    assert reference.table() in (ROOT / "docs/parameters.md").read_text()


@pytest.mark.parametrize("name", ["autoware", "small_robot", "nav2_keepout"])
def test_the_shipped_files_load(name):
    assert load_settings(ROOT / f"config/{name}.yaml").prediction_topics


def test_a_scale_counts_as_named_only_if_the_user_named_it(file):
    assert "scale" in load_settings(ROOT / "config/default.yaml").unnamed
    assert "scale" in load_settings(file(dump_settings(Settings()))).unnamed
    assert "scale" not in load_settings(file(dump_settings(Settings(scale="network")))).unnamed


@pytest.mark.parametrize(
    ("step", "horizon"),
    [(0.5, 3.5), (0.1, 3.3), (0.2, 3.4), (0.3, 3.3), (1.0, 4), (1.1, 3.3), (5, 5), (0.0125, 3.2)],
)
def test_the_default_horizon_is_the_first_step_that_reaches_3_3_seconds(file, step, horizon):
    """Only the limit of 256 steps keeps it shorter."""
    ways = [
        Settings(step=step),
        Settings(step=0.75).updated({"step": step}),
        pickle.loads(pickle.dumps(Settings())).updated({"step": step}),
        load_settings(file(under("conformal", f"step: {step}"))),
        load_settings(ROOT / "config/default.yaml", assignments=[f"step:={step}"]),
    ]
    assert [settings.horizon for settings in ways] == [horizon] * len(ways)


def test_a_named_horizon_does_not_follow_the_step():
    assert Settings(horizon=3.5).updated({"step": 0.1}).horizon == 3.5
    with pytest.raises(InputError, match="multiple of 'step'"):
        Settings().updated({"horizon": 3.5}).updated({"step": 0.2})


def test_the_default_horizon_reads_as_a_number_of_seconds():
    horizon = Settings().horizon
    assert (isinstance(horizon, float), json.dumps(horizon), f"{horizon}") == (True, "3.5", "3.5")
    assert list(Settings(keepout_lead=horizon).unnamed) == ["horizon", "scale"]


def test_the_defaults_answer_2_8_seconds_ahead_from_the_oldest_table_allowed():
    reader, regions = RegionReader(), Engine().step(crowd(1, 3).frame(0))
    reader.update(regions)
    now = regions.stamp / 1e9 + 0.5
    times = now + np.linspace(0.05, 2.8, 56)
    distance = reader.clearance(np.zeros((1, 56, 3)), times, now, Ego(0.5, 0.5)).distance
    assert (reader.max_age, distance.shape) == (0.5, (1, 56))
    assert np.isfinite(distance).all()


def test_full_width_letters_are_ascii_except_in_a_files_name():
    wide = "\uff4d\uff41\uff50"
    given = [f"target_frame:={wide}", f"fixed_frames:=[{wide}]", f"calibration_file:={wide}"]
    settings = load_settings(assignments=given)
    assert (settings.target_frame, *settings.fixed_frames) == ("map", "map")
    assert settings.calibration_file == wide
