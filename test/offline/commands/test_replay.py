import json
import os
import re
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import shapely

from conformal_ros import RegionReader, Settings, read_regions
from conformal_ros.offline.commands.compare import baselines
from conformal_ros.offline.metrics.verdict import percent
from conformal_ros.storage.engine import Engine
from conformal_ros.toolbox import pinball_loss
from support import needs, wire
from support.shapes import region
from support.streams import AHEAD, LEADS, RATE, crowd, holds, run
from support.thinning import thin_csv
from support.wire import CLOUD, deserialize, read_bag, write_bag

pytestmark = pytest.mark.usefixtures("no_pictures")
COMMAND = [sys.executable, "-m", "conformal_ros", "replay"]


def published(folder):
    return [read_regions(deserialize(raw, CLOUD)) for raw in read_bag(folder / "out/regions")]


def test_the_figures_are_those_of_the_published_regions(replay, tmp_path):
    traffic = crowd(40, 12, lifetime=9)
    summary = replay(write_bag(tmp_path / "bag", wire.crowd_messages(traffic, CLOUD)), "--skip", 10)
    tables, expected = published(tmp_path), run(traffic)
    missed, figures = expected.missed[10 * RATE :].max(axis=2), summary["overall"]
    complete = ~np.isnan(missed)
    assert figures["complete_futures"] == complete.sum()
    assert figures["coverage"] == pytest.approx(1 - np.nanmean(missed))
    assert figures["agents"] == len(set(traffic.ids[10 * RATE :][complete]))
    assert summary["all_agents_at_once"] == pytest.approx(
        np.mean(np.nansum(missed, axis=1)[complete.any(axis=1)] == 0)
    )
    assert summary["by_lead"][-1]["coverage"] == pytest.approx(
        1 - np.nanmean(expected.missed[100:, :, -1])
    )

    errors, areas, between, reader = [], [], [], RegionReader()
    for n, agent in np.argwhere(complete) + np.array([10 * RATE, 0]):
        future, now = traffic.places[n : n + 31, agent], tables[n].stamp / 1e9
        errors.append(abs(future[AHEAD] - future[0] - traffic.velocities[n, agent] * LEADS))
        tube = tables[n].tubes[agent, 1:]
        areas.append(np.mean(np.pi * tube["half_length"] * tube["half_width"]))
        reader.update(tables[n])
        between.append(holds(reader.at(now + np.arange(31) / RATE, now)[agent], future).all())
    assert (figures["ade"], figures["fde"]) == pytest.approx(
        (np.mean(errors), np.mean(errors, axis=0)[-1]), rel=1e-4
    )
    assert figures["area"] == pytest.approx(np.mean(areas), rel=1e-4)
    assert figures["coverage_between_steps"] == pytest.approx(np.mean(between))


def test_compare_gives_the_coverage_at_other_miss_rates(cli, tmp_path):
    traffic = crowd(20, 6, lifetime=9)
    bag = write_bag(tmp_path / "bag", wire.crowd_messages(traffic, CLOUD))
    options = "-p", "horizon:=3", "--skip", 5, "--jobs", 1, "--out", tmp_path / "out"
    assert cli("compare", bag, *options, "--alphas", 0.05, 0.2)[0] == 0
    found = json.loads((tmp_path / "out/comparison.json").read_text())
    for alpha in (0.05, 0.2):
        expected = 1 - run(traffic, alpha=alpha).miss_rate(5)
        assert found[f"alpha {alpha}"]["overall"]["coverage"] == pytest.approx(expected)


def test_overlapping_modes_count_once_and_the_pinball_loss_is_reported(replay, tmp_path):
    random, lines = np.random.default_rng(0), ["t,id,lead,mode,x,y,x_lo,x_hi,y_lo,y_hi"]
    places = random.normal(size=(400, 2))
    for n, (x, y) in enumerate(places):
        lines += [f"{n},a,0,0,{x},{y},,,,", f"{n},a,1,0,0,0,-1,2,-1,1", f"{n},a,1,1,1,1,0,3,0,2"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    settings = ["scale:=quantiles", "shape:=box", "horizon:=1", "step:=1", "group_by:=[]"]
    figures = replay(tmp_path / "t.csv", "--skip", 50, *(f"-p{s}" for s in settings))["overall"]
    unions = [
        shapely.union_all([*map(region, t.tubes[:, 1])]).area for t in published(tmp_path)[50:-1]
    ]
    assert figures["area"] == pytest.approx(np.mean(unions), rel=0.02)
    quantiles = [(-1, 0, 0.05), (2, 0, 0.95), (-1, 1, 0.05), (1, 1, 0.95)]
    losses = [pinball_loss(q, places[51:, axis], level) for q, axis, level in quantiles]
    assert figures["pinball_loss"] == pytest.approx(np.mean(losses), rel=1e-4)


def test_the_interval_resamples_agents_not_frames(replay, tmp_path):
    traffic = crowd(60, 30, np.repeat([0.02, 1.0], [26, 4]))
    figures = replay(traffic.write_csv(tmp_path / "t.csv"), "-p", "scale:=lead")["overall"]
    low, high = figures["interval"]
    assert low < figures["coverage"] < high
    assert high - low > 10 * 4 * np.sqrt(0.09 / figures["complete_futures"])


def test_check_tells_holding_from_short_from_too_little_data(cli, tracks, tmp_path):
    def check(path, *settings):
        return cli(
            "replay", path, "--out", tmp_path / "out", "--check", *(f"-p{s}" for s in settings)
        )

    assert check(tracks)[0] == 0
    assert check(tracks, "alpha:=0.0001")[0] == 3  # it never leaves the fallback
    assert check(thin_csv(crowd(30, 5), tmp_path / "few.csv"))[0] == 3
    assert check(crowd(1, 5).write_csv(tmp_path / "brief.csv"))[0] == 3
    traffic = crowd(60, 60, np.repeat([0.05, 0.3], [54, 6]), lifetime=8, labels=[1] * 54 + [6] * 6)
    code, text = check(thin_csv(traffic, tmp_path / "t.csv"), "group_by:=[]", "scale:=lead")
    assert code == 1
    assert "Short: bicycle, moving" in text


def test_a_class_that_misses_and_then_vanishes_is_short(replay, tmp_path):
    traffic = crowd(40, 30, labels=[1, 7] * 15)
    frames = np.arange(40 * RATE)[:, None]
    traffic.ids[:, 1::2] += 30 * (frames // 25)
    traffic.places[:, 1::2] += 100 * (frames % 25 > 15)
    verdict = replay(traffic.write_csv(tmp_path / "t.csv"))["verdict"]
    assert "with futures that ended early" in (tmp_path / "out/report.html").read_text()
    assert verdict["state"] == "short"
    assert "pedestrian, moving" in verdict["short_groups"]


def test_an_agent_counts_once_on_two_topics_and_in_every_loop(replay, pictures, tmp_path):
    once = wire.crowd_messages(crowd(6, 10), CLOUD)
    twice = [(topic, kind, raw) for _, kind, raw in once * 3 for topic in ("/a", "/b")]
    summary = replay(write_bag(tmp_path / "bag", twice), "-p", "prediction_topics:=[a, b]")
    assert (summary["overall"]["agents"], summary["verdict"]["state"]) == (10, "too little data")


def test_observations_after_the_last_prediction_still_resolve_it(replay, tmp_path):
    traffic = crowd(4, 3)
    messages = wire.crowd_messages(traffic, CLOUD, "/p")[:5] + wire.crowd_messages(
        traffic, wire.TRACKED, "/o"
    )
    summary = replay(write_bag(tmp_path / "bag", messages), "-p", "observation_topics:=o")
    assert summary["overall"]["complete_futures"] == 15


def test_several_recordings_are_totalled_and_a_bad_one_costs_only_itself(
    cli, tracks, messages, tmp_path
):
    (tmp_path / "bad.mcap").write_bytes(b"rubbish")
    inputs = [tracks, tmp_path / "bad.mcap", write_bag(tmp_path / "bag", messages)]
    code, text = cli("replay", *inputs, "--out", tmp_path / "out", "--jobs", 1)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert code == 2
    assert "bad.mcap" in summary["failed"][0] in text
    futures = [recording["overall"]["complete_futures"] for recording in summary["recordings"]]
    assert summary["overall"]["complete_futures"] == sum(futures) > max(futures)
    assert sorted(os.listdir(tmp_path / "out/regions")) == ["1_tracks", "3_bag"]


def test_markers_and_grown_objects_come_on_request(replay, messages, tmp_path):
    replay(write_bag(tmp_path / "bag", messages), "--markers", "-p", "grown_objects_lead:=1")
    for topic in ("markers", "agents", "grown_objects"):
        assert len(read_bag(tmp_path / "out/regions", f"/conformal/{topic}")) == len(messages)


@pytest.mark.parametrize("name", ["summary.json", "misses.csv", "regions/notes.txt"])
def test_only_our_own_files_are_replaced(cli, replay, tracks, tmp_path, name):
    replay(tracks)
    (tmp_path / "out/mine.txt").write_text("kept")
    replay(tracks)
    (tmp_path / "out" / name).write_text("edited")
    code, text = cli("replay", tracks, "--out", tmp_path / "out")
    assert (code, name in text) == (2, True)
    assert [(tmp_path / "out" / n).read_text() for n in (name, "mine.txt")] == ["edited", "kept"]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_earlier_output(replay, tracks, tmp_path, number):
    replay(tracks)
    before, long = files(tmp_path / "out"), crowd(300, 20).write_csv(tmp_path / "long.csv")
    with subprocess.Popen(
        [*COMMAND, long, "--out", tmp_path / "out"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `make test &` ignores it
    ) as process:
        while process.poll() is None and not any(
            p.stat().st_size for p in tmp_path.glob("out/.partial*/*/*.mcap")
        ):
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (130, b"conformal-ros: interrupted\n")
    assert files(tmp_path / "out") == before


def test_a_full_disk_leaves_the_earlier_output(replay, tracks, tmp_path):
    replay(tracks)
    before = files(tmp_path / "out")
    done = subprocess.run(
        [*COMMAND, tracks, "--out", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 * 10**5,) * 2),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "File too large" in done.stderr
    assert files(tmp_path / "out") == before


def test_compare_puts_the_default_beside_the_literature_or_the_given_files(cli, tracks, tmp_path):
    code, text = cli("compare", tracks, "--out", tmp_path, "--skip", 10, "--jobs", 1)
    found = json.loads((tmp_path / "comparison.json").read_text())
    figures = {name: summary["overall"] for name, summary in found.items()}
    assert (code, list(figures)) == (0, ["default", "per step", "Bonferroni", "ACI"])
    whole = {name: found["coverage_of_complete_futures"] for name, found in figures.items()}
    (new,) = re.findall(r"new track +\d+ +(.*)", text)
    assert new.split() == [
        percent(f["by_situation"]["new track"]["coverage"]) for f in found.values()
    ]
    assert percent(found["ACI"]["plans"]["refused"]) in re.findall("(?m)^ACI .*", text)[0]
    assert whole["per step"] < 0.88 < whole["default"] < whole["Bonferroni"]

    for name, alpha in (("a", 0.2), ("b", 0.05)):
        (tmp_path / f"{name}.yaml").write_text(
            f"conformal: {{ros__parameters: {{alpha: {alpha}}}}}"
        )
    code, text = cli("compare", tracks, tmp_path / "a.yaml", tmp_path / "b.yaml", "--jobs", 1)
    assert re.findall(r"(\w)\.yaml +(\S+%)", text) == [("a", "80.0%"), ("b", "95.0%")]


def test_the_baselines_have_the_horizon_of_the_calibration_file():
    warm = Settings(calibration_file=str(needs.ROOT / "test/data/calibration_v1.npz"))
    horizons = {Engine(settings).settings.horizon for settings in baselines(warm).values()}
    assert horizons == {3}


def test_compare_takes_files_after_an_option_and_starts_its_baselines_cold(cli, tracks, tmp_path):
    (tmp_path / "a.yaml").write_text("conformal: {ros__parameters: {alpha: 0.2}}")
    code, text = cli("compare", tracks, "--skip", 5, tmp_path / "a.yaml")
    assert (code, "80.0%" in text) == (0, True)
    frozen = Settings(adaptation="frozen", calibration_file="c.npz", confidence=0.9)
    assert [s.calibration_file for s in baselines(frozen).values()] == ["c.npz", "", "", ""]


def test_a_tracker_that_coasts_along_its_prediction_is_reported(replay, tmp_path):
    coasting = np.arange(30 * RATE)[:, None] >= 12 * RATE
    traffic = crowd(30, 25)
    traffic.velocities[:] = np.where(coasting, traffic.velocities[12 * RATE], traffic.velocities)
    traffic.places[:] = np.cumsum(traffic.velocities / RATE, axis=0) + 10j * np.arange(25)
    summary = replay(write_bag(tmp_path / "bag", wire.crowd_messages(traffic, CLOUD)))
    assert summary["blind_spots"]["exact_share"] == pytest.approx(0.6, abs=0.02)
    assert "repeated their prediction exactly" in summary["verdict"]["details"][-1]
