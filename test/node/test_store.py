"""Several writers on one calibration file."""

import os
import shutil

import pytest

from conformal_ros import Settings
from conformal_ros.node.statuses import ERROR, OK, WARN
from conformal_ros.node.store import Store
from conformal_ros.storage import calibration_file
from support import needs
from support.streams import crowd

CALIBRATED = needs.ROOT / "test/data/calibration_v1.npz"


class Run:
    def __init__(self, file, **settings):
        self.store = Store(
            Settings(calibration_file=str(file), prediction_topics=["/p"], **settings)
        )
        self.pipeline = self.store.pipeline

    def learn(self, seconds):
        traffic = crowd(seconds, 5)
        for n in range(10 * seconds):
            self.pipeline.engine.step(traffic.frame(n))
        return self

    def save(self):
        assert self.store.save().result()[0]
        return self.store.status.level

    @property
    def scores(self):
        return self.pipeline.parts()["regions"].arrays["scores"].tolist()


def stored(file):
    return calibration_file.load(file)["regions"].arrays["scores"].tolist()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "c.npz"


def test_a_touch_changes_nothing(file):
    shutil.copy(CALIBRATED, file)
    run = Run(file).learn(5)
    os.utime(file, (1, 1))
    assert (run.save(), stored(file)) == (OK, run.scores)


def test_an_old_node_that_saves_late_costs_neither_calibration(file):
    old, new = Run(file).learn(5), Run(file)
    assert (old.save(), new.learn(7).save()) == (OK, WARN)
    assert stored(file) == old.scores != new.scores
    assert Run(file).scores == new.scores


def test_a_touch_between_runs_keeps_what_the_side_file_learned(file):
    old, new = Run(file).learn(5), Run(file).learn(7)
    assert (old.save(), new.save()) == (OK, WARN)
    (side,) = file.parent.glob("c.*.npz")
    while file.stat().st_ctime_ns <= side.stat().st_ctime_ns:
        file.touch()
    assert Run(file).scores == new.scores != old.scores


def test_a_file_that_changed_after_the_side_file_wins_whatever_their_times(file):
    first, second = Run(file).learn(5), Run(file).learn(7)
    assert (first.save(), second.save(), first.learn(6).save()) == (OK, WARN, OK)
    (side,) = file.parent.glob("c.*.npz")
    while side.stat().st_ctime_ns <= file.stat().st_ctime_ns:
        side.touch()
    assert Run(file).scores == first.scores != second.scores


def test_saving_neither_makes_nor_needs_a_lock_file(file):
    run = Run(file).learn(5)
    assert (run.save(), list(file.parent.iterdir())) == (OK, [file])
    (file.parent / ".c.npz.lock").mkdir()  # like another user's file, but closed to root too
    assert (run.learn(6).save(), stored(file)) == (OK, run.scores)


def test_nodes_that_save_at_once_leave_two_whole_files(file):
    runs = [Run(file).learn(5), Run(file).learn(6)]
    for _ in range(10):
        assert all(saved.result()[0] for saved in [r.store.save() for r in runs])
    assert sorted(map(stored, file.parent.glob("*.npz"))) == sorted(run.scores for run in runs)


def test_a_new_calibration_is_used_although_the_node_saved_after_it(file):
    run = Run(file).learn(5)
    shutil.copy(CALIBRATED, file)
    assert run.save() == WARN
    assert Run(file).scores == stored(CALIBRATED)


def test_a_start_with_wrong_settings_does_not_affect_the_next(file):
    shutil.copy(CALIBRATED, file)
    assert Run(file, horizon=2).learn(5).save() == ERROR
    run = Run(file)
    assert (run.store.status.level, run.scores) == (OK, stored(CALIBRATED))


def test_a_side_file_of_other_settings_is_neither_started_from_nor_replaced(file):
    Run(file).learn(5).save()
    Run(file, horizon=2).learn(5).save()
    before = {path: path.read_bytes() for path in file.parent.iterdir()}
    assert Run(file).scores == stored(file)
    third = Run(file, shape="box").learn(5)
    saved, message = third.store.save().result()
    assert (saved, third.store.status.level, "c.side.npz" in message) == (False, ERROR, True)
    assert {path: path.read_bytes() for path in file.parent.iterdir()} == before
    file.with_name("c.side.npz").unlink()
    assert (third.save(), stored(file.with_name("c.side.npz"))) == (ERROR, third.scores)


def test_a_side_file_that_0_2_0_named_by_a_hash_is_kept_and_can_be_opened(file):
    file.write_bytes(b"damaged")
    hashed = shutil.copy(CALIBRATED, file.with_name("c.3fa91c07.npz"))
    Run(file).learn(5).save()
    assert Run(hashed).scores == stored(CALIBRATED)


def test_saving_returns_to_the_file_once_a_damaged_one_is_moved_away(file):
    file.write_bytes(b"damaged")
    run = Run(file).learn(5)
    assert run.save() == ERROR
    file.unlink()
    assert (run.save(), stored(file)) == (OK, run.scores)


def test_the_files_scale_is_taken(file):
    shutil.copy(CALIBRATED, file)
    run = Run(file).learn(5)
    assert (run.pipeline.settings.scale, run.save()) == ("learned", OK)


def test_beside_a_refused_file_the_side_files_scale_is_taken(file):
    file.write_bytes(b"damaged")
    old = Run(file, scale="learned").learn(5)
    old.save()
    new = Run(file)
    assert (new.pipeline.settings.scale, new.scores) == ("learned", old.scores)
    assert (new.save(), len(list(file.parent.glob("c.*.npz")))) == (ERROR, 1)


def test_a_refused_file_does_not_set_the_scale(file):
    shutil.copy(CALIBRATED, file)
    assert Run(file, horizon=2).pipeline.settings.scale == "network"


def test_beside_a_refused_file_the_side_files_horizon_is_taken(file):
    file.write_bytes(b"damaged")
    old = Run(file, horizon=3).learn(5)
    old.save()
    new, other = Run(file), Run(file, shape="box")
    assert (new.pipeline.settings.horizon, new.scores) == (3, old.scores)
    assert other.pipeline.settings.horizon == 3.5
