import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from conformal_ros import Settings
from conformal_ros.offline.metrics import pool
from conformal_ros.offline.metrics.gate import Requirements, coverage_check, sign_off
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay, replay
from support import needs, wire
from support.streams import crowd
from support.thinning import thin_csv

pytestmark = pytest.mark.usefixtures("no_pictures")
SHOWN = ["-p", "horizon:=3", "--skip", 15, "--min-coverage", 0.7]


@pytest.fixture
def gate(cli, tmp_path):
    """Returns the exit code and the sign-off's lines."""

    def run(*arguments):
        code, text = cli("replay", *arguments, "--out", tmp_path / "out", "--jobs", 1)
        result = json.loads((tmp_path / "out/summary.json").read_text())["sign_off"]
        assert result["headline"] in text
        assert result["headline"] in (tmp_path / "out/report.html").read_text()
        assert ("passed" in result["headline"]) == (code == 0)
        return code, "\n".join(result["details"])

    return run


def test_classes_that_are_shown_to_hold_pass(gate, tracks):
    code, lines = gate(tracks, *SHOWN, "--sign-off", "car,Pedestrian", "--max-area", 1000)
    assert code == 0, lines
    assert "Met: pedestrian, moving: coverage" in lines


def test_a_class_that_was_never_seen_fails(gate, tracks):
    code, lines = gate(tracks, *SHOWN, "--sign-off", "bus", "--sign-off", "car", "--check")
    assert (code, "Not shown: bus: none was seen" in lines) == (3, True)


def test_regions_over_the_size_limit_fail(gate, tracks):
    code, lines = gate(tracks, *SHOWN, "--sign-off", "car", "--max-area", 0.001)
    assert (code, "Not met: car: mean area" in lines) == (1, True)


def test_the_blocking_limit_is_held_against_the_summary(gate, lanes, tmp_path):
    arguments = [lanes, *SHOWN, "-p", "scale:=lead", "--sign-off", "car", "--max-blocked"]
    code, lines = gate(*arguments, 0)
    assert (code, "Not met: share of paths blocked" in lines) == (1, True)
    blocked = json.loads((tmp_path / "out/summary.json").read_text())["overall"]["blocked"]
    assert "Met: share of paths blocked" in gate(*arguments, blocked)[1]


def test_a_recording_that_cannot_be_read_fails(gate, tracks, tmp_path):
    code, lines = gate(tracks, tmp_path / "absent.csv", *SHOWN, "--sign-off", "car")
    assert (code, "Not shown: a recording is missing" in lines) == (2, True)


def test_parked_agents_do_not_vouch_for_moving_ones(gate, tmp_path):
    traffic = crowd(40, 40, lifetime=10, labels=[2] * 40, speed=5)
    traffic.places[:, 2:] = 10j * np.arange(2, 40)
    code, lines = gate(thin_csv(traffic, tmp_path / "t.csv"), *SHOWN, "--sign-off", "truck")
    assert (code, "Met: truck: coverage" in lines) == (3, True)
    assert "Not shown: truck, moving: too few agents" in lines


@pytest.mark.parametrize(
    ("name", "reason"), [("pedestrian", "too few agents"), ("car", "fallback")]
)
def test_fifteen_seconds_of_argoverse_are_too_little_evidence(gate, name, reason):
    code, lines = gate(needs.data("data/tracks/argoverse.csv"), "--sign-off", name)
    assert (code, reason in lines) == (3, True), lines


@pytest.mark.parametrize(
    ("interval", "as_far_as_seen", "state"),
    [
        ([0.9, 0.95], None, "holds"),
        ([0.89, 0.99], None, "too little data"),
        ([0.8, 0.89], None, "short"),
        ([0.92, 0.95], [0.88, 0.95], "too little data"),
        ([0.92, 0.95], [0.7, 0.8], "short"),
        (None, [0.95, 1.0], "too little data"),
    ],
)
def test_coverage_is_shown_only_by_whole_intervals(interval, as_far_as_seen, state):
    figures = {"interval": interval, "interval_as_far_as_seen": as_far_as_seen}
    figures |= {"coverage": 0.93, "coverage_as_far_as_seen": 0.92}
    assert coverage_check("car", {"target": 0.9, "agents": 50, **figures}, None)[0] == state


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sign-off", "lorry"], "'lorry' is not a class"),
        (["--sign-off", ""], "'' is not a class"),
        (["--max-area", 0], "need --sign-off"),
        (["--situations", "braking"], "need --sign-off"),
        (["--sign-off", "car", "--situations", "breaking"], "'breaking' is not a situation"),
    ],
)
def test_requirements_that_would_check_nothing_are_refused(refused, tracks, arguments, message):
    assert message in refused(tracks, *arguments)


def test_kitti_passes_the_check_at_the_default_settings(cli, tmp_path):
    kitti = needs.data("data/tracks/kitti.csv")
    assert cli("replay", kitti, "--check", "--out", tmp_path, "--jobs", 1)[0] == 0


def test_the_mask_must_be_shown_to_hold_too(gate, tracks):
    arguments = [tracks, *SHOWN, "--sign-off", "car", "-p", "keepout_lead:=1.0"]
    assert "keepout mask, car: coverage" in gate(*arguments)[1]


def test_the_shipped_graded_mask_is_signed_off_on_its_own_figure(gate, tracks, tmp_path):
    shipped = ["--params", Path(__file__).parents[3] / "config/nav2_keepout.yaml"]
    arguments = [tracks, *shipped, "--skip", 15, "--sign-off", "pedestrian", "--min-coverage"]
    code, lines = gate(*arguments, 0.6)
    assert (code, "Met: graded mask, pedestrian: coverage" in lines) == (0, True), lines
    assert re.search("Not (met|shown): graded mask, pedestrian: coverage", gate(*arguments, 1)[1])


def test_a_bag_of_which_a_part_is_lost_fails(gate, tmp_path):
    traffic = crowd(40, 20, lifetime=10, labels=[1] * 20, speed=5)
    bag = wire.write_bag(tmp_path / "bag", wire.crowd_messages(traffic, wire.CLOUD))
    assert gate(bag, *SHOWN, "--sign-off", "car")[0] == 0
    (file,) = bag.glob("*.mcap")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 9 // 10])
    code, lines = gate(bag, *SHOWN, "--sign-off", "car")
    (unmet,) = re.findall("Not .*", lines)
    assert (code, f"part of {bag} is lost" in unmet, "cut short" in unmet) == (3, True, True)


@pytest.mark.parametrize(
    ("setting", "table"),
    [
        ("step:=0.5", "by_group"),
        ("speed_bands:=[1.0]", "pooled_classes"),
        ("group_by:=[class]", "pooled_classes"),
    ],
)
def test_moving_means_the_same_in_the_gate_and_in_the_tables(gate, tmp_path, setting, table):
    """Half of the agents slow down to 0.3 m/s, which a group still counts as moving."""
    traffic, time = crowd(20, 50, labels=[1] * 50), np.arange(200)[:, None] / 10
    speeds = np.where((np.arange(50) < 25) & (time > 5), 0.3, 0.6)
    traffic.places[:] = np.cumsum(speeds, axis=0) / 10 + 10j * np.arange(50)
    arguments = ["-p", "horizon:=3", "--skip", 10, "-p", setting, "--sign-off", "car"]
    _, lines = gate(thin_csv(traffic, tmp_path / "t.csv"), *arguments)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    row = summary[table]["car, moving"]
    assert row["agents"] == (25 if "group_by" in setting else 50)
    assert coverage_check("car, moving", row, None)[1] in lines
    assert summary["by_motion"]["moving"] == row


@pytest.mark.parametrize(("parked", "named"), [(0, "truck got"), (30, "truck, moving, got")])
def test_fallbacks_of_one_class_are_not_diluted_by_others(tracks, parked, named):
    findings = replay(Replay(Input(tracks), Settings(horizon=3), skip=15))
    required = Requirements(("truck",), 0.7)
    totals, counts = findings.sums["totals"], findings.sums["counts"]
    for sums in (totals, counts):  # the moving cars become trucks, and the walkers parked ones
        sums.loc[(sums["label"] == 1) & (sums["motion"] == 1), "label"] = 2
        sums.loc[(sums["label"] == 7) & (sums["motion"] == 1), ["label", "motion"]] = 2, 0
    moving, still = ((counts["label"] == 2) & (counts["motion"] == m) for m in (1, 0))
    futures = counts.loc[moving, "fallback_share"]
    counts.loc[still, "fallback_share"] = parked * futures.sum()
    totals.loc[still, "fallback_share"] = 0

    def complaints(share):
        totals.loc[moving, "fallback_share"] = share * futures
        summary = summarise([findings]) | {"failed": []}
        return [d for d in sign_off(required, [findings], summary)["details"] if "fallback" in d]

    assert complaints(0.04) == []
    assert complaints(0.06)[0].startswith(f"Not shown: 6.0% of the futures of {named}")


def test_a_class_that_never_moves_is_not_shown(gate, tmp_path):
    traffic = crowd(40, 40, lifetime=10, labels=[2] * 40)
    traffic.places[:] = 10j * np.arange(40)
    code, lines = gate(thin_csv(traffic, tmp_path / "t.csv"), *SHOWN, "--sign-off", "truck")
    assert (code, "Not shown: truck, moving" in lines) == (3, True)


def test_input_that_is_often_imperfect_is_no_evidence(gate, tmp_path):
    traffic = crowd(40, 30, lifetime=10, labels=[1] * 30, speed=5)
    traffic.places[:, :3] = np.nan
    code, lines = gate(thin_csv(traffic, tmp_path / "t.csv"), *SHOWN, "--sign-off", "car")
    assert (code, "no finite position" in lines) == (3, True)


def test_one_miss_shows_no_more_than_none():
    clusters = np.tile([100, 0], (20, 1))
    without = pool.interval(clusters)
    clusters[0, 1] = 1
    assert pool.interval(clusters)[0] == without[0] == 0.85


def test_a_copy_of_a_recording_is_no_further_evidence(refused, tracks, tmp_path):
    (copy := tmp_path / "copy.csv").write_bytes(tracks.read_bytes())
    assert "is a copy of" in refused(tracks, copy)
    bag = wire.write_bag(tmp_path / "bag", wire.crowd_messages(crowd(1, 2), wire.CLOUD))
    assert "is a copy of" in refused(bag, shutil.copytree(bag, tmp_path / "again"))


def test_a_named_situation_must_hold_in_each_class(gate, tmp_path):
    """One car in ten stops dead, which the average of all cars forgives."""
    traffic, time = crowd(40, 60, lifetime=8, labels=[1] * 60), np.arange(400)[:, None] / 10
    driven = np.where(np.arange(60) < 6, np.minimum(time % 8, 6), time % 8)
    traffic.ids[:] = 60 * (time // 8) + np.arange(60)
    traffic.places[:] = 8 * driven + 10j * np.arange(60) + 0.01 * traffic.places
    arguments = [thin_csv(traffic, tmp_path / "t.csv"), *SHOWN, "--skip", 7, "--sign-off", "car"]
    assert gate(*arguments)[0] == 0
    code, lines = gate(*arguments, "--situations", "Braking,changing-lanes")
    assert (code, "Not met: car, braking: coverage" in lines) == (1, True)
    assert "Not shown: car, changing lanes: too few agents" in lines


def test_a_situation_is_not_met_by_fallbacks(gate, tmp_path):
    """The first tracks are most of the new ones, and the node is cold for them."""
    tracks = thin_csv(crowd(200, 25, labels=[1] * 25, speed=5), tmp_path / "t.csv")
    arguments = [tracks, *SHOWN, "--skip", 0, "--sign-off", "car"]
    assert gate(*arguments)[0] == 0
    code, lines = gate(*arguments, "--situations", "new_track")
    assert (code, "car, new track, got the fallback bound" in lines) == (3, True)


def test_what_the_calibration_was_made_from_is_no_evidence(cli, gate, tmp_path):
    """Even a thinned part of it, in another format. Other traffic with those stamps passes."""
    traffic, other = (crowd(40, 20, lifetime=10, labels=[1] * 20, speed=v) for v in (5, 5.1))
    seen, warm = traffic.write_csv(tmp_path / "seen.csv"), tmp_path / "warm.npz"
    assert cli("calibrate", seen, "--out", warm, "-p", "horizon:=3")[0] == 0
    later = [("/a", wire.CLOUD, wire.encode(traffic, n, wire.CLOUD, 0)) for n in range(101, 400, 2)]
    part = wire.write_bag(tmp_path / "part", later)
    arguments = [*SHOWN, "--skip", 0, "--sign-off", "car", "-p", f"calibration_file:={warm}"]
    code, lines = gate(part, *arguments)
    assert (code, f"Not shown: the calibration was made from {part}" in lines) == (3, True)

    assert gate(unseen := other.write_csv(tmp_path / "unseen.csv"), *arguments)[0] == 0
    hashes = json.loads((tmp_path / "out/summary.json").read_text())["sha256"]
    assert hashes == {
        key: {str(file): hashlib.sha256(file.read_bytes()).hexdigest()}
        for key, file in {"inputs": unseen, "calibration": warm}.items()
    }


def test_a_calibration_that_does_not_name_its_recordings_is_said_to_be_unchecked(gate, tracks):
    old = f"calibration_file:={needs.ROOT / 'test/data/calibration_v1.npz'}"
    assert "Not checked: whether the calibration" in gate(tracks, "--sign-off", "car", "-p", old)[1]


@pytest.mark.parametrize(("agents", "least"), [(10, 0.9), (40, 0.95), (100, 0.94)])
def test_the_evidence_that_is_said_to_be_needed_is_about_what_it_takes(agents, least):
    """Of every ten agents, one misses 40% of the time."""

    def check(count):
        clusters = np.column_stack([np.full(count, 100), 40 * (np.arange(count) % 10 == 0)])
        figures = {"coverage": 0.96, "target": 0.9, "agents": count}
        interval = pool.interval(clusters) if count >= 20 else None
        return coverage_check("car", figures | {"interval": interval}, least)

    needed = agents * check(agents).needs
    assert [check(round(needed * f)).state for f in (0.6, 1.4)] == ["too little data", "holds"]


def test_the_advice_is_in_minutes_of_such_traffic(gate, tmp_path):
    few = thin_csv(crowd(45, 5, labels=[1] * 5, speed=5), tmp_path / "few.csv")
    code, lines = gate(few, *SHOWN, "--sign-off", "car")
    assert (code, "interval (5); record at least 2 min more" in lines) == (3, True), lines
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["sign_off"]["more_seconds"] == pytest.approx((20 / 5 - 1) * 29.5)
