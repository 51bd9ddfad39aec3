"""From a topic's bytes to regions: all that the node and the replay have in common."""

import dataclasses
import functools
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import Frame, agent_ids, agent_name
from conformal_ros.core.data.regions import Answer
from conformal_ros.core.engine import Engine, Keep
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.definition import Definitions, full_name
from conformal_ros.messages.geometry import Placement
from conformal_ros.messages.locator import Locator
from conformal_ros.messages.plausibility import MEANING, Plausibility
from conformal_ros.messages.readers import (
    NAV_PATH,
    PREDICTED_OBJECTS,
    READERS,
    SINGLE_AGENT,
    Reader,
    reader_for,
)
from conformal_ros.messages.tf import TF_MESSAGE, NoTransformError, TfReader
from conformal_ros.planning.growth import Grower
from conformal_ros.planning.plan_check import Check, PlanCheck
from conformal_ros.storage import calibration_file
from conformal_ros.storage.calibration_file import GROWN_OBJECTS, REGIONS, Part, Start
from conformal_ros.storage.prior import load_prior


class Result(NamedTuple):
    """All that came of one message."""

    topic: str
    message: bytes | Frame
    arrived: float  # in seconds, on the clock of `tf_timeout`
    frame: Frame | None = None  # in the fixed frame; None if the message was refused, or waits
    placement: Placement | None = None  # where the message's own frame was
    trusted: bool = False  # it was new, and its stamp could be learned from
    regions: Answer | None = None  # None for an observation, or a tracker that has hung
    grown: bytes | None = None  # Autoware's objects, if they are wanted
    check: Check | None = None  # of the plan, if this message led to one
    judged: Sequence[Check] = ()  # earlier checks, of which it is now known whether they touched
    outcomes: Mapping[Engine, Array] = {}  # those taken from an engine to judge them


def settings_by_output(settings: Settings) -> dict[str, Settings]:
    """Grown objects follow the top mode alone, so they need a calibration of their own."""
    outputs = {REGIONS: settings}
    if lead := settings.grown_objects_lead:
        top = {"modes": "top", "horizon": lead, "keepout_lead": 0.0}
        outputs[GROWN_OBJECTS] = settings.updated(top)
    return outputs


class Pipeline:
    """Routes messages to engines. The topics in `settings` must be absolute names.

    A message takes two calls, so that its regions can be published before anything else is done:
    `answer` or `waited`, and then `learn`. If it is refused, that is counted in `problems`.

    Attributes:
        engines: By output.
        types: The message type of each topic, once `set_type` has been told it.
        plan_check: None unless `plan_topic` is set.
    """

    def __init__(self, settings: Settings, keep_outcomes: bool = False) -> None:
        self.settings, self.topics = settings, settings.prediction_topics
        self._keep_outcomes = keep_outcomes
        self.types: dict[str, str] = {}
        self.locator = Locator(settings)
        self._readers: dict[str, Reader] = {}
        self._tf_readers: dict[str, TfReader] = {}
        self._waiting: dict[str, deque[Result]] = defaultdict(deque)  # by topic, for transforms
        self._observed: dict[str, set[str]] = {}  # by topic, the agent names matched to a Path
        self.check_afresh()
        self.plan_check = PlanCheck(settings, self.locator) if settings.plan_topic else None
        self.reset()

    @classmethod
    def from_file(cls, start: Start, keep_outcomes: bool = False) -> tuple["Pipeline", list[str]]:
        """One with the file's calibrations, and a warning for each that the file lacks."""
        pipeline, warnings = cls(start.settings, keep_outcomes), []
        for output, engine in pipeline.engines.items():
            warnings += start.apply(engine, output)
        return pipeline, warnings

    def reset(self) -> None:
        """Forget everything that was learned."""
        keeps: dict[str, Keep] = {REGIONS: self._keep_outcomes or "top"} if self.plan_check else {}
        self.engines = {
            output: Engine(
                settings, self.topics, load_prior(), keeps.get(output, self._keep_outcomes)
            )
            for output, settings in settings_by_output(self.settings).items()
        }
        self.engine = self.engines[REGIONS]
        self.problems = self.engine.problems
        self._growers = {topic: Grower() for topic in self.topics}
        if self.plan_check:
            self.plan_check.reset()

    def restart(self) -> None:
        """Expect unrelated input, and keep the calibration."""
        self.locator.transforms.clear()
        self._waiting.clear()
        for engine in self.engines.values():
            engine.restart()
        if self.plan_check:
            self.plan_check.restart()

    def check_afresh(self) -> None:
        """Forget the doubts about the input so far."""
        self.plausibility = {topic: Plausibility(self.settings) for topic in self.topics}

    def output_topic(self, output: str, topic: str) -> str:
        """Where an input is answered, relative to the node."""
        return output + (topic if len(self.topics) > 1 else "")

    def set_type(self, topic: str, name: str, definitions: Definitions) -> None:
        """Prepare to read a topic of predictions, of observations, of plans or of TF."""
        name = full_name(name)
        if self.plan_check and topic == self.settings.plan_topic:
            self.plan_check.set_type(name, definitions)
            return
        if name == TF_MESSAGE:
            static = topic.endswith("_static")
            self._tf_readers[topic] = TfReader(definitions, self.locator.transforms, static)
        if name != TF_MESSAGE or topic in (*self.topics, *self.settings.observation_topics):
            self._readers[topic] = reader_for(definitions, name, topic, self.settings)
            self.types[topic] = name
            if name not in READERS:
                self.locator.expect_tracker(topic)

    def parts(self) -> dict[str, Part]:
        return {
            calibration_file.part_name(output, self.settings): calibration_file.part_of(engine)
            for output, engine in self.engines.items()
        }

    def retune(self, settings: Settings) -> None:
        for output, theirs in settings_by_output(settings).items():
            self.engines[output].retune(theirs)
        before, self.settings = self.settings, settings
        if (settings.top_speed, settings.body_length) != (before.top_speed, before.body_length):
            self.check_afresh()
        if self.plan_check:
            self.plan_check.settings = settings

    def receive(self, topic: str, message: bytes | Frame, arrived: float = 0.0) -> Result:
        """Both halves at once."""
        return self.learn(self.answer(topic, message, arrived))

    def answer(self, topic: str, message: bytes | Frame, arrived: float) -> Result:
        """Read a message, and bound its agents. If TF cannot place it yet, it waits."""
        unanswered = Result(topic, message, arrived)
        if self.plan_check and topic == self.settings.plan_topic and isinstance(message, bytes):
            try:
                self.plan_check.take_plan(message)
            except InputError as error:
                self.refuse(topic, error)
            return unanswered
        if topic in self._tf_readers and isinstance(message, bytes):
            try:  # at once: if agents are on this topic too, they may be waiting for it
                self._tf_readers[topic](message)
            except InputError as error:
                self.refuse(topic, error)
            if topic not in self._readers:
                return unanswered
        if self._waiting[topic] or not (read := self._read(unanswered, arrived)):
            self._waiting[topic].append(unanswered)
            return unanswered
        return self._to_engine(read, self.engine)

    def waited(self, now: float) -> Iterator[Result]:
        """Answer the waiting messages that TF can now place, and refuse those that are overdue."""
        for queue in self._waiting.values():
            while queue:
                oldest = queue.popleft()  # first, so that a fault costs only this message
                if not (read := self._read(oldest, now)):
                    queue.appendleft(oldest)
                    break
                yield self._to_engine(read, self.engine)

    def learn(self, result: Result) -> Result:
        """Learn from a message that has been answered, check the plan, and grow objects."""
        topic, message, _, frame, placement, trusted = result[:6]
        self.engine.learn()
        if self.plan_check:
            result = self._check_plan(result, self.plan_check)
        for fault in self.locator.transforms.take_faults():
            self.problems.note(MEANING, fault)
        if frame and trusted and frame.remark:
            cause = "missed detection" if frame.tracks_only else "untimed path"
            self.problems.note(cause, f"{topic}: {frame.remark}")
        if frame and trusted and topic in self.plausibility:
            for cause, text in self.plausibility[topic].check(frame).items():
                self.problems.note(cause, f"{topic}: {text}")
        if frame and (engine := self.engines.get(GROWN_OBJECTS)):
            top_modes = self._to_engine(result, engine).regions
            engine.learn()
            is_autoware = self.types.get(topic) in PREDICTED_OBJECTS and isinstance(message, bytes)
            if top_modes and placement and is_autoware:
                grown = self._growers[topic].grow(message, placement, frame, top_modes)  # type: ignore[arg-type]
                return result._replace(grown=grown)
        return result

    def refuse(self, topic: str, error: InputError) -> None:
        self.problems.note(error.cause, f"{topic}: refused: {error}")

    def _check_plan(self, result: Result, plans: PlanCheck) -> Result:
        """Each new plan is checked, and the last one again when the regions are new."""
        if result.topic == self.settings.plan_topic:
            return result._replace(check=plans.check())
        if not result.regions:
            return result
        is_due = result.trusted and plans.take_table(
            result.topic, result.regions, self.engine.messages
        )
        judged = plans.judge(outcomes := self.engine.take_outcomes())
        check = plans.check() if is_due else None
        return result._replace(check=check, judged=judged, outcomes={self.engine: outcomes})

    def _read(self, unanswered: Result, now: float) -> Result | None:
        """The message with its frame, if it has one. None if it should wait on."""
        topic, message, arrived = unanswered[:3]
        try:
            locate = functools.partial(self.locator.locate, topic, self._frame_to_observe_in(topic))
            frame = message if isinstance(message, Frame) else self._readers[topic](message, locate)
            if frame:
                return Result(topic, message, arrived, frame, self.locator.last.get(topic))
        except InputError as error:
            if isinstance(error, NoTransformError) and now - arrived < self.settings.tf_timeout:
                return None
            self.refuse(topic, error)
        return unanswered

    def _frame_to_observe_in(self, topic: str) -> str | None:
        """Observations are moved into the frame of the predictions that they are compared with."""
        if topic in self.topics:
            return None
        sources = self._observed_by(topic)
        return next((s.frame_id for i in sources if (s := self.engine.sources[i]).regions), None)

    def _to_engine(self, read: Result, engine: Engine) -> Result:
        """Give an engine the frame: as the truth, as predictions, or as both."""
        topic, frame, refusal, trusted = read.topic, read.frame, None, True
        if not frame:
            return read
        for source in self._observed_by(topic):
            try:
                trusted &= engine.observe(self._named_for(source, topic, frame), source, topic)
            except InputError as error:  # the other sources may be in the right frame
                refusal = error
        if topic in self.topics:
            try:
                answer = engine.answer(frame, self.topics.index(topic))
                regions = None if answer.state == "repeated" else answer
                return Result(*read[:5], answer.state == "answered", regions)
            except InputError as error:
                refusal = error
        if refusal:
            self.refuse(topic, refusal)
            return Result(*read[:3])
        return Result(*read[:5], trusted)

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
        if self.types.get(path_topic) != NAV_PATH or not lone:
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
