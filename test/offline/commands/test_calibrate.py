import numpy as np
import pytest

from conformal_ros import Engine, InputError, Settings
from conformal_ros.core.calibration.windows import scores_of
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.calibration import calibrate
from conformal_ros.storage import calibration_file
from conformal_ros.toolbox import conformal_quantile
from support import wire
from support.streams import LEADS, PLAIN, crowd, run


def started(path, sources=("",), **settings):
    return Engine(Settings(calibration_file=str(path), **settings), sources)


def calibrated(tmp_path, traffic, **settings):
    bag = wire.write_bag(tmp_path / "bag", wire.crowd_messages(traffic, wire.CLOUD))
    calibration_file.save(tmp_path / "c.npz", calibrate([Input(bag)], Settings(**settings)).parts)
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
        result = calibrate(recordings * [Input(bag)], Settings(**PLAIN))
        assert result.parts["regions_split"].arrays["counts"].sum() == recordings * 40


@pytest.mark.parametrize(
    "settings", [{}, {"modes": "aps"}, {"coverage": "bonferroni", "shape": "box"}]
)
def test_a_learned_shape_is_frozen_too_and_comes_from_other_agents(tmp_path, settings):
    """The guarantee is for the mean over calibrations: one of 500 agents is off by 2 points."""
    missed = []
    for seed in (0, 2, 4, 6):
        (folder := tmp_path / str(seed)).mkdir()
        path = calibrated(folder, crowd(30, 200, seed=seed, lifetime=6), **settings)
        engine = started(path, adaptation="frozen", **settings)
        before = calibration_file.part_of(engine).arrays
        assert 0.4 * 1000 < before["counts"][0, 0] < 0.6 * 1000
        assert before["weights"].any()
        missed.append(run(crowd(30, 100, seed=seed + 1, lifetime=6), engine).miss_rate())
        after = calibration_file.part_of(engine).arrays
        assert all(np.array_equal(before[name], after[name]) for name in before if name != "peak")
    assert (0 if "coverage" in settings else 0.08) < np.mean(missed) < 0.12


def test_the_command_starts_a_replay_warm_and_replaces_nothing_unasked(
    cli, replay, refused, tracks, tmp_path
):
    file = tmp_path / "c.npz"
    assert "calibration_file:=none" in refused(tracks, "-p", f"calibration_file:={file}")
    assert "given twice" in cli("calibrate", tracks, tracks, "--out", file)[1]
    assert "is no calibration" in cli("calibrate", tracks, "--out", tracks, "--force")[1]
    assert cli("calibrate", tracks, "--out", file)[0] == 0
    content = file.read_bytes()
    assert cli("calibrate", tracks, "--out", file)[0] == 2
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
    result = calibrate(sources, Settings(prediction_topics=["p"], observation_topics=["o"]))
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
