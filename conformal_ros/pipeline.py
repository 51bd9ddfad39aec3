"""From a topic's bytes to regions: all that the node and the replay have in common."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import Frame, agent_ids, agent_name
from conformal_ros.core.data.regions import Regions
from conformal_ros.core.engine import Deliver, Engine
from conformal_ros.errors import InputError
from conformal_ros.messages.inputs import (
    PATH,
    PREDICTED_OBJECTS,
    SINGLE_AGENT,
    Deserialize,
    checked_type,
    read_frame,
)
from conformal_ros.planning.growth import grow_objects
from conformal_ros.storage import calibration_file
from conformal_ros.storage.calibration_file import GROWN_OBJECTS, REGIONS


class Answer(NamedTuple):
    """All that came of one message."""

    frame: Frame | None = None  # as decoded; None if the message was refused
    trusted: bool = False  # it was new, and its stamp could be learned from
    regions: Regions | None = None  # None for an observation, or a repeated message
    grown: bytes | None = None  # Autoware's objects, if they are wanted


def settings_by_output(settings: Settings) -> dict[str, Settings]:
    """Grown objects follow the top mode alone, so they need a calibration of their own."""
    outputs = {REGIONS: settings}
    if lead := settings.grown_objects_lead:
        top = {"modes": "top", "horizon": lead, "keepout_lead": 0.0, "set_off_acceleration": 0}
        outputs[GROWN_OBJECTS] = settings.updated(top)
    return outputs


class Pipeline:
    """Routes messages to engines. The topics in `settings` must be absolute names.

    Attributes:
        engines: By output.
        types: The message type of each topic, once `set_type` has been told it.
    """

    def __init__(self, settings: Settings, deserialize: Deserialize) -> None:
        self.settings, self._deserialize = settings, deserialize
        self.topics = settings.prediction_topics
        self.engines = {
            output: Engine(theirs, self.topics)
            for output, theirs in settings_by_output(settings).items()
        }
        self.engine = self.engines[REGIONS]
        self.problems = self.engine.problems
        self.types: dict[str, str] = {}
        self._observed: dict[str, set[str]] = {}  # by topic, the agent names matched to a Path
        self._objects: dict[str, bytes] = {}  # by topic, the last ones before they were grown

    def output_topic(self, output: str, topic: str) -> str:
        """Where an input is answered, relative to the node."""
        return output + (topic if len(self.topics) > 1 else "")

    def set_type(self, topic: str, name: str) -> None:
        self.types[topic] = checked_type(topic, name, topic in self.topics)

    def start_from(self, path: Path, parts: Mapping[str, calibration_file.Part]) -> list[str]:
        """Restore each output's calibration. Returns a warning for each that the file lacks."""
        for output, engine in self.engines.items():
            calibration_file.apply(path, parts, engine, output)
        return [
            f"{path} has no calibration for the {output}, which start on the very large fallback "
            "bound; make one with 'conformal-ros calibrate' and these settings"
            for output in self.engines
            if parts and calibration_file.part_name(output, self.settings) not in parts
        ]

    def parts(self) -> dict[str, calibration_file.Part]:
        return {
            calibration_file.part_name(output, self.settings): calibration_file.part_of(engine)
            for output, engine in self.engines.items()
        }

    def retune(self, settings: Settings) -> None:
        for output, theirs in settings_by_output(settings).items():
            self.engines[output].retune(theirs)
        self.settings = settings

    def receive(self, topic: str, message: bytes | Frame, deliver: Deliver | None = None) -> Answer:
        """Take one message. If it is refused, that is counted in `problems`.

        `deliver` gets the regions as soon as they exist, before any learning or other output.
        """
        try:
            frame = message if isinstance(message, Frame) else self._decode(topic, message)
            trusted, regions = self._feed(self.engine, topic, frame, deliver)
            grown = None
            if engine := self.engines.get(GROWN_OBJECTS):
                _, top_modes = self._feed(engine, topic, frame)
                growable = self.types.get(topic) in PREDICTED_OBJECTS
                if top_modes and growable and isinstance(message, bytes):
                    earlier = self._objects.get(topic, message)
                    whole, grown = grow_objects(
                        message, frame, top_modes, engine.predictions, earlier
                    )
                    self._objects[topic] = whole if trusted else earlier
        except InputError as error:
            self.refuse(topic, error)
            return Answer()
        return Answer(frame, trusted, regions, grown)

    def refuse(self, topic: str, error: InputError) -> None:
        self.problems.note(error.cause, f"{topic}: refused: {error}")

    def _decode(self, topic: str, raw: bytes) -> Frame:
        return read_frame(raw, self.types[topic], topic, self.settings.horizon, self._deserialize)

    def _feed(
        self, engine: Engine, topic: str, frame: Frame, deliver: Deliver | None = None
    ) -> tuple[bool, Regions | None]:
        """Whether an engine trusted the frame, and its answer if it gives one."""
        refusal, trusted = None, True
        for source in self._observed_by(topic):
            try:
                engine.observe(self._named_for(source, topic, frame), source, topic)
                trusted &= engine.sources[source].trusted
            except InputError as error:  # the other sources may be in the right frame
                refusal = error
        if topic in self.topics:
            regions = engine.step(frame, source := self.topics.index(topic), deliver)
            return engine.sources[source].trusted, regions if regions.stamp == frame.stamp else None
        if refusal:
            raise refusal
        return trusted, None

    def _observed_by(self, topic: str) -> Sequence[int]:
        """Lists of equal length pair up in order. Otherwise every topic observes every source."""
        observers = self.settings.observation_topics
        if topic not in observers:
            return ()
        if len(observers) == len(self.topics):
            return (observers.index(topic),)
        return range(len(self.topics))

    def _named_for(self, source: int, topic: str, frame: Frame) -> Frame:
        """A Path has no id, so give a single observed agent the id of the Path's topic."""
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
