"""The table of outcomes against what was published, and against where the agents went."""

import dataclasses

import numpy as np
import pytest

from conformal_ros import Engine, Settings, agent_name, frame_from_arrays
from support.streams import AHEAD, CARRIED, GRID, LEADS, PLAIN, RATE, crowd, holds, xy

FRAMES, SWITCH = 90, 50
LEAVER, SWITCHER, LATECOMER, PARKED = range(4)
LAG = 0.3  # frames by which a separate observation follows a prediction


def switch_at(lag):
    """A predictor takes its ids from the observations, so those switch first."""
    return SWITCH - (lag > 0)


class World:
    """Six cars, whose bodies are measured anew in each frame. Arrays are (frames, agents)."""

    def __init__(self, seed=0):
        random = np.random.default_rng(seed)
        parked = np.arange(6) == PARKED
        swerve = np.geomspace(0.05, 1.5, FRAMES)[:, None] * ~parked  # so that regions miss
        traffic = crowd(FRAMES // RATE, 6, swerve, seed, speed=6 * ~parked)
        self.places = traffic.places - traffic.places[0] + 30j * np.arange(6)
        self.velocities, self.here = traffic.velocities, np.ones((FRAMES, 6), bool)
        self.here[42:, LEAVER] = self.here[:23, LATECOMER] = False
        self.bodies = random.uniform([-0.2, 4, 1.6], [0.2, 5, 2], (FRAMES, 6, 3)).astype("f4")

    def frame(self, n, lag=0.0, off=0.0):
        """With two modes, and positions that are `off` by some metres."""
        (here,) = np.nonzero(self.here[n])
        names = [f"{a}'" if a == SWITCHER and n >= switch_at(lag) else str(a) for a in here]
        places, velocities = self.places[n, here] + off, self.velocities[n, here]
        paths = places[:, None, None] + np.outer(velocities, [1, 0.95 + 0.05j])[..., None] * LEADS
        return frame_from_arrays(
            100 + (n + lag) / RATE,
            names,
            xy(places),
            xy(paths),
            LEADS,
            probabilities=np.tile([0.7, 0.3], (len(here), 1)),
            labels=["car"] * len(here),
            velocities=xy(velocities),
            yaws=self.bodies[n, here, 0],
            sizes=self.bodies[n, here, 1:],
        )

    def truth(self, agent, n, lag):
        """The place and the body at each step of a prediction, or NaN."""
        due = np.minimum(n + AHEAD, FRAMES - 1)
        seen = np.where((n + AHEAD < FRAMES) & self.here[due, agent], 1, np.nan)
        places = (1 - lag) * self.places[due, agent] + lag * self.places[due - 1, agent]
        return places * seen, self.bodies[due, agent] * seen[:, None]


def play(engine, world, lag=0.0):
    """Each frame's own tubes, and the tables that were taken on the way."""
    published, tables = [], []
    for n in range(FRAMES):
        tubes = engine.step(world.frame(n, off=0.1 if lag else 0)).tubes
        published.append(tubes[tubes["flags"][:, 0] & CARRIED == 0])
        if lag:
            engine.observe(world.frame(n, lag))
        if n % 7 == 0:
            tables.append(engine.take_outcomes())
    return published, tables


def by_message(tables):
    """The tubes of each message, which must all be in one table."""
    found = {}
    for table in tables:
        for message in np.unique(table["message"]).tolist():
            assert message not in found
            found[message] = table[table["message"] == message].reshape(-1, len(LEADS) + 1)
        runs = np.count_nonzero(np.diff(table["message"], prepend=0))
        assert runs == len(np.unique(table["message"]))  # each message's rows are together
    # An untrusted message has nothing to wait for, so only the others keep their order.
    waited = [n for n, tubes in found.items() if np.isfinite(tubes["true_x"][:, 1]).any()]
    assert (waited, sorted(found)) == (sorted(waited), list(range(1, len(found) + 1)))
    return [found[message] for message in sorted(found)]


def assert_outcomes(messages, published, world, lag=0.0, first=0, scored=True):
    assert len(messages) == len(published) == FRAMES - first
    for n, (table, tubes) in enumerate(zip(messages, published, strict=True), first):
        for name in tubes.dtype.names:
            assert table[name].tobytes() == tubes[name].tobytes(), name
        assert (table["stamp"] == (1000 + n) * 10**8).all()
        each = np.split(table, np.flatnonzero(table["mode"][:, 0] == 0)[1:])
        for agent, modes in zip(np.flatnonzero(world.here[n]), each, strict=True):
            rows, (places, bodies) = modes[:, 1:], world.truth(agent, n, lag)
            true = [rows[f"true_{name}"] for name in ("x", "y", "yaw", "length", "width")]
            expected = np.array([places.real, places.imag, *bodies.T])[:, None]
            assert np.allclose(true, expected, 0, 1e-9, equal_nan=True), (n, agent)
            assert (rows["held"] == holds(rows, places).any(axis=0)).all()
            if scored:  # sigma is the lead, and the box for setting off gives no score
                errors = abs(rows["x"] + 1j * rows["y"] - places)[:2].min(axis=0)
                assert np.allclose(rows["score"], errors / LEADS, 1e-5, equal_nan=True)
            switched = (agent == SWITCHER) & (n < SWITCH) & (n + AHEAD >= switch_at(lag))
            assert (rows["renamed"] == switched).all()
            assert {agent_name(each) for each in modes["first_id"][:, 0]} == {str(agent)}


def keeping(**settings):
    return Engine(Settings(**GRID, **settings), keep_outcomes=True)


@pytest.mark.parametrize(
    ("settings", "lag"), [({}, 0), (PLAIN, 0), (PLAIN | {"observation_topics": ["truth"]}, LAG)]
)
def test_each_published_row_comes_back_once_with_what_then_happened(settings, lag):
    engine, world = keeping(**settings), World()
    published, tables = play(engine, world, lag)
    assert len(by_message(tables)) > FRAMES / 2  # they come as they close, not only at the end
    engine.restart()
    messages = by_message([*tables, engine.take_outcomes()])
    assert_outcomes(messages, published, world, lag, scored=bool(settings))
    rows = np.concatenate([tubes[:, 1:] for tubes in messages])
    assert set(rows["held"][np.isfinite(rows["true_x"])]) == {False, True}
    assert (rows["mode"].max(), len(engine.take_outcomes())) == (2, 0)


@pytest.mark.parametrize("restarts", [False, True])
def test_futures_end_at_a_rewind_or_a_restart_and_never_meet_the_next_run(restarts):
    engine, worlds = keeping(**PLAIN), (World(), World(seed=1))
    before, tables = play(engine, worlds[0])
    if restarts:
        engine.restart()
    after, later = play(engine, worlds[1])
    engine.restart()
    messages = by_message([*tables, *later, engine.take_outcomes()])
    assert_outcomes(messages[:FRAMES], before, worlds[0])
    first = 0 if restarts else 1  # a rewind is believed only at its second stamp
    assert_outcomes(messages[FRAMES + first :], after[first:], worlds[1], first=first)
    assert len(messages[FRAMES]) == len(after[0])
    assert np.isnan(messages[FRAMES]["true_x"][:, 1:]).all() == (not restarts)


def test_an_engine_keeps_no_outcomes_unless_asked_and_answers_alike():
    engine = Engine(Settings(**GRID))
    (plain, tables), (kept, _) = play(engine, World()), play(keeping(), World())
    engine.restart()
    assert sum(map(len, [*tables, engine.take_outcomes()])) == 0
    assert [tubes["half_length"].tolist() for tubes in plain] == [
        tubes["half_length"].tolist() for tubes in kept
    ]


def test_a_repeated_answer_adds_no_rows():
    engine, frame = keeping(), World().frame(0)
    answers = [engine.step(dataclasses.replace(frame, stamp=n * 10**8)) for n in range(1, 20)]
    engine.restart()
    stamps = [answer.stamp for answer in answers if answer.state != "repeated"]
    assert 1 < len(stamps) < len(answers)
    assert [tubes["stamp"][0, 0] for tubes in by_message([engine.take_outcomes()])] == stamps


def test_frames_whose_stamps_have_stopped_leave_at_once():
    engine, frame = Engine(Settings(horizon=3), keep_outcomes=True), crowd(1, 5).frame(0)
    for _ in range(20):
        engine.step(frame)
    assert set(engine.take_outcomes()["message"]) == set(range(2, 21))


def test_rows_keep_the_alpha_that_they_were_published_with():
    engine = Engine(Settings(horizon=3), keep_outcomes=True)
    engine.step(crowd(1, 5).frame(0))
    engine.retune(Settings(horizon=3, alpha=0.3))
    engine.restart()
    assert set(engine.take_outcomes()["alpha"]) == {np.float32(0.1)}
