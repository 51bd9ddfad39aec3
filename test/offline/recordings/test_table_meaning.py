"""Tables that can be read, but whose units or axes are not ours."""

import numpy as np
import pandas as pd
import pytest

from conformal_ros import InputError, Settings
from conformal_ros.offline.recordings.table_recording import TableRecording
from support import needs

pytestmark = pytest.mark.usefixtures("no_pictures")
FOOT = 0.3048


def scene(kind, speed, agents=30):
    """Agents that weave along four lanes for 10 s each, at 5 Hz."""
    agent, age = np.mgrid[:agents, :50].reshape(2, -1) / [[1], [5]]
    x, y = 10 + speed * age, 10 + 4 * (agent % 4) + 0.2 * np.sin(age + 2 * agent)
    return pd.DataFrame({"t": age + agent, "id": agent, "x": x, "y": y, "class": kind})


def scaled(table, factor):
    return table.assign(x=table.x * factor, y=table.y * factor)


def in_degrees(table):
    return table.assign(x=11.5 + table.x / 74_000, y=48.1 + table.y / 111_000)


def named(table, **headers):
    return table.rename(columns=headers)


CARS, WALKERS = scene("car", 8), scene("pedestrian", 1.3)
NO_CLASS = WALKERS.drop(columns="class")
JITTER = np.random.default_rng(0).normal(0, 3e-4, (2, len(CARS)))


@pytest.fixture
def saved(tmp_path):
    def save(table, **options):
        table.to_csv(tmp_path / "t.csv", index=False, **options)
        return tmp_path / "t.csv"

    return save


@pytest.fixture
def read(saved):
    return lambda table, rate=None, option="": TableRecording(
        saved(table), Settings(), rate, option
    )


DOUBTFUL = {
    "pixels": (scaled(NO_CLASS, 20), "about 26.1 m/s, which is too fast for walking"),
    "a slow robot in cm": (scaled(scene("robot", 0.3), 100), "they have no class"),
    "walkers in feet": (scaled(WALKERS, 1 / FOOT), "fast for the class pedestrian"),
    "a freeway in feet": (scaled(scene("car", 15), 1 / FOOT), "fast for the class car"),
    "the centres of image boxes": (scaled(scaled(CARS, 6).round({"x": 0, "y": 0}), 0.5), "half"),
    "a camera that looks along": (CARS.assign(x=CARS.y, y=1.6, z=CARS.x), "y may be the height"),
    "a camera that looks across": (CARS.assign(y=1.6, z=CARS.y), "y may be the height"),
    "a camera that looks down": (
        CARS.assign(x=CARS.y, y=5 - 0.3 * CARS.x, z=0.95 * CARS.x),
        "as in a camera's frame",
    ),
    "no world coordinates": (CARS.assign(x=-1, y=-1, z=-1), "may be placeholders"),
    "frames called time": (CARS.assign(t=(5 * CARS.t).round()), "may count frames"),
    "a spreadsheet's days": (CARS.assign(t=45_000 + CARS.t / 86_400), "t_days=t"),
    "kilometres": (scaled(CARS, 1e-3), "may be kilometres"),
    "shares of an image": (scaled(NO_CLASS, 1 / 25), "shares of an image"),
    "pixels, and most agents dawdle": (
        scaled(NO_CLASS, 20 / np.where(NO_CLASS.id % 3, 20, 1)),
        "may be pixels",
    ),
    "scenes in one file": (CARS.assign(case_id=CARS.id % 2), "several scenes"),
    "width before length": (CARS.assign(length=1.8, width=4.5), "wider than long"),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_what_may_be_misread_is_doubted(read, name):
    table, sign = DOUBTFUL[name]
    (doubt,) = read(table).doubts
    assert sign in doubt


HONEST = {
    "cars": CARS,
    "walkers with no class": NO_CLASS,
    "cars with sizes but no class": CARS.assign(length=4.5, width=1.8).drop(columns="class"),
    "cars with a unit but no class": named(CARS, x="x_m", y="y_m").drop(columns="class"),
    "parked cars that jitter": CARS.assign(x=5 * CARS.id + JITTER[0], y=JITTER[1]),
    "parked cars": CARS.assign(x=5 * CARS.id, y=0),
    "one lane up a hill": CARS.assign(x=CARS.x + CARS.id, y=CARS.y % 4, z=0.12 * CARS.x),
    "walkers whose ids jump": WALKERS.assign(x=WALKERS.x + 30 * (WALKERS.index % 50 > 25)),
    "one scene after another": CARS.assign(scene=CARS.t // 20),
    "whole seconds": named(CARS[CARS.t % 1 == 0], t="t_s"),
    "shoulders": WALKERS.assign(length=0.3, width=0.55),
    "a count of each track's samples": CARS.assign(sequence=CARS.index % 50),
    "words under z": CARS.assign(z="ground"),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_table_is_not_doubted(read, name):
    assert read(HONEST[name]).doubts == []


@pytest.mark.parametrize("name", ["kitti.csv", "argoverse.csv", "lyft.csv", "hotel.txt"])
def test_real_tracks_are_not_doubted(name):
    rate = 25 if name == "hotel.txt" else None
    assert TableRecording(needs.data(f"data/tracks/{name}"), Settings(), rate).doubts == []


def test_a_doubt_heads_the_verdict_and_fails_a_sign_off(saved, replay, cli, tmp_path):
    assert "misread" not in replay(saved(WALKERS))["verdict"]["headline"]
    path = saved(scaled(NO_CLASS, 20))
    verdict = replay(path)["verdict"]
    assert verdict["headline"].startswith("The input may have been misread.")
    assert "name the unit, as in --columns x_m=x,y_m=y" in verdict["details"][0]
    code, text = cli("replay", path, "--sign-off", "unknown", "--out", tmp_path / "signed")
    assert code == 3
    assert "y_m=y (195 times)" in " ".join(text.split())


def test_sizes_in_feet_head_the_verdict(saved, replay):
    verdict = replay(saved(scaled(CARS, 1 / FOOT).assign(length=14.5, width=6)))["verdict"]
    assert "too large for their class" in verdict["details"][0]


@pytest.mark.parametrize(
    "table",
    [
        in_degrees(scene("pedestrian", 1.3, agents=1)),
        in_degrees(CARS).assign(x=lambda table: table.x + 0.15 * (table.id % 2)),
        in_degrees(CARS).assign(x=lambda table: table.x.where(table.index % 35 > 0, 0)),
    ],
    ids=["one agent", "two sites", "lost fixes"],
)
def test_degrees_are_refused(read, table):
    with pytest.raises(InputError, match="must be metres, not degrees"):
        read(table)


def test_impossible_speeds_are_given_with_their_limit(saved, refused):
    text = refused(saved(scaled(WALKERS, 100)))
    assert "about 131 m/s, over 1.5 times their 'top_speed' of 6 m/s" in text


def test_a_wrong_frame_rate_contradicts_the_tables_velocities(read):
    table = named(CARS.assign(t=(25 * CARS.t).round(), xVelocity=8, yVelocity=0), t="frame")
    assert read(table, 25).doubts == []
    assert "1.2 times as fast" in read(table, 30).doubts[0]


@pytest.mark.parametrize(("unit", "metres"), [("m", 1), ("cm", 0.01), ("mm", 1e-3), ("ft", FOOT)])
def test_a_named_unit_is_converted(read, unit, metres):
    table = scaled(CARS, 1 / metres).assign(length=4.2 / metres, width=1.7 / metres, yaw=90)
    headers = {name: f"{name.title()} ({unit})" for name in ("x", "y", "length", "width")}
    _, _, frame = next(read(named(table, yaw="Yaw [deg]", **headers)).messages([]))
    (agent,) = frame.agents[["x", "y", "length", "width", "yaw"]].tolist()
    assert agent == pytest.approx((10, 10, 4.2, 1.7, np.pi / 2))


def test_without_a_class_the_ignored_columns_are_listed(read):
    (note,) = read(named(WALKERS.assign(lane=1), **{"class": "v_Class"})).notes
    assert note.endswith("--columns class=NAME: v_class, lane")
    assert read(WALKERS.assign(lane=1)).notes == read(NO_CLASS).notes == []


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (WALKERS.assign(w=20, h=50), "x and y are a corner"),
        (named(WALKERS, x="x_ft"), "x and y are in different units"),
    ],
)
def test_columns_that_cannot_be_meant_so_are_refused(read, table, cause):
    with pytest.raises(InputError, match=cause):
        read(table)


def test_seconds_without_a_header_are_not_taken_for_frames(saved, refused):
    assert "not whole numbers" in refused(saved(NO_CLASS, header=False), "--frame-rate", 5)


def agents_of(recording):
    """A row for each agent of each message."""
    frames = [frame for _, _, frame in recording.messages([])]
    names = ["x", "y", "yaw", "length", "width"]
    rows = pd.DataFrame(np.concatenate([f.agents[names] for f in frames]))
    rows["t"] = np.concatenate([[f.stamp / 1e9] * len(f.agents) for f in frames])
    return rows


def with_a_parked_car(header, angle):
    """One car drives at 30 degrees from the x axis. Another is parked at 90, at x = 100."""
    t = np.arange(20) / 5
    driver = {"id": 1, "x": 8 * t * np.cos(np.pi / 6), "y": 4 * t, header: angle(30)}
    parked = {"id": 2, "x": 100, "y": 0, header: angle(90)}
    cars = pd.concat(pd.DataFrame({"t": t, **car}) for car in (driver, parked))
    return cars.assign(length=4.5, width=1.8, type="car")


@pytest.mark.parametrize(
    ("header", "angle", "option"),
    [
        ("heading", float, ""),
        ("heading", np.radians, ""),
        ("Heading (deg)", float, ""),
        ("yaw", float, ""),
        ("rotation", float, "yaw_deg=rotation"),
    ],
)
def test_a_heading_is_read_in_the_unit_that_the_motion_confirms(read, header, angle, option):
    recording = read(with_a_parked_car(header, angle), option=option)
    parked = agents_of(recording).query("x == 100")
    assert np.allclose(parked[["yaw", "width"]], [np.pi / 2, 1.8])
    assert recording.notes == []


@pytest.mark.parametrize(
    ("header", "angle"),
    [("heading", lambda a: -a), ("heading_deg", lambda a: a + 90), ("heading", lambda a: "north")],
)
def test_a_heading_that_the_motion_contradicts_is_named_and_bodies_face_any_way(
    read, header, angle
):
    recording = read(with_a_parked_car(header, angle))
    agents = agents_of(recording)
    assert agents["yaw"].isna().all()
    assert (agents["width"] == 4.5).all()
    assert f"--columns yaw_deg={header}" in recording.notes[0]


@pytest.mark.parametrize(
    ("given", "size"),
    [
        ({"length": 4, "width": 2, "yaw": np.nan}, (4, 4)),
        ({"length": 4, "width": 2, "yaw": 90}, (4, 4)),  # degrees, with no motion to show it
        ({"length": 4, "width": 2, "yaw": 1.5}, (4, 2)),
        ({"length": 12}, (12, 12)),
        ({"length": np.nan, "width": 2}, (np.nan, 2)),  # the length is left to its class
    ],
)
def test_a_parked_body_with_no_usable_yaw_faces_any_way(read, given, size):
    agents = agents_of(read(pd.DataFrame({"t": np.arange(5) / 5, "id": 1, "x": 3, "y": 4} | given)))
    assert np.allclose(agents[["length", "width"]], size, equal_nan=True)


def on_their_own_clocks(jitter):
    """Five walkers at 2.5 Hz, each along its own y and 70 ms after the one before."""
    agent, step = np.mgrid[:5, :20].reshape(2, -1)
    t = 0.4 * step + 0.07 * agent + np.random.default_rng(0).uniform(0, jitter, len(step))
    return pd.DataFrame({"t": t, "id": agent, "x": 1.3 * t, "y": agent, "yaw": t % (2 * np.pi)})


def test_agents_on_clocks_of_their_own_share_messages_and_keep_their_noise(read):
    table = on_their_own_clocks(0)
    table["x"] += np.random.default_rng(1).normal(0, 0.05, len(table))
    recording = read(table)
    agents = agents_of(recording).sort_values(["y", "t"])
    assert (agents.groupby("t").size().iloc[1:-1] == 5).all()
    assert np.allclose(agents["x"], table["x"])
    assert "moved by up to 0.19 s" in recording.notes[0]


def test_clocks_that_jitter_do_not_make_the_motion_jitter(read):
    agents = agents_of(read(on_their_own_clocks(0.03)))
    assert (agents.groupby("t").size().iloc[1:-2] == 5).all()
    steps = agents.groupby("y").diff().dropna()
    assert np.allclose(steps["x"], 1.3 * steps["t"], atol=1e-5)
    assert np.allclose(np.sin(steps["yaw"]), np.sin(steps["t"]), atol=1e-5)


def test_one_clock_invents_no_position_for_a_missed_detection(read):
    table = on_their_own_clocks(0).drop([5, 27, 50])
    assert len(agents_of(read(table))) == len(table)


def test_one_clock_bridges_no_gap_and_loses_no_agent(read):
    times = {1: [*np.arange(20) / 2], 2: [0.2, 0.7, 1.2, 5.4, 5.9], 3: [3.1]}
    rows = [(t, agent, t, agent) for agent in times for t in times[agent]]
    agents = agents_of(read(pd.DataFrame(rows, columns=["t", "id", "x", "y"])))
    assert agents.query("y > 1")["t"].tolist() == [0, 0.5, 1, 3, 5.5, 6]


def test_missed_detections_are_not_taken_for_clocks_of_their_own(read):
    table = WALKERS.sample(frac=0.6, random_state=0)
    recording = read(table)
    assert (len(agents_of(recording)), recording.notes) == (len(table), [])
