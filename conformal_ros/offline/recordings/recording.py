"""A bag or a tracks table, as a stream of frames."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import Frame
from conformal_ros.errors import InputError
from conformal_ros.messages.inputs import checked_type
from conformal_ros.offline.recordings.bag import SUFFIXES, Bag
from conformal_ros.offline.recordings.definitions import deserialize
from conformal_ros.pipeline import Pipeline

if TYPE_CHECKING:
    from conformal_ros.offline.recordings.table_recording import TableRecording


class Input(NamedTuple):
    """Where a recording is. Only a table that counts frames needs `frame_rate`."""

    path: Path
    frame_rate: float | None = None


class Received(NamedTuple):
    topic: str
    time: int  # when the recorder received it
    frame: Frame
    raw: bytes  # empty for a table


class Recording:
    """An open input. Its `settings` are those given, with the topics as this recording has them."""

    def __init__(self, store: "Bag | TableRecording", settings: Settings) -> None:
        self.settings, self._store = settings, store
        self._topics = {*settings.prediction_topics, *settings.observation_topics}
        self.predictions = store.count(settings.prediction_topics)

    @property
    def notes(self) -> list[str]:
        return self._store.notes

    def pipeline(self) -> Pipeline:
        pipeline = Pipeline(self.settings)
        self.declare_types(pipeline)
        return pipeline

    def declare_types(self, pipeline: Pipeline) -> None:
        for topic in self._topics:
            pipeline.set_type(topic, self._store.types[topic])

    def frames(self, pipeline: Pipeline) -> Iterator[Received]:
        """Every message that can be decoded. The others are counted in `pipeline.problems`."""
        for topic, time, content in self._store.messages(self._topics):
            raw = content if isinstance(content, bytes) else b""
            if isinstance(content, bytes):
                try:
                    content = pipeline.decode(topic, raw, deserialize)
                except InputError as error:
                    content = error
            if isinstance(content, InputError):
                pipeline.refuse(topic, content)
            else:
                yield Received(topic, time, content, raw)


@contextlib.contextmanager
def open_recording(source: Input, settings: Settings) -> Iterator[Recording]:
    path = source.path
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix == ".bag":
        raise InputError(f"{path}: is a ROS 1 bag; convert it with rosbags-convert")
    with tempfile.TemporaryDirectory() as scratch:
        store: Bag | TableRecording
        if path.is_dir() or path.suffix in SUFFIXES or path.name == "metadata.yaml":
            store = Bag(path, Path(scratch))
            predictions = _absolute(settings.prediction_topics) or [store.prediction_topic()]
            observations = _absolute(settings.observation_topics)
            for topic in predictions + observations:
                if topic in store.types:
                    checked_type(topic, store.types[topic], topic in predictions)
                store.check(topic)
        else:
            from conformal_ros.offline.recordings import table_recording  # pandas is slow to import

            store = table_recording.TableRecording(path, settings, source.frame_rate)
            predictions, observations = [table_recording.TOPIC], store.observers
        topics = {"prediction_topics": predictions, "observation_topics": observations}
        types: dict[str, list[str]] = {"prediction_types": [], "observation_types": []}
        yield Recording(store, settings.updated(topics | types))


def _absolute(topics: tuple[str, ...]) -> list[str]:
    return ["/" + topic.lstrip("/") for topic in topics]
