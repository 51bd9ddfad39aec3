"""The bag of what the node would have published."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from conformal_ros.config.parameter_file import NODE
from conformal_ros.offline.recordings.definitions import typestore

Publish = Callable[[str, str, int, bytes], None]  # topic below the node, type, time, message


@contextlib.contextmanager
def regions_bag(path: Path) -> Iterator[Publish]:
    connections: dict[str, Connection] = {}

    def publish(topic: str, type_name: str, time: int, raw: bytes) -> None:
        if topic not in connections:
            name = f"{NODE}/{topic}"
            connections[topic] = bag.add_connection(name, type_name, typestore=typestore())
        bag.write(connections[topic], max(time, 0), raw)

    # Version 8 writes its QoS in the form that Humble can still parse.
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        yield publish
