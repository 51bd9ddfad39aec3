import json
import zipfile

import numpy as np
import pytest

from conformal_ros import Engine, InputError, Settings
from conformal_ros.storage import calibration_file
from support import needs
from support.streams import crowd, run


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
    settings |= {"window": 500}
    engine = run(crowd(20, 10, labels=[1, 7] * 5), **settings).engine
    restored, later = started(saved(tmp_path / "c", engine), **settings), crowd(10, 10, seed=1)
    engine.restart()
    assert run(later, restored).last.tobytes() == run(later, engine).last.tobytes()


def test_a_file_of_version_1_opens_whole():
    path = needs.ROOT / "test/data/calibration_v1.npz"
    stored, again = np.load(path), calibration_file.part_of(started(path, window=200)).arrays
    learned = {n for n in stored if n.startswith("regions.") and stored[n].any()}
    assert {f"regions.{name}" for name in again} == learned
    assert all(np.array_equal(array, stored[f"regions.{name}"]) for name, array in again.items())
    for adaptation in ("tracking", "frozen"):
        assert (
            started(path, adaptation=adaptation).step(crowd(1, 1).frame(0)).rows["status"] == 0
        ).all()


@pytest.mark.parametrize(
    "change", [{"horizon": 2}, {"shape": "box"}, {"moving_speed": 1}, {"modes": "top"}]
)
def test_other_settings_are_refused_by_name(tmp_path, change):
    (name,) = change
    with pytest.raises(InputError, match=f"c.npz: .* calibrated with '{name}"):
        started(saved(tmp_path / "c.npz", Engine()), **change)


def test_sources_are_matched_by_name(tmp_path):
    path = saved(tmp_path / "c", run(crowd(10, 10), Engine(sources=["/a", "/b"])).engine)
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
        tmp_path / "later.npz", header=json.dumps({"format": calibration_file.FORMAT, "version": 2})
    )
    assert zipfile.is_zipfile(tmp_path / "pickle.npz")
    with pytest.raises(InputError, match="not a calibration"):
        calibration_file.load(tmp_path / "pickle.npz")
    with pytest.raises(InputError, match="version 2"):
        calibration_file.load(tmp_path / "later.npz")


def test_what_a_node_saved_is_no_split_calibration(tmp_path):
    with pytest.raises(InputError, match="conformal-ros calibrate"):
        started(saved(tmp_path / "c", Engine()), adaptation="frozen")
