"""A bag or a tracks table, as a stream of frames."""

import contextlib
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.plausibility import MEANING
from conformal_ros.messages.readers import reader_for
from conformal_ros.offline.recordings.bag import SUFFIXES, Bag
from conformal_ros.offline.recordings.bag_file import ROS1
from conformal_ros.offline.recordings.table_recording import TOPIC, TableRecording
from conformal_ros.pipeline import Pipeline, Result


class Input(NamedTuple):
    """Where a recording is. Only a table that counts frames needs `frame_rate`."""

    path: Path
    frame_rate: float | None = None
    columns: str = ""  # which of a table's columns is which, as `--columns` says it


class Recording:
    """An open input. Its `settings` are those given, with the topics as this recording has them."""

    def __init__(self, path: Path, store: Bag | TableRecording, settings: Settings) -> None:
        self.settings, self.path, self._store = settings, path, store
        self._topics = {
            *settings.prediction_topics,
            *settings.observation_topics,
            *store.tf_topics(settings.prediction_topics[0]),
            *filter(None, [settings.plan_topic]),
        }
        self.predictions = store.count(settings.prediction_topics)
        self.start = store.start  # nanoseconds, on the recorder's clock
        self.files = store.files
        self._used = 0  # how many messages had agents that were given regions

    @property
    def notes(self) -> list[str]:
        return self._store.notes

    @property
    def losses(self) -> list[str]:
        """The notes that say that a part of the recording could not be read."""
        return self._store.notes if isinstance(self._store, Bag) else []

    def play(self, pipeline: Pipeline, progress: bool = True) -> Iterator[tuple[int, Result]]:
        """Give a pipeline each message. Yields each answer, with the recorder's time."""
        for topic in self._topics:
            definitions = self._store.definitions(topic)
            pipeline.set_type(topic, self._store.types[topic], definitions)
        if isinstance(self._store, TableRecording) and self._store.doubts:
            text = f"{self.path}: {'. Also, '.join(self._store.doubts)}"
            pipeline.problems.note(MEANING, text, self.predictions)  # of every message
        pipeline.check_afresh()
        now = 0
        pipeline.locator.clock = lambda: now

        def learn(result: Result) -> tuple[int, Result]:
            self._used += bool(result.trusted and result.regions and len(result.regions.rows))
            return now, pipeline.learn(result)

        messages, total = self._store.messages(self._topics), self._store.count(self._topics)
        quiet = None if progress else True
        bar = tqdm(messages, total=total, unit=" messages", leave=False, disable=quiet)
        for topic, now, message in bar:
            yield from map(learn, pipeline.waited(now / SECOND))  # the overdue
            if isinstance(message, InputError):
                pipeline.refuse(topic, message)
            else:
                yield learn(pipeline.answer(topic, message, now / SECOND))
            yield from map(learn, pipeline.waited(now / SECOND))
        yield from map(learn, pipeline.waited(math.inf))

    def refuse_if_useless(self, pipeline: Pipeline) -> None:
        """Raise if positions are not metres, or if faults in the input left no agent to follow."""
        for checks in pipeline.plausibility.values():
            for complaint in checks.not_metres():
                raise InputError(f"{self.path}: {complaint}")
        problems, answered = pipeline.problems, pipeline.engine.messages
        stuck = self._used == 1 and problems.counts["stamp"]  # any first stamp is trusted
        if not answered or stuck or (problems.latest and not self._used):
            causes = [*problems.latest.values(), *self.notes] or ["it has no messages"]
            raise InputError(f"{self.path}: nothing could be used: {'; '.join(causes)}")


@contextlib.contextmanager
def open_recording(source: Input, settings: Settings) -> Iterator[Recording]:
    path = source.path
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and path.name.endswith((".bag", ".bag.active")):
        raise InputError(f"{path}: {ROS1}")
    with tempfile.TemporaryDirectory() as scratch:
        store: Bag | TableRecording
        if path.is_dir() or path.suffix in SUFFIXES or path.name == "metadata.yaml":
            store = Bag(path, Path(scratch))
            named = _absolute(settings.prediction_topics)
            predictions = named or [store.prediction_topic(settings)]
            observations = _absolute(settings.observation_topics)
            for topic in predictions + observations:
                definitions = store.definitions(topic)
                reader_for(definitions, store.types[topic], topic, settings)  # to refuse it now
            (plans,) = _absolute((settings.plan_topic,))
            plans = plans if store.count([plans]) else ""
        else:
            store = TableRecording(path, settings, source.frame_rate, source.columns)
            predictions, observations, plans = [TOPIC], store.observers, ""
        topics = {"prediction_topics": predictions, "observation_topics": observations}
        types: dict[str, list[str]] = {"prediction_types": [], "observation_types": []}
        yield Recording(path, store, settings.updated(topics | types | {"plan_topic": plans}))


def _absolute(topics: tuple[str, ...]) -> list[str]:
    return ["/" + topic.lstrip("/") for topic in topics]
