"""The node beside Cyclone DDS, which is Autoware's default."""

import os
import pickle
import subprocess
import sys

import pytest

from conformal_ros import Settings
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay, replay
from support import needs, type_support, wire
from support.rig import NODE
from support.streams import crowd
from support.wire import CLOUD, OBJECTS

REGIONS, GROWN = "/conformal/regions", "/conformal/grown_objects"


@pytest.mark.parametrize("kind", [OBJECTS, CLOUD], ids=["objects", "tables"])
def test_a_cyclone_peer_gets_the_regions_that_a_replay_gives(autoware, tmp_path, kind):
    parameters, outputs = {"prediction_topics": "/in", "horizon": 1}, {REGIONS: CLOUD}
    if kind == OBJECTS:
        parameters["grown_objects_lead"], outputs[GROWN] = 1, OBJECTS
    flags = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    sent = wire.crowd_messages(crowd(3, 20), kind, "/in")
    request = [*NODE, "--ros-args", *flags], "/in", kind, [raw for *_, raw in sent], outputs
    env = os.environ | type_support.environment()
    env["PYTHONPATH"] += f"{os.pathsep}{needs.ROOT / 'test'}"
    peer = [*needs.own_network(), sys.executable, "-m", "support.cyclone"]
    answers = pickle.loads(subprocess.check_output(peer, input=pickle.dumps(request), env=env))

    bag = wire.write_bag(tmp_path / "bag", sent)
    replay(Replay(Input(bag), Settings(**parameters), bag=tmp_path / "regions"))
    assert len(answers[REGIONS]) == 30
    assert [wire.parse(raw, CLOUD) for raw in answers[REGIONS]] == [
        wire.parse(raw, CLOUD) for raw in wire.read_bag(tmp_path / "regions")
    ]
    if kind == OBJECTS:
        given, grown = (
            wire.parse(raw, kind)["objects"] for raw in (sent[-1][2], answers[GROWN][-1])
        )
        assert [one["object_id"] for one in grown] == [one["object_id"] for one in given]
        assert min(one["shape"]["dimensions"]["y"] for one in grown) > 2.0
