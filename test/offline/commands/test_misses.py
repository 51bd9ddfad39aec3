"""misses.csv, the map, playing a miss back, and clips of one drive."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

from conformal_ros import InputError, read_regions
from conformal_ros.config.playback import playback
from conformal_ros.messages.markers import MARKERS
from conformal_ros.offline.metrics import audit, sums
from support import needs, wire
from support.streams import AHEAD, LEADS, RATE, crowd, holds
from support.thinning import thin_csv

pytestmark = pytest.mark.usefixtures("no_pictures")


def test_the_table_has_each_missed_prediction_in_exactly_one_run(replay, monkeypatch, tmp_path):
    monkeypatch.setattr(audit, "_ROWS", 500)
    monkeypatch.setattr(sums, "_FUTURES", 300)
    traffic = crowd(20, 8, 0.3)
    replay(wire.write_bag(tmp_path / "bag", wire.crowd_messages(traffic, wire.CLOUD)))
    expected, tables = set(), wire.read_bag(tmp_path / "out/regions")
    for n, raw in enumerate(tables):
        seen = AHEAD[n + AHEAD < len(tables)]
        tubes = read_regions(wire.deserialize(raw, wire.CLOUD)).tubes[:, 1 : len(seen) + 1]
        missed = ~holds(tubes, traffic.places[n + seen].T).all(axis=1)
        expected |= {(agent, n) for agent in traffic.ids[n, missed].tolist()}

    misses, listed = pd.read_csv(tmp_path / "out/misses.csv"), []
    for run in misses.itertuples():
        first, last = (round((stamp - 100) * RATE) for stamp in (run.first_stamp, run.last_stamp))
        listed += [(run.id, n) for n in range(first, last + 1)]
        assert run.predictions == last - first + 1
        assert not {(run.id, first - 1), (run.id, last + 1)} & expected
    assert sorted(listed) == sorted(expected) != []
    assert misses["metres_outside"].is_monotonic_decreasing


@pytest.mark.parametrize("swerves", [True, False])
def test_the_map_marks_the_place_where_agents_swerve_and_none_by_chance(replay, tmp_path, swerves):
    """Cars drive 400 m along one road. At 300 m they all jump a lane, or none does."""
    traffic, time = crowd(120, 20, 0.1, labels=[1] * 20), np.arange(1200)[:, None] / RATE
    driven = 10 * time + 20 * np.arange(20)
    traffic.ids[:], x = 20 * (driven // 400) + np.arange(20), driven % 400
    wobble = traffic.places - traffic.places.mean(axis=0)
    traffic.places[:] = x + 0.02 * wobble + 6j * (x > 300) * swerves
    summary = replay(thin_csv(traffic, tmp_path / "t.csv"), "-pscale:=lead", "-palpha:=0.2")
    (found,) = summary["by_place"]
    marked = [cell["x"] for cell in found["cells"] if cell["short"]]
    assert bool(marked) == swerves
    assert all(268 <= x <= 310 for x in marked), marked


def test_a_replay_plays_back_from_before_a_miss_with_the_agents(replay, tmp_path):
    traffic = crowd(20, 4, 0.3)
    bag = wire.write_bag(tmp_path / "bag", wire.crowd_messages(traffic, wire.CLOUD))
    given = {"bag": "", "replay": str(tmp_path / "out"), "miss": "2", "rate": "1", "delay": "5"}
    view = (needs.ROOT / "config/conformal.rviz").read_text()
    replay(bag)
    with pytest.raises(InputError, match="replay with --markers"):
        playback(given, view)
    with pytest.raises(InputError, match="has no miss '0'"):
        playback(given | {"miss": "0"}, view)

    replay(bag, "--markers")
    miss = pd.read_csv(tmp_path / "out/misses.csv").iloc[1]
    player, view, needs_node = playback(given, view)
    n = round((miss["stamp"] - 100) * RATE)
    assert (player[0], needs_node) == (str(tmp_path / "out/regions"), False)
    assert miss["bag_seconds"] == pytest.approx(n / 100)  # they were recorded 10 ms apart
    camera = yaml.safe_load(view)["Visualization Manager"]["Views"]["Current"]
    place = traffic.places[n, list(traffic.ids[n]).index(miss["id"])]
    assert complex(camera["X"], camera["Y"]) == pytest.approx(place, abs=0.01)

    raw = wire.read_bag(tmp_path / "out/regions", "/conformal/agents")[n]
    bodies, paths = (
        np.array([complex(m.pose.position.x + p.x, m.pose.position.y + p.y) for p in m.points])
        for m in wire.deserialize(raw, MARKERS).markers
    )
    assert bodies.reshape(4, -1).mean(axis=1) == pytest.approx(traffic.places[n])
    ends = traffic.places[n] + LEADS[-1] * traffic.velocities[n]
    assert paths.reshape(4, -1)[:, -1] == pytest.approx(ends)


def test_a_bag_in_clips_replays_as_the_whole_bag_does(replay, tmp_path):
    messages = wire.crowd_messages(crowd(18, 8, lifetime=7), wire.CLOUD)
    whole = replay(wire.write_bag(tmp_path / "whole", messages))
    regions = wire.read_bag(tmp_path / "out/regions")
    clips = [
        wire.write_bag(tmp_path / f"c{n}", messages[n : n + 60], first=n) for n in (120, 0, 60)
    ]
    joined = replay(*clips, "--one-drive")
    assert wire.read_bag(tmp_path / "out/regions") == regions
    assert joined["overall"] == whole["overall"]
    for miss in pd.read_csv(tmp_path / "out/misses.csv").itertuples():
        assert miss.recording == str(tmp_path / f"c{round((miss.stamp - 100) * RATE) // 60 * 60}")


@pytest.fixture
def clips(tmp_path):
    """Each starts at time 0, with the same ids in other places."""
    return [crowd(10, 10, speed=v).write_csv(tmp_path / f"clip{v}.csv") for v in (2, 3, 4)]


def test_clips_that_do_not_join_up_share_only_what_was_learned(replay, clips):
    apart, joined = (replay(*clips, *more)["blind_spots"] for more in ([], ["--one-drive"]))
    assert joined["fallback_share"] == pytest.approx(apart["fallback_share"] / 3, rel=0.2)
    assert joined["partly_resolved"] == apart["partly_resolved"]
    assert joined["input_problems"] == {}


@pytest.mark.parametrize("options", [[], ["--one-drive"]])
def test_a_doubt_names_its_clip_alone(cli, clips, tmp_path, options):
    rows = pd.read_csv(clips[1])
    rows.assign(length=1.8, width=4.5, yaw=0).to_csv(clips[1], index=False)
    _, text = cli("replay", *clips, *options, "--out", tmp_path / "out", "--jobs", 1)
    assert text.startswith("Of 3 recordings, clip3.csv may have been misread.")
    doubts = json.loads((tmp_path / "out/summary.json").read_text())["blind_spots"]["doubts"]
    assert [doubt["recording"] for doubt in doubts] == [str(clips[1])]
