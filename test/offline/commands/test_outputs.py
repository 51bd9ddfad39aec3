"""Each output's calibration is reported like the table's."""

import json

import pytest

from conformal_ros import Settings
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.metrics.verdict import percent
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.calibration import calibrate
from conformal_ros.offline.runs.job import Replay, replay
from support import wire
from support.streams import crowd, run

pytestmark = pytest.mark.usefixtures("no_pictures")


def test_grown_objects_that_the_file_lacks_are_named_and_fail_the_check(cli, tmp_path):
    long, short = (
        wire.write_bag(tmp_path / f"bag{s}", wire.crowd_messages(crowd(s, 25))) for s in (12, 5)
    )
    assert cli("calibrate", long, "--out", tmp_path / "c.npz")[0] == 0
    settings = [f"-pcalibration_file:={tmp_path / 'c.npz'}", "-pgrown_objects_lead:=3"]
    code, text = cli("replay", short, *settings, "--check", "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    share = summary["other_outputs"]["grown_objects"]["blind_spots"]["fallback_share"]
    assert summary["blind_spots"]["fallback_share"] == 0
    assert share == pytest.approx(3 / 5, abs=0.05)  # no future is complete before 3 s
    assert code == 3
    for shown in (text, (tmp_path / "out/report.html").read_text()):
        assert "no calibration for the grown_objects" in shown
        assert f"grown_objects: {percent(share)} of predictions got the fallback" in shown


def test_grown_objects_are_graded_without_a_bag_being_written(tmp_path):
    traffic = crowd(20, 10)
    bag = wire.write_bag(tmp_path / "bag", wire.crowd_messages(traffic, wire.CLOUD))
    settings = Settings(horizon=4, grown_objects_lead=3)
    grown = summarise([replay(Replay(Input(bag), settings))])["other_outputs"]["grown_objects"]
    assert grown["overall"]["coverage"] == pytest.approx(1 - run(traffic, modes="top").miss_rate())


def test_calibrate_names_an_output_with_too_few_agents(tmp_path):
    tracks = crowd(5, 3).write_csv(tmp_path / "t.csv")
    warnings = calibrate([Input(tracks)], Settings(grown_objects_lead=1)).warnings
    assert warnings[-1].startswith("grown_objects: too few agents")
