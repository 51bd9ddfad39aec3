"""The report's figures against those of a grader that has no code in common with it."""

import dataclasses
import importlib

import numpy as np
import pytest

from conformal_ros import Settings
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay, replay
from support import needs

# One of each kind, and the situations that its start must have: tracks of vehicles and people,
# vehicles with modes, and a crowd with modes.
RECORDINGS = {
    "kitti": {"new track", "changing velocity", "braking", "turning"},
    "urban": {"setting off", "braking", "turning", "less likely path"},
    "zara1": {"new track", "changing velocity", "turning"},
}
ROWS = 8000
THEIR_NAMES = {
    "new track": "young",
    "changing velocity": "changing",
    "setting off": "sets_off",
    "braking": "brakes",
    "turning": "turns",
    "less likely path": "other_path",
}


@pytest.fixture
def referee(monkeypatch):
    monkeypatch.syspath_prepend(needs.data("referee"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    scoring = importlib.import_module("scoring")
    in_every_third = scoring.blocked_share

    def in_every_message(recording, *rest):
        """As the report does. Merging the first stamps, which are not graded, moves the third."""
        starts = np.unique(recording.t)[:3]
        moved = [dataclasses.replace(recording, t=np.maximum(recording.t, t)) for t in starts]
        return np.mean([in_every_third(one, *rest) for one in moved])

    monkeypatch.setattr(scoring, "blocked_share", in_every_message)
    monkeypatch.setattr(scoring, "FEWEST_FUTURES", 5)
    return importlib.import_module("referee")


@pytest.mark.parametrize("name", RECORDINGS)
def test_situations_and_blocking_agree_with_the_referee(referee, tmp_path, name):
    (path,) = (p for suite in referee.SUITES.values() for p in suite if p.stem == name)
    recording = referee.load(path)
    recording = recording.only(
        recording.t < np.quantile(recording.t, min(ROWS / len(recording.t), 1))
    )
    referee.write_objects(recording, tmp_path / "bag")
    settings = Settings(step=round(recording.lead[0], 3), horizon=round(recording.lead[-1], 3))
    # Its warm-up is a fifth of the predictions, and ours a share of the messages.
    warm_up = np.mean(np.unique(recording.t) < np.quantile(recording.t, 0.2))
    job = Replay(Input(tmp_path / "bag"), settings, span=(warm_up, 1.0), bag=tmp_path / "regions")

    ours = summarise([replay(job)])
    theirs = referee.grade(recording, referee.read_regions(tmp_path / "regions"), 0.1)

    expected = {situation: getattr(theirs, name) for situation, name in THEIR_NAMES.items()}
    expected = {situation: value for situation, value in expected.items() if not np.isnan(value)}
    measured = {situation: ours["by_situation"][situation]["coverage"] for situation in expected}
    assert set(expected) >= RECORDINGS[name]
    assert measured == pytest.approx(expected, abs=0.01)
    blocked = ours["blocking"]["bounds"]["regions"]["blocked"]
    assert blocked[ours["blocking"]["leads"].index(2.0)] == pytest.approx(theirs.blocked, abs=0.01)
