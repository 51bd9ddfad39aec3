"""The commands on a new machine: no calibration yet, and any locale."""

import io
import sys

import pytest

from conformal_ros import Settings, load_settings
from conformal_ros.cli import main
from conformal_ros.offline.runs.job import starts_cold
from support import needs, wire
from support.streams import crowd

pytestmark = pytest.mark.usefixtures("no_pictures")
SHIPPED = ["--params", needs.ROOT / "config/autoware.yaml", "-p", "horizon:=1"]


@pytest.fixture
def drive(tmp_path, monkeypatch):
    """An Autoware bag, and a home folder in which the node has never run."""
    monkeypatch.setenv("HOME", str(tmp_path))
    topic = "/perception/object_recognition/objects"
    return wire.write_bag(tmp_path / "bag", wire.crowd_messages(crowd(4, 10), topic=topic))


@pytest.mark.parametrize("command", ["replay", "compare"])
def test_the_shipped_autoware_file_starts_cold_and_says_so(command, cli, drive, tmp_path):
    code, text = cli(command, drive, *SHIPPED, "--out", tmp_path / "out", "--jobs", 1)
    assert code == 0, text
    assert "autoware.npz does not exist yet: starting cold" in text
    assert not (tmp_path / ".ros").exists()


def test_tuning_keeps_the_name_of_a_calibration_that_is_yet_to_be_made(cli, drive, tmp_path):
    options = ["--out", tmp_path / "out", "--jobs", 1, "--trials", 8, "-p", "scale:=lead"]
    code, text = cli("tune", drive, *SHIPPED, *options)
    assert code == 0, text
    assert load_settings(tmp_path / "out/params.yaml").calibration_file.endswith("autoware.npz")


@pytest.mark.parametrize("assignment", ["adaptation:=frozen", "calibration_file:=~/typo.npz"])
def test_a_frozen_run_or_a_typed_name_needs_its_calibration(assignment, refused, drive):
    assert "no such calibration" in refused(drive, *SHIPPED, "-p", assignment)


def test_a_calibration_that_exists_is_not_passed_over(tmp_path):
    (tmp_path / "c.npz").touch()
    assert not starts_cold(Settings(calibration_file=str(tmp_path / "c.npz")), [])


def test_output_that_cannot_encode_a_sign_still_gets_the_result(drive, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["compare", str(drive), "-p", "horizon:=1", "--jobs", "1"]) == 0
    assert b"path area m\\xb2" in sys.stdout.buffer.getvalue()
