import json
import pickle
import zipfile

import numpy as np
import pytest

from conformal_ros import Engine, InputError, Settings
from conformal_ros.core.data.arrays import frame_from_arrays
from conformal_ros.core.model.network.layers import layers_of
from conformal_ros.storage import calibration_file
from support import needs
from support.cases import junction
from support.streams import LEADS, crowd, run, xy

VERSION_1 = needs.ROOT / "test/data/calibration_v1.npz"
VERSION_2 = VERSION_1.with_name("calibration_v2.npz")


def started(path, sources=("",), **settings):
    return Engine(Settings(calibration_file=str(path), **settings), sources)


def saved(path, engine):
    engine.save(path)
    return path


@pytest.mark.parametrize(
    "settings",
    [
        {"adaptation": "none"},
        {"coverage": "bonferroni", "shape": "box", "adaptation": "aci", "modes": "aps"},
    ],
)
def test_a_restored_engine_goes_on_as_the_saved_one_would(tmp_path, settings):
    settings |= {"window": 500, "scale": "learned"}  # a network's samples are not saved
    engine = run(crowd(20, 10, labels=[1, 7] * 5), **settings).engine
    restored, later = started(saved(tmp_path / "c", engine), **settings), crowd(10, 10, seed=1)
    engine.restart()
    assert run(later, restored).last.tobytes() == run(later, engine).last.tobytes()


def test_all_that_the_default_has_learned_is_restored(tmp_path):
    engine = run(crowd(20, 10, labels=[1, 7] * 5)).engine
    before = calibration_file.part_of(engine).arrays
    after = calibration_file.part_of(started(saved(tmp_path / "c", engine))).arrays
    assert all(array.any() and np.array_equal(array, after[name]) for name, array in before.items())


def test_a_file_of_version_1_opens_whole():
    path = VERSION_1
    stored, again = np.load(path), calibration_file.part_of(started(path, window=200)).arrays
    assert (again.pop("novelty") == 1).all()
    learned = {n for n in stored if n.startswith("regions.") and stored[n].any()}
    learned.remove("regions.crest")  # a copy of Q, which follows from the scores
    assert {f"regions.{name}" for name in again} == learned
    assert all(np.array_equal(array, stored[f"regions.{name}"]) for name, array in again.items())
    for adaptation in ("tracking", "frozen"):
        assert (
            started(path, adaptation=adaptation).step(crowd(1, 1).frame(0)).rows["status"] == 0
        ).all()


def test_a_file_of_version_1_gives_the_regions_that_it_gave():
    """The fixture has 8 s of four cars, and the last step's regions as 4e72c8b published them."""
    then = np.load(VERSION_1.with_name("calibration_v1_regions.npz"))
    frozen, tracking = (started(VERSION_1, adaptation=name) for name in ("frozen", "tracking"))
    for n, (place, velocity) in enumerate(zip(then["places"], then["velocities"], strict=True)):
        paths = xy(place[:, None] + velocity[:, None] * LEADS)
        details = {"labels": [1] * 4, "velocities": xy(velocity)}
        frame = frame_from_arrays(100 + n / 10, [0, 1, 2, 3], xy(place), paths, LEADS, **details)
        rows = frozen.step(frame).tubes[:, -1]
        for name in then["frozen"].dtype.names:
            assert rows[name] == pytest.approx(then["frozen"][n][name], rel=1e-5), (n, name)
        if n == 0:  # with the margin of a warm start, and before it learns
            rows, old = tracking.step(frame).tubes[:, -1], then["tracking"][0]
            margin = np.exp(0.4 - np.load(VERSION_1)["regions.theta"][0, 0])
            assert rows["x"] == pytest.approx(old["x"], rel=1e-5)
            assert rows["half_length"] == pytest.approx(margin * old["half_length"], rel=1e-5)


def test_a_file_of_version_2_keeps_its_scores_and_what_its_network_knows_of_agents():
    """`calibrate` of 0.2.0 made the fixture, from 30 s of 40 cars and pedestrians that swerve."""
    stored, engine = np.load(VERSION_2), started(VERSION_2)
    again = calibration_file.part_of(engine).arrays
    for name in ("group", "counts", "scores", "peak", "novelty"):
        assert np.array_equal(again[name], stored[f"regions.{name}"])
    hidden = layers_of(again["network"]).hidden
    old = stored["regions.network"][: 32 * 44].reshape(32, 44)
    of_modes = [7, 8, 18, 19, 43]
    assert np.array_equal(np.delete(hidden[:, :44], of_modes, 1), np.delete(old, of_modes, 1))
    assert not hidden[:, [*of_modes, 44, 45, 46, 47]].any()


@pytest.mark.parametrize("adaptation", ["tracking", "aci", "frozen"])
def test_a_file_of_version_2_does_not_start_out_under_covering(adaptation):
    engine = started(VERSION_2, adaptation=adaptation)
    assert run(crowd(13, 40, 0.3, seed=4, labels=[1, 7] * 20), engine).miss_rate() < 0.1


def test_a_file_of_version_2_holds_less_likely_paths_and_is_migrated_only_once(tmp_path):
    engine = started(VERSION_2)
    again = calibration_file.part_of(started(saved(tmp_path / "c", engine))).arrays
    assert np.array_equal(again["network"], engine.scale.model["network"])
    assert junction(engine, 100, [0, 1], [0.9, 0.1], seed=0)[0].mean() >= 0.85


def test_a_network_with_features_of_a_later_release_is_refused(tmp_path):
    engine = Engine()
    engine.scale.model["features"][:] = 3
    with pytest.raises(InputError, match="features of version 3, which a later release made"):
        started(saved(tmp_path / "c", engine))


def test_an_unnamed_scale_is_the_files_and_a_named_one_must_match():
    started(VERSION_1, scale="learned", horizon=3)
    settings = pickle.loads(pickle.dumps(Settings(calibration_file=str(VERSION_1))))
    assert Engine(settings).settings.scale == "learned"
    with pytest.raises(InputError, match="calibrated with 'scale: learned', not 'network'"):
        started(VERSION_1, scale="network")


def test_an_unnamed_horizon_is_the_files_and_a_named_one_must_match():
    engine = started(VERSION_1, scale="learned")
    engine.retune(Settings(calibration_file=str(VERSION_1), alpha=0.2))
    rows = engine.step(crowd(1, 1).frame(0)).rows
    assert (engine.settings.horizon, rows["t"].max(), rows["status"].any()) == (3, 3, False)
    with pytest.raises(InputError, match=r"calibrated with 'horizon: 3\.0', not '3\.5'"):
        started(VERSION_1, horizon=3.5)


def test_a_longer_horizon_is_taken(tmp_path):
    path = saved(tmp_path / "c", Engine(Settings(horizon=4.8, step=0.4)))
    assert started(path, step=0.4).settings.horizon == 4.8


@pytest.mark.parametrize("step", [0.2, 0.4])
def test_another_step_is_named_as_the_cause_and_not_the_horizon_that_follows_from_it(step):
    with pytest.raises(InputError, match=r"calibrated with 'step: 0\.5'"):
        started(VERSION_1, step=step)


def test_a_file_is_saved_as_version_3_with_the_trained_network(tmp_path):
    engine = run(crowd(10, 10)).engine
    header, _ = calibration_file.load_with_header(saved(tmp_path / "c", engine))
    new, trained, restored = (
        e.scale.model["network"].tolist() for e in (Engine(), engine, started(tmp_path / "c"))
    )
    assert header["version"] == 3
    assert new != trained == restored


@pytest.mark.parametrize(
    "change", [{"horizon": 2}, {"shape": "box"}, {"moving_speed": 1}, {"modes": "top"}]
)
def test_other_settings_are_refused_by_name(tmp_path, change):
    (name,) = change
    with pytest.raises(InputError, match=f"c.npz: .* calibrated with '{name}"):
        started(saved(tmp_path / "c.npz", Engine()), **change)


def test_sources_are_matched_by_name(tmp_path):
    path = saved(
        tmp_path / "c", run(crowd(10, 10), Engine(Settings(horizon=3), ["/a", "/b"])).engine
    )
    engine = started(path, ["/c", "/b", "/a"])
    assert [engine.step(crowd(1, 1).frame(0), s).rows["status"][0] for s in range(3)] == [1, 1, 0]
    with pytest.raises(InputError, match="calibrated on /a"):
        started(path, ["/b"])


def test_damage_of_any_kind_is_refused_or_harmless(tmp_path):
    path = saved(tmp_path / "c.npz", run(crowd(10, 20)).engine)
    good, random, refusals = path.read_bytes(), np.random.default_rng(0), []
    expected = started(path).step(crowd(1, 1).frame(0)).rows.tobytes()
    header = good.index(b"NUMPY", good.index(b"regions.scores"))
    for at in [*random.integers(len(good), size=300), *range(header, header + 80)]:
        path.write_bytes(good[:at] + (bytes([good[at] ^ 1]) + good[at + 1 :] if at % 3 else b""))
        try:
            assert started(path).step(crowd(1, 1).frame(0)).rows.tobytes() == expected
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 200
    assert all(refusal.startswith(str(path)) for refusal in refusals)


def test_a_pickle_or_a_later_version_is_refused(tmp_path):
    np.savez(tmp_path / "pickle.npz", header=np.array([{}], object))
    np.savez(
        tmp_path / "later.npz", header=json.dumps({"format": calibration_file.FORMAT, "version": 4})
    )
    assert zipfile.is_zipfile(tmp_path / "pickle.npz")
    with pytest.raises(InputError, match="not a calibration"):
        calibration_file.load(tmp_path / "pickle.npz")
    with pytest.raises(InputError, match="version 4"):
        calibration_file.load(tmp_path / "later.npz")


def test_what_a_node_saved_is_no_split_calibration(tmp_path):
    with pytest.raises(InputError, match="conformal-ros calibrate"):
        started(saved(tmp_path / "c", Engine()), adaptation="frozen")
