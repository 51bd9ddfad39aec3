"""From a topic's bytes to regions: all that the node and the replay have in common."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import Frame, agent_ids, agent_name
from conformal_ros.core.data.regions import Regions
from conformal_ros.core.engine import Deliver, Engine
from conformal_ros.errors import InputError
from conformal_ros.messages.autoware import PREDICTED, read_objects, with_boxes, with_objects
from conformal_ros.messages.inputs import (
    PATH,
    PREDICTED_OBJECTS,
    SINGLE_AGENT,
    Deserialize,
    checked_type,
    read_frame,
)
from conformal_ros.planning.growth import grown_sizes
from conformal_ros.storage import calibration_file

REGIONS, GROWN_OBJECTS = "regions", "grown_objects"


def settings_by_output(settings: Settings) -> dict[str, Settings]:
    """Coverage by all modes says nothing of the top one, so grown objects are calibrated apart."""
    outputs = {REGIONS: settings}
    if lead := settings.grown_objects_lead:
        top = {"modes": "top", "horizon": lead, "keepout_lead": 0.0}
        outputs[GROWN_OBJECTS] = settings.updated(top)
    return outputs


class Pipeline:
    """Routes messages to engines. The topics in `settings` must be absolute names.

    Attributes:
        engines: By output.
        types: The message type of each topic, once `set_type` has been told it.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.topics = settings.prediction_topics
        self.engines = {
            output: Engine(theirs, self.topics)
            for output, theirs in settings_by_output(settings).items()
        }
        self.engine = self.engines[REGIONS]
        self.problems = self.engine.problems
        self.types: dict[str, str] = {}
        self._observed: dict[str, set[str]] = {}  # by topic, the agents that it told a Path about
        self._objects: dict[str, bytes] = {}  # by topic, the last ones before they were grown

    def output_topic(self, output: str, topic: str) -> str:
        """Where an input is answered, relative to the node."""
        return output + (topic if len(self.topics) > 1 else "")

    def set_type(self, topic: str, name: str) -> str:
        full = checked_type(topic, name, topic in self.topics)
        self.types[topic] = full
        return full

    def start_from(self, path: Path, parts: Mapping[str, calibration_file.Part]) -> None:
        for output, engine in self.engines.items():
            calibration_file.apply(path, parts, engine, output)

    def parts(self) -> dict[str, calibration_file.Part]:
        return {
            calibration_file.part_name(output, self.settings): calibration_file.part_of(engine)
            for output, engine in self.engines.items()
        }

    def retune(self, settings: Settings) -> None:
        for output, theirs in settings_by_output(settings).items():
            self.engines[output].retune(theirs)
        self.settings = settings

    def decode(self, topic: str, raw: bytes, deserialize: Deserialize) -> Frame:
        return read_frame(raw, self.types[topic], topic, self.settings.horizon, deserialize)

    def feed(
        self, topic: str, frame: Frame, engine: Engine, deliver: Deliver | None = None
    ) -> Regions | None:
        """Give one of the engines a frame. An observation or a repeat gets no answer."""
        refusal = None
        for source in self._observed_by(topic):
            try:
                engine.observe(self._named_for(source, topic, frame), source, topic)
            except InputError as error:  # the other sources may be in the right frame
                refusal = error
        if topic in self.topics:
            regions = engine.step(frame, self.topics.index(topic), deliver)
            return regions if regions.stamp == frame.stamp else None
        if refusal:
            raise refusal
        return None

    def grow(self, topic: str, frame: Frame, raw: bytes) -> bytes | None:
        """Feed the engine of the grown objects. An Autoware prediction comes back grown."""
        engine = self.engines.get(GROWN_OBJECTS)
        regions = self.feed(topic, frame, engine) if engine else None
        if engine is None or regions is None:
            return None
        if self.types.get(topic) not in PREDICTED_OBJECTS:
            return None
        tubes, placed = regions.tubes, engine.predictions["modes"] > 0
        own, carried = np.split(tubes, [np.count_nonzero(placed)])
        if len(carried):
            raw, found = with_objects(raw, self._objects.get(topic, raw), carried[:, 0])
            frame = read_objects(raw, PREDICTED, self.settings.horizon)
            tubes = np.concatenate([own, carried[found]], dtype=tubes.dtype)
            placed = np.append(placed, found[found])
        if engine.sources[self.topics.index(topic)].regions is regions:  # its stamp is trusted
            self._objects[topic] = raw
        return with_boxes(raw, grown_sizes(frame, tubes, placed))

    def refuse(self, topic: str, error: InputError) -> None:
        self.problems.note(error.cause, f"{topic}: refused: {error}")

    def _observed_by(self, topic: str) -> Sequence[int]:
        """Lists of equal length pair up in order. Otherwise every topic observes every source."""
        observers = self.settings.observation_topics
        if topic not in observers:
            return ()
        if len(observers) == len(self.topics):
            return (observers.index(topic),)
        return range(len(self.topics))

    def _named_for(self, source: int, topic: str, frame: Frame) -> Frame:
        """A lone agent that observes a Path is that path's agent."""
        path_topic = self.topics[source]
        lone = self.types[topic] in SINGLE_AGENT and len(frame.agents) == 1
        if self.types.get(path_topic) != PATH or not lone:
            return frame
        if len(self.settings.observation_topics) not in (1, len(self.topics)):
            raise InputError(
                f"it could observe any of the paths: give one of 'observation_topics' "
                f"for each of the {len(self.topics)} 'prediction_topics', in order",
                "type",
            )
        names = self._observed.setdefault(topic, set())
        if len(names) < 2:
            names.add(agent_name(frame.agents["id"][0]))
        if len(names) > 1:  # and from then on, since either could be the path's
            raise InputError(
                f"it tells of '{min(names)}' and of '{max(names)}', but a Path is one agent: "
                "give each path an observation topic of its own",
                "type",
            )
        agents = frame.agents.copy()
        agents["id"] = agent_ids([path_topic]).view("<u8")
        return dataclasses.replace(frame, agents=agents)
