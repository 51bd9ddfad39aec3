import json
import pickle
import zipfile

import numpy as np
import pytest

from conformal_ros import Engine, InputError, Settings
from conformal_ros.core.data.arrays import frame_from_arrays
from conformal_ros.storage import calibration_file
from support import needs
from support.streams import crowd, run, xy

VERSION_1 = needs.ROOT / "test/data/calibration_v1.npz"


def started(path, sources=("",), **settings):
    return Engine(Settings(calibration_file=str(path), **settings), sources)


def saved(path, engine):
    engine.save(path)
    return path


@pytest.mark.parametrize(
    "settings",
    [{}, {"coverage": "bonferroni", "shape": "box", "adaptation": "aci", "modes": "aps"}],
)
def test_a_restored_engine_goes_on_as_the_saved_one_would(tmp_path, settings):
    settings |= {"window": 500, "scale": "learned"}  # a network's samples are not saved
    engine = run(crowd(20, 10, labels=[1, 7] * 5), **settings).engine
    restored, later = started(saved(tmp_path / "c", engine), **settings), crowd(10, 10, seed=1)
    engine.restart()
    assert run(later, restored).last.tobytes() == run(later, engine).last.tobytes()


def test_a_file_of_version_1_opens_whole():
    path = VERSION_1
    stored, again = np.load(path), calibration_file.part_of(started(path, window=200)).arrays
    assert (again.pop("novelty") == 1).all()
    learned = {n for n in stored if n.startswith("regions.") and stored[n].any()}
    assert {f"regions.{name}" for name in again} == learned
    assert all(np.array_equal(array, stored[f"regions.{name}"]) for name, array in again.items())
    for adaptation in ("tracking", "frozen"):
        assert (
            started(path, adaptation=adaptation).step(crowd(1, 1).frame(0)).rows["status"] == 0
        ).all()


@pytest.mark.parametrize("adaptation", ["tracking", "frozen"])
def test_a_file_of_version_1_gives_the_regions_that_it_gave(adaptation):
    """The fixture has 8 s of four cars, and the last step's regions as 4e72c8b published them."""
    then = np.load(VERSION_1.with_name("calibration_v1_regions.npz"))
    engine, leads = started(VERSION_1, adaptation=adaptation), np.arange(1, 7) / 2
    for n, (place, velocity) in enumerate(zip(then["places"], then["velocities"], strict=True)):
        paths = xy(place[:, None] + velocity[:, None] * leads)
        details = {"labels": [1] * 4, "velocities": xy(velocity)}
        frame = frame_from_arrays(100 + n / 10, [0, 1, 2, 3], xy(place), paths, leads, **details)
        rows = engine.step(frame).tubes[:, -1]
        for name in then[adaptation].dtype.names:
            assert rows[name] == pytest.approx(then[adaptation][n][name], rel=1e-5), (n, name)


def test_an_unnamed_scale_is_the_files_and_a_named_one_must_match(caplog):
    started(VERSION_1, scale="learned", horizon=3)
    assert not caplog.text
    settings = pickle.loads(pickle.dumps(Settings(calibration_file=str(VERSION_1))))
    assert Engine(settings).settings.scale == "learned"
    assert "To upgrade to 'scale: network'" in caplog.text
    with pytest.raises(InputError, match="calibrated with 'scale: learned', not 'network'"):
        started(VERSION_1, scale="network")


def test_an_unnamed_horizon_is_the_files_and_a_named_one_must_match(caplog):
    engine = started(VERSION_1, scale="learned")
    engine.retune(Settings(calibration_file=str(VERSION_1), alpha=0.2))
    rows = engine.step(crowd(1, 1).frame(0)).rows
    assert (engine.settings.horizon, rows["t"].max(), rows["status"].any()) == (3, 3, False)
    assert "To upgrade to 'horizon: 3.5'" in caplog.text
    with pytest.raises(InputError, match=r"calibrated with 'horizon: 3\.0', not '3\.5'"):
        started(VERSION_1, horizon=3.5)


def test_a_longer_horizon_is_taken_without_advice(tmp_path, caplog):
    path = saved(tmp_path / "c", Engine(Settings(horizon=4.8, step=0.4)))
    assert (started(path, step=0.4).settings.horizon, caplog.text) == (4.8, "")


@pytest.mark.parametrize("step", [0.2, 0.4])
def test_another_step_is_named_as_the_cause_and_not_the_horizon_that_follows_from_it(step):
    with pytest.raises(InputError, match=r"calibrated with 'step: 0\.5'"):
        started(VERSION_1, step=step)


def test_a_file_is_saved_as_version_2_with_the_trained_network(tmp_path):
    engine = run(crowd(10, 10)).engine
    header, _ = calibration_file.load_with_header(saved(tmp_path / "c", engine))
    new, trained, restored = (
        e.scale.model["network"].tolist() for e in (Engine(), engine, started(tmp_path / "c"))
    )
    assert header["version"] == 2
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
        tmp_path / "later.npz", header=json.dumps({"format": calibration_file.FORMAT, "version": 3})
    )
    assert zipfile.is_zipfile(tmp_path / "pickle.npz")
    with pytest.raises(InputError, match="not a calibration"):
        calibration_file.load(tmp_path / "pickle.npz")
    with pytest.raises(InputError, match="version 3"):
        calibration_file.load(tmp_path / "later.npz")


def test_what_a_node_saved_is_no_split_calibration(tmp_path):
    with pytest.raises(InputError, match="conformal-ros calibrate"):
        started(saved(tmp_path / "c", Engine()), adaptation="frozen")
