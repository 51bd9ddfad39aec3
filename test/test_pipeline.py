import pytest

from conformal_ros import InputError, Settings
from conformal_ros.offline.definitions import deserialize
from conformal_ros.pipeline import Pipeline
from support import wire
from support.streams import crowd, total


def play(predictions, observations, frames=60):
    """Each argument maps a topic to its type. All topics tell of the same agent."""
    settings = Settings(prediction_topics=list(predictions), observation_topics=list(observations))
    pipeline, traffic = Pipeline(settings), crowd(6, 1)
    for topic, type_name in (predictions | observations).items():
        pipeline.set_type(topic, type_name)
    for n in range(frames):
        for topic, type_name in (predictions | observations).items():
            frame = pipeline.decode(topic, wire.encode(traffic, n, type_name), deserialize)
            pipeline.feed(topic, frame, pipeline.engine)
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
    with pytest.raises(InputError, match="could observe any of the paths"):
        play(paths, dict.fromkeys(["/x", "/y", "/z"], wire.POSE))


def test_an_empty_path_does_not_lose_an_agent_that_is_observed():
    pipeline = play({"/p": wire.PATH}, {"/o": wire.ODOMETRY})

    def answer(time):
        frame = pipeline.decode(
            "/p", wire.serialise(wire.PATH, {"header": wire.header(time)}), deserialize
        )
        return pipeline.feed("/p", frame, pipeline.engine).rows

    assert answer(106)["x"].tolist() == [crowd(6, 1).places[-1, 0].real] * 7
    assert not pipeline.problems.counts
    assert (len(answer(107)), pipeline.problems.counts) == (0, {"position": 1})
