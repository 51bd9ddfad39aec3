import pytest

from conformal_ros import Settings
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.pipeline import Pipeline
from support import wire
from support.streams import GRID, crowd, total


def play(predictions, observations, frames=60, **more):
    """Each argument maps a topic to its type. All topics tell of the same agent."""
    settings = Settings(
        prediction_topics=list(predictions), observation_topics=list(observations), **GRID | more
    )
    pipeline, traffic = Pipeline(settings), crowd(6, 1)
    for topic, type_name in (predictions | observations).items():
        pipeline.set_type(topic, type_name, known_definitions)
    for n in range(frames):
        for topic, type_name in (predictions | observations).items():
            pipeline.receive(topic, wire.encode(traffic, n, type_name))
    return pipeline


@pytest.mark.parametrize(
    ("predicted", "observed"),
    [
        (wire.OBJECTS, wire.TRACKED),
        (wire.OBJECTS, wire.TRACKED.replace("autoware_", "autoware_auto_")),
        (wire.OBJECTS, wire.CLOUD),
        (wire.CLOUD, wire.TRAJECTORY),
        (wire.TRAJECTORY, wire.ODOMETRY),
        (wire.PATH, wire.ODOMETRY),
        (wire.PATH, wire.POSE),
        (wire.PATH, wire.PATH),
    ],
)
def test_observations_of_every_type_resolve_predictions(predicted, observed):
    assert total(play({"/p": predicted}, {"/o": observed}).engine, "weight") == 30


def test_a_prediction_topic_can_also_observe():
    engine = play({"/p": wire.CLOUD, "/q": wire.OBJECTS}, {"/p": wire.CLOUD}).engine
    assert [tally["weight"] for tally in engine.tallies().values()] == [30, 30]


def test_paths_pair_with_their_observations_in_order_or_are_refused():
    paths = {"/a": wire.PATH, "/b": wire.PATH}
    pipeline = play(paths, {"/oa": wire.POSE, "/ob": wire.ODOMETRY})
    assert total(pipeline.engine, "weight") == 60
    assert pipeline.output_topic("regions", "/a") == "regions/a"
    problems = play(paths, dict.fromkeys(["/x", "/y", "/z"], wire.POSE)).problems
    assert "could observe any of the paths" in problems.latest["type"]


def test_an_empty_path_does_not_lose_an_agent_that_is_observed():
    pipeline = play({"/p": wire.PATH}, {"/o": wire.ODOMETRY}, scale="learned")  # centres stay put

    def answer(time):
        raw = wire.serialise(wire.PATH, {"header": wire.header(time)})
        return pipeline.receive("/p", raw).regions.rows

    assert answer(106)["x"] == pytest.approx([crowd(6, 1).places[-1, 0].real + 0.4] * 7, abs=0.05)
    assert not pipeline.problems.counts
    assert (len(answer(107)), pipeline.problems.counts) == (0, {"position": 1})


def tell(pipeline, topic, type_name, time, **content):
    pipeline.set_type(topic, type_name, known_definitions)
    raw = wire.serialise(type_name, {"header": wire.header(time), **content})
    return pipeline.receive(topic, raw).regions


def odometry(pipeline, time, name, x):
    tell(pipeline, "/o", wire.ODOMETRY, time, child_frame_id=name, pose={"pose": wire.pose(x)})


@pytest.mark.parametrize("leads", [[0.1, 1, 3], [-0.2, 1, 3], [3]])
def test_a_late_observation_is_not_taken_for_the_present(leads):
    settings = Settings(prediction_topics=["/p"], observation_topics=["/o"], scale="learned")
    pipeline = Pipeline(settings)
    pipeline.set_type("/p", wire.PATH, known_definitions)
    odometry(pipeline, 9.7, "car", 97.0)
    poses = [{"header": wire.header(10 + t), "pose": wire.pose(100.0 + 10 * t)} for t in leads]
    rows = tell(pipeline, "/p", wire.PATH, 10, poses=poses).rows
    assert rows["x"] == pytest.approx(100 + 10 * rows["t"])
    assert not rows["flags"].any()


def test_agents_may_share_an_odometry_topic_in_any_order():
    pipeline = Pipeline(Settings(prediction_topics=["/p"], observation_topics=["/o"], **GRID))
    pipeline.set_type("/p", wire.CLOUD, known_definitions)
    traffic = crowd(6, 3)
    for n in range(60):
        for agent, delay in enumerate([0, 0, 0.02]):
            odometry(pipeline, 100 + n / 10 - delay, str(agent), traffic.places[n, agent])
        pipeline.receive("/p", traffic.frame(n))
    assert (total(pipeline.engine, "complete"), pipeline.problems.counts) == (30 + 30 + 29, {})
    odometry(pipeline, 105.9, "0", 0.0)
    assert pipeline.problems.latest["stamp"].startswith("/o: the stamp 105.900 is repeated")


def test_a_path_is_not_graded_against_several_agents():
    pipeline = play({"/p": wire.PATH}, {"/o": wire.ODOMETRY}, frames=1)
    # Nobody can tell which of the two is the path's, so both are refused from then on.
    for time, name in [(100.1, "other"), (100.2, "other"), (100.3, "0")]:
        odometry(pipeline, time, name, 50.0)
    assert pipeline.problems.counts == {"type": 3}
    assert "tells of '0' and of 'other', but a Path is one" in pipeline.problems.latest["type"]


def test_one_call_says_all_that_came_of_a_message():
    pipeline, traffic = Pipeline(Settings(prediction_topics=["/p"])), crowd(1, 2)
    pipeline.set_type("/p", wire.OBJECTS, known_definitions)
    first, second = (wire.encode(traffic, n, wire.OBJECTS) for n in (0, 1))
    restamped = wire.encode(traffic, 1, wire.OBJECTS, start=100.1)
    answers = [pipeline.receive("/p", raw) for raw in (first, first, second, restamped, first[:99])]
    assert [(bool(a.frame), a.trusted, bool(a.regions)) for a in answers] == [
        (True, True, True),
        (True, False, True),
        (True, True, True),
        (True, False, True),
        (False, False, False),
    ]
