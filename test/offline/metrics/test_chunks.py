"""A replay is graded in chunks, and its summary must not show where they end."""

import json

import numpy as np
import pytest

from conformal_ros import Settings, frame_from_arrays
from conformal_ros.offline.metrics import audit, sums
from conformal_ros.offline.metrics.summary import summarise
from conformal_ros.pipeline import Pipeline
from support.streams import GRID, LEADS, RATE, crowd, xy

# The area of overlapping modes is sampled, and the fifth that changes most is each chunk's own.
BY_CHUNK = {"area", "changing velocity"}


def summary_of(frames, **settings):
    pipeline = Pipeline(Settings(**GRID, prediction_topics=["/in"], **settings), keep_outcomes=True)
    grader = audit.Audit("", pipeline.engine, audit.Graded(len(frames), 0, 0, None), None)
    for frame in frames:
        grader.record(0, pipeline.receive("/in", frame))
    return summarise([grader.finish()])


def flat(value, *path):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in flat(item, *path, key).items()}


@pytest.fixture(scope="module")
def frames():
    """Cars with two modes that come and go. One keeps missing for far longer than a chunk."""
    traffic = crowd(20, 12, 0.3, lifetime=7, speed=6)
    time = np.arange(20 * RATE) / RATE
    traffic.ids[:, 0] = 1000
    traffic.places[:, 0] = 6 * time + 0.5j * np.maximum(time - 9, 0) ** 2.5
    traffic.velocities[:, 0] = 6
    courses = traffic.velocities[..., None, None] * np.outer([1, 0.9], LEADS)
    paths, details = traffic.places[..., None, None] + courses, {"labels": ["car"] * 12}
    return [
        frame_from_arrays(1 + t, ids.tolist(), xy(places), xy(ahead), LEADS, **details)
        for t, ids, places, ahead in zip(time, traffic.ids, traffic.places, paths, strict=True)
    ]


@pytest.fixture(scope="module")
def in_one_chunk(frames):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(audit, "_ROWS", 10**9)
        return summary_of(frames, scale="lead", adaptation="none")


@pytest.mark.parametrize(("rows", "futures"), [(1000, 10**9), (2500, 1), (1500, 400)])
def test_the_summary_does_not_depend_on_the_chunks(
    monkeypatch, frames, in_one_chunk, rows, futures
):
    monkeypatch.setattr(audit, "_ROWS", rows)
    monkeypatch.setattr(sums, "_FUTURES", futures)
    summary = summary_of(frames, scale="lead", adaptation="none")
    found, expected = (
        {path: value for path, value in flat(each).items() if not BY_CHUNK & set(path)}
        for each in (summary, in_one_chunk)
    )
    assert found == {
        path: pytest.approx(value, rel=1e-5) if isinstance(value, float) else value
        for path, value in expected.items()
    }
    assert summary["overall"]["area"] == pytest.approx(in_one_chunk["overall"]["area"], rel=0.02)
    assert summary["longest_runs"][0] == in_one_chunk["longest_runs"][0]
    assert summary["longest_runs"][0]["seconds"] > 6
    assert summary["by_situation"]["new track"]["trials"] > 200


@pytest.mark.parametrize(("messages", "agents"), [(40, 0), (1, 0), (1, 3)])
def test_empty_messages_or_a_single_one_give_a_summary_that_claims_nothing(messages, agents):
    places = xy(9j * np.arange(agents))
    summary = summary_of(
        [frame_from_arrays(1 + n / RATE, range(agents), places) for n in range(messages)]
    )
    assert (summary["verdict"]["state"], summary["overall"]["coverage"]) == (
        "too little data",
        None,
    )
    assert summary["blind_spots"]["never_resolved"] == agents
    assert json.loads(json.dumps(summary, allow_nan=False))["longest_runs"] == []


def test_late_frames_start_no_track_and_cut_no_run_of_misses():
    traffic = crowd(20, 5, 0.5)
    frames = [traffic.frame(n) for n in range(20 * RATE)]
    late = [
        each
        for n, frame in enumerate(frames)
        for each in ([frame, frames[n - 5]] if n % 7 == 6 else [frame])
    ]
    clean, found = (summary_of(each, scale="lead") for each in (frames, late))
    assert found["by_situation"]["new track"]["trials"] == 5 * RATE
    assert found["longest_runs"] == clean["longest_runs"]
