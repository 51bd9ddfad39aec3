import numpy as np
import pytest

from conformal_ros import Engine, InputError, Settings
from conformal_ros.core.calibration.windows import scores_of
from conformal_ros.core.data.arrays import prediction_columns
from conformal_ros.core.data.frame import id_hash
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.calibration import calibrate
from conformal_ros.storage import calibration_file
from conformal_ros.toolbox import conformal_quantile
from conformal_ros.traffic.roads import random_road, vehicles
from conformal_ros.traffic.scene import Predictor, scene_of
from conformal_ros.traffic.trackers import Tracker
from support import needs, wire
from support.streams import GRID, LEADS, PLAIN, crowd, run
from support.thinning import thin_bag, thin_miss_rate

pytestmark = pytest.mark.usefixtures("no_pictures")


def started(path, sources=("",), **settings):
    return Engine(Settings(calibration_file=str(path), **settings), sources)


def calibrated(tmp_path, traffic, thin=False, **settings):
    if thin:
        bag = thin_bag(traffic, tmp_path / "bag")
    else:
        bag = wire.write_bag(tmp_path / "bag", wire.crowd_messages(traffic, wire.CLOUD))
    calibration_file.save(
        tmp_path / "c.npz", calibrate([Input(bag)], Settings(**GRID | settings)).parts
    )
    return tmp_path / "c.npz"


@pytest.mark.parametrize("confidence", [0, 0.95])
def test_frozen_thresholds_are_the_quantile_of_one_score_per_agent(tmp_path, confidence):
    path = calibrated(tmp_path, crowd(10, 150), **PLAIN)
    engine = started(path, adaptation="frozen", confidence=confidence, **PLAIN)
    (window,) = np.flatnonzero(engine.calibration.quantiles.windows.pushed)
    scores = scores_of(engine.calibration.quantiles.windows, window)
    assert len(scores) == 150
    radii = run(crowd(20, 5, 0.5, seed=1), engine).last["half_length"]
    assert radii == pytest.approx(conformal_quantile(scores, 0.1, confidence) * LEADS[-1], rel=1e-5)


def test_an_agent_counts_once_in_a_looping_bag_and_again_in_another_recording(tmp_path):
    bag = wire.write_bag(tmp_path / "bag", 3 * [*wire.crowd_messages(crowd(6, 40), wire.CLOUD)])
    for recordings in (1, 2):
        result = calibrate(recordings * [Input(bag)], Settings(**GRID, **PLAIN))
        assert result.parts["regions_split"].arrays["counts"].sum() == recordings * 40


@pytest.mark.parametrize(
    "settings",
    [{}, {"scale": "learned"}, {"modes": "aps"}, {"coverage": "bonferroni", "shape": "box"}],
)
def test_a_learned_shape_is_frozen_too_and_comes_from_other_agents(tmp_path, settings):
    """The guarantee is for the mean over calibrations: one of 500 agents is off by 2 points."""
    missed = []
    for seed in (0, 2, 4, 6):
        (folder := tmp_path / str(seed)).mkdir()
        path = calibrated(folder, crowd(30, 200, seed=seed, lifetime=6), thin=True, **settings)
        engine = started(path, adaptation="frozen", **settings)
        before = calibration_file.part_of(engine).arrays
        assert 0.4 * 1000 < before["counts"][0, 0] < 0.6 * 1000
        if "scale" in settings:
            assert before["weights"].any()
        else:
            assert (before["network"] != Engine().scale.model["network"]).any()
        missed.append(thin_miss_rate(crowd(30, 100, seed=seed + 1, lifetime=6), engine))
        after = calibration_file.part_of(engine).arrays
        assert all(np.array_equal(before[name], after[name]) for name in before if name != "peak")
    assert (0 if "coverage" in settings else 0.08) < np.mean(missed) < 0.12


def test_the_command_starts_a_replay_warm_and_replaces_nothing_unasked(
    cli, replay, refused, tracks, tmp_path
):
    file = tmp_path / "c.npz"
    assert "calibration_file:=none" in refused(tracks, "-p", f"calibration_file:={file}")
    assert "given twice" in cli("calibrate", tracks, tracks, "-p", "horizon:=3", "--out", file)[1]
    assert "is no calibration" in cli("calibrate", tracks, "--out", tracks, "--force")[1]
    assert cli("calibrate", tracks, "-p", "horizon:=3", "--out", file)[0] == 0
    content = file.read_bytes()
    assert cli("calibrate", tracks, "-p", "horizon:=3", "--out", file)[0] == 2
    assert replay(tracks)["blind_spots"]["fallback_share"] > 0.04
    assert replay(tracks, "-p", f"calibration_file:={file}")["blind_spots"]["fallback_share"] == 0
    assert file.read_bytes() == content


def test_a_path_and_its_odometry_fall_in_the_same_half(tmp_path):
    traffic, bags = crowd(5, 1), [tmp_path / "a", tmp_path / "b"]
    both = zip(
        *(
            wire.crowd_messages(traffic, k, t)
            for k, t in [(wire.ODOMETRY, "/o"), (wire.PATH, "/p")]
        ),
        strict=True,
    )
    messages = [message for pair in both for message in pair]
    sources = [Input(wire.write_bag(bag, messages)) for bag in bags]
    result = calibrate(
        sources, Settings(prediction_topics=["p"], observation_topics=["o"], scale="learned")
    )
    split = result.parts["regions_split"].arrays
    assert (split["counts"].sum(), split["weights"].any()) == (1, True)
    assert "too few agents for 'adaptation: frozen'" in result.warnings[-1]


def test_frozen_groups_that_cannot_reach_the_rank_are_named(tmp_path):
    path = crowd(5, 150, labels=[1] * 100 + [7] * 50).write_csv(tmp_path / "t.csv")
    frozen = Settings(adaptation="frozen", calibration_file="c", alpha=0.01, **PLAIN)
    (warning,) = calibrate([Input(path)], frozen).warnings
    assert warning.endswith("borrow or fall back: pedestrian, still, no path; pedestrian, moving")


def test_tracks_and_a_predictors_output_are_not_calibrated_together(tracks, tmp_path):
    (tmp_path / "p.csv").write_text("t,id,lead,x,y\n0,a,0,0,0\n0,a,3,1,1\n")
    with pytest.raises(InputError, match="one calibration is for one predictor"):
        calibrate([Input(tracks), Input(tmp_path / "p.csv")], Settings())


def road_bag(folder, seed, seconds):
    """Other drivers for each seed, on one road, with a predictor that overrates their speed."""
    random = np.random.default_rng(seed)
    motion = vehicles(random, seconds, random_road(np.random.default_rng(2)), 6)
    scene = scene_of(random, motion, Tracker(noise=0.05), Predictor(bias=0.1), LEADS)
    messages = []
    for n in range(len(scene.paths)):
        arrays, details = scene.arrays(n)
        cloud = wire.cloud(100 + n / 10, prediction_columns(*arrays, **details))
        messages.append(("/objects", wire.CLOUD, cloud))
    return wire.write_bag(folder, messages)


def test_a_warm_start_on_other_traffic_is_tighter_than_a_cold_one_and_covers(cli, replay, tmp_path):
    file = tmp_path / "c.npz"
    assert (
        cli("calibrate", road_bag(tmp_path / "first", 0, 120), "-p", "horizon:=3", "--out", file)[0]
        == 0
    )
    later = [road_bag(tmp_path / "later", 1, 60), "--skip", 10]  # past the cold one's fallback
    cold, warm = replay(*later), replay(*later, "-p", f"calibration_file:={file}")
    assert warm["with_path"]["area"] < 0.9 * cold["with_path"]["area"]
    assert warm["overall"]["coverage"] > 0.88


def test_no_score_comes_from_data_that_the_network_was_trained_on(tmp_path):
    traffic = crowd(20, 6, 0.3, lifetime=8)
    kept = calibration_file.load(calibrated(tmp_path, traffic, carry_time=0))["regions"].arrays
    online = calibration_file.part_of(run(traffic, carry_time=0).engine).arrays
    assert np.sort(kept["scores"]) == pytest.approx(np.sort(online["scores"]), rel=0.05)


def test_short_clips_are_covered_from_a_calibration_on_other_clips(tmp_path):
    missed = []
    for seed in range(3):
        (folder := tmp_path / str(seed)).mkdir()
        swerves = np.random.default_rng(seed).lognormal(-1.5, 0.5, (12, 4))
        first = crowd(120, 4, swerves.repeat(100, axis=0), seed, lifetime=10)
        path = calibrated(folder, first)
        for clip, swerve in enumerate(np.random.default_rng(9 + seed).lognormal(-1.5, 0.5, (8, 4))):
            missed.append(
                run(crowd(10, 4, swerve, 100 * seed + clip + 9), started(path)).miss_rate()
            )
    assert np.mean(missed) < 0.1


def test_the_agents_that_give_frozen_scores_do_not_train_its_network(tmp_path):
    traffic = crowd(10, 40)
    ids = traffic.frame(0).agents["id"]
    traffic.ids[:, id_hash(ids.T) % 2 == 0] = -1
    parts = calibration_file.load(calibrated(tmp_path, traffic))
    prior = Engine().scale.model["network"].tolist()
    rolling, split = (parts[name].arrays for name in ("regions", "regions_split"))
    assert rolling["network"].tolist() != prior == split["network"].tolist()
    assert split["counts"].sum() == (traffic.ids[0] >= 0).sum()


def test_a_replay_takes_the_files_scale(cli, refused, tracks, tmp_path):
    file = ["-p", f"calibration_file:={needs.ROOT / 'test/data/calibration_v1.npz'}"]
    code, _ = cli("replay", tracks, *file, "--out", tmp_path / "out")
    assert (code, "scale: learned" in (tmp_path / "out/report.html").read_text()) == (0, True)
    assert "with 'scale: learned'" in refused(tracks, *file, "-p", "scale:=network")
