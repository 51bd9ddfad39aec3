"""Starts the node, and talks to it from Cyclone DDS. Run it under `needs.own_network()`.

Standard input has `exchange`'s arguments, and standard output gets its result, both pickled.
"""

import functools
import os
import pickle
import socket
import subprocess
import sys
import time
from pathlib import Path

from cyclonedds.core import InstanceState, Policy, Qos, ReadCondition, SampleState, ViewState
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import make_idl_struct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from rosbags.interfaces import Nodetype

from support.wire import STORE

CONFIGURATION = """<CycloneDDS><Domain>
<General>
  <Interfaces><NetworkInterface name="lo"/></Interfaces><AllowMulticast>false</AllowMulticast>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex><Peers><Peer address="127.0.0.1"/></Peers>
</Discovery>
</Domain></CycloneDDS>"""
RELIABLE = Qos(Policy.Reliability.Reliable(10**9), Policy.History.KeepAll)
DISCOVERY = 1.0  # seconds for the node's side of it, which cannot be seen from here


@functools.cache
def structure(type_name):
    """Cyclone's class for a ROS message, under the name that ROS gives it in DDS."""

    def field(kind, details):
        if kind == Nodetype.NAME:
            return structure(details)
        if kind == Nodetype.BASE:
            return {"string": str, "bool": bool}.get(details[0]) or getattr(types, details[0])
        element = field(*details[0])
        return (
            types.array[element, details[1]] if kind == Nodetype.ARRAY else types.sequence[element]
        )

    package, _, name = type_name.split("/")
    fields = {member: field(*kind) for member, kind in STORE.fielddefs[type_name][1]}
    return make_idl_struct(name, f"{package}::msg::dds_::{name}_", fields)


def exchange(command, topic, type_name, messages, outputs):
    """Publish at 10 Hz, and return what came on each of `outputs` (topic: type).

    The first output must answer every message, and the others at least one.
    """
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "not in a network of its own"
    profile = str(Path(__file__).with_name("udp_loopback.xml"))
    env = {f"{name}_DEFAULT_PROFILES_FILE": profile for name in ("FASTDDS", "FASTRTPS")}
    number = int(os.environ["ROS_DOMAIN_ID"])
    _domain = Domain(number, CONFIGURATION)  # the configuration lasts as long as this object
    participant = DomainParticipant(number)

    def endpoint(role, topic, type_name):
        return role(participant, Topic(participant, f"rt{topic}", structure(type_name)), RELIABLE)

    def wait(condition, seconds):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert node.poll() is None, "the node exited"
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.005)
        return result

    writer = endpoint(DataWriter, topic, type_name)
    readers = {name: endpoint(DataReader, name, kind) for name, kind in outputs.items()}
    first = next(iter(readers.values()))
    unread = ReadCondition(first, SampleState.NotRead | ViewState.Any | InstanceState.Any)
    node = subprocess.Popen(command, env=os.environ | env, stdout=sys.stderr)
    try:
        wait(writer.get_matched_subscriptions, 180)
        wait(first.get_matched_publications, 30)
        time.sleep(DISCOVERY)
        for raw in messages:
            writer.write(structure(type_name).deserialize(raw))
            wait(functools.partial(first.read, condition=unread), 30)
            time.sleep(0.1)
        return {
            name: [
                one.serialize() for one in wait(functools.partial(reader.take, len(messages)), 30)
            ]
            for name, reader in readers.items()
        }
    finally:
        node.kill()
        node.wait()


if __name__ == "__main__":
    pickle.dump(exchange(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
