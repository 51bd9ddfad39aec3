"""What `Engine.answer` says of a frame, and the frames that it refuses."""

import dataclasses

import numpy as np
import pytest

from conformal_ros import InputError
from support.streams import crowd, engine_of, total

TRAFFIC = crowd(6, 5, lifetime=5)


def restamped(n, as_frame):
    return dataclasses.replace(TRAFFIC.frame(n), stamp=TRAFFIC.frame(as_frame).stamp)


def played(frames, engine=None):
    engine = engine or engine_of()
    return [engine.step(TRAFFIC.frame(n)).rows.tobytes() for n in frames], engine.tallies()


@pytest.mark.parametrize("odd", [3, 9, 59], ids=["late", "the same", "far ahead"])
def test_a_frame_with_an_odd_stamp_is_untrusted_but_bounded(odd):
    engine = engine_of()
    frames = [*map(TRAFFIC.frame, range(10)), restamped(10, odd), TRAFFIC.frame(11)]
    answers = [engine.step(frame) for frame in frames]
    assert [answer.state for answer in answers] == ["answered"] * 10 + ["untrusted", "answered"]
    assert [answer.stamp for answer in answers] == [frame.stamp for frame in frames]
    assert answers[10].tubes["x"][:, 0].tolist() == frames[10].agents["x"].tolist()


def test_a_hung_tracker_is_untrusted_for_a_second_and_then_gets_its_last_answer_repeated():
    engine = engine_of()
    *_, last = [engine.step(TRAFFIC.frame(n)) for n in range(10)]
    hung = [engine.step(restamped(9, n)) for n in range(10, 25)]
    assert [answer.state for answer in hung] == ["untrusted"] * 9 + ["repeated"] * 6
    assert (hung[-1].stamp, hung[-1].rows.tobytes()) == (last.stamp, last.rows.tobytes())
    assert (last.state, engine.messages) == ("answered", 19)
    assert [engine.step(TRAFFIC.frame(n)).state for n in (25, 26)][-1] == "answered"


@pytest.mark.parametrize("learns", [0, 1, 2])
def test_answer_and_then_learn_is_step_however_often_learn_is_called(learns):
    engine, tables = engine_of(), []
    for n in range(60):
        tables.append(engine.answer(TRAFFIC.frame(n)).rows.tobytes())
        for _ in range(learns):
            engine.learn()
    engine.learn()
    assert (tables, engine.tallies()) == played(range(60))


def test_an_answer_leaves_the_learning_for_later():
    engine = engine_of()
    played(range(50), engine)
    before = total(engine, "complete")
    engine.answer(TRAFFIC.frame(50))
    assert total(engine, "complete") == before
    engine.learn()
    assert total(engine, "complete") > before


def read_only(array):
    return np.frombuffer(array.tobytes()).reshape(array.shape)


MALFORMED = {
    "integer points": ("points", lambda f: f.points[:, [0, 1, 2, 2]].astype(int, order="C")),
    "float32 points": ("points", lambda f: f.points.astype(np.float32)),
    "big-endian points": ("points", lambda f: f.points.astype(">f8")),
    "points without yaws": ("points", lambda f: f.points[:, :3].copy()),
    "flat points": ("points", lambda f: f.points.ravel()),
    "points by column": ("points", lambda f: np.asfortranarray(f.points)),
    "read-only points": ("points", lambda f: read_only(f.points)),
    "agents as numbers": ("agents", lambda f: np.zeros(len(f.agents))),
    "agents in a column": ("agents", lambda f: f.agents[:, None]),
    "every other agent": ("agents", lambda f: f.agents[::2]),
    "paths as agents": ("paths", lambda f: f.agents),
    "a short covariance": ("covariance", lambda f: np.ones((len(f.points) - 1, 3))),
    "a float32 covariance": ("covariance", lambda f: np.ones((len(f.points), 3), np.float32)),
    "too few quantiles": ("quantiles", lambda f: np.ones((len(f.points), 3))),
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_frame_cannot_be_made_of_arrays_that_kernels_would_misread(fault):
    frame, (name, spoil) = TRAFFIC.frame(0), MALFORMED[fault]
    with pytest.raises(InputError, match=f"a frame's {name} must be"):
        dataclasses.replace(frame, **{name: spoil(frame)})


@pytest.mark.parametrize(
    ("table", "field"),
    [("agents", "first_path"), ("agents", "paths"), ("paths", "first_point"), ("paths", "points")],
)
def test_an_index_out_of_range_is_refused_and_changes_nothing(table, field):
    engine = engine_of()
    played(range(40), engine)
    one_past = getattr(TRAFFIC.frame(45), table)[field][-1] + 1
    for index in (-1, one_past, 2**63 - 1, -(2**63)):
        frame = dataclasses.replace(TRAFFIC.frame(45), frame_id="odom")  # which would drop tracks
        getattr(frame, table)[field][-1] = index
        with pytest.raises(InputError, match="paths or points that it lacks"):
            engine.step(frame)
    assert (engine.messages, engine.problems.counts) == (40, {})
    tables, tallies = played(range(60))
    assert played(range(40, 60), engine) == (tables[40:], tallies)
