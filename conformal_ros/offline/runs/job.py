"""Run one recording through the pipeline, as the node would have, and audit the result."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Regions
from conformal_ros.core.engine import Engine
from conformal_ros.errors import InputError
from conformal_ros.messages.cloud import CLOUD, write_regions
from conformal_ros.messages.markers import MARKERS, write_markers
from conformal_ros.offline.metrics.audit import Audit, Findings
from conformal_ros.offline.recordings.recording import Input, Received, Recording, open_recording
from conformal_ros.offline.recordings.regions_bag import Publish, regions_bag
from conformal_ros.pipeline import GROWN_OBJECTS, REGIONS, Pipeline
from conformal_ros.storage import calibration_file

_OTHER_ALPHAS = (0.25, 0.5, 2.0)  # as factors


@dataclass(frozen=True)
class Replay:
    """One job. It can be sent to a worker."""

    source: Input
    settings: Settings
    skip: float = 0.0  # seconds left out of the figures
    span: tuple[float, float] = (0.0, 1.0)  # the shares of the messages at which they start and end
    moving_speed: float | None = None  # what they call moving, if not what the settings do
    other_alphas: bool = False  # also run engines at other miss rates
    all_outputs: bool = True  # also audit those besides the table
    bag: Path | None = None  # where to write what would have been published
    markers: bool = False
    progress: bool = False


def replay(job: Replay) -> Findings:
    with contextlib.ExitStack() as stack:
        recording = stack.enter_context(open_recording(job.source, job.settings))
        publish = stack.enter_context(regions_bag(job.bag)) if job.bag else None
        pipeline, audits, others, cold = _prepare(job, recording)
        last = round(job.span[1] * recording.predictions)
        bar = stack.enter_context(
            tqdm(total=last, unit=" messages", leave=False, disable=None if job.progress else True)
        )
        for received in recording.frames(pipeline):
            if job.span[1] < 1 and pipeline.engine.messages >= last:
                break
            try:
                regions = pipeline.feed(received.topic, received.frame, pipeline.engine)
            except InputError as error:
                pipeline.refuse(received.topic, error)
                continue
            topic, _, frame, raw = received
            grown = pipeline.grow(topic, frame, raw) if job.all_outputs else None
            if regions:
                for audit in audits.values():
                    audit.record(pipeline.topics.index(topic))
                bar.update()
            for engine in others:
                pipeline.feed(topic, frame, engine)
            if publish:
                _publish(publish, pipeline, received, regions, grown, job.markers)

        each = {output: audit.findings(str(job.source.path)) for output, audit in audits.items()}
        findings = each.pop(REGIONS)
        findings.notes, findings.outputs = [*recording.notes, *cold], each
        refuse_if_useless(job.source, pipeline, recording)
        if job.skip and not findings.messages["counted"].any():
            length = findings.messages["elapsed"].max()
            raise InputError(f"{job.source.path}: --skip leaves nothing of its {length:.1f} s")
        return findings


def refuse_if_useless(source: Input, pipeline: Pipeline, recording: Recording) -> None:
    """A replay in which nothing could be learned must not pass for one that worked."""
    problems, answered = pipeline.problems, pipeline.engine.messages
    if not answered or 0 < answered - 1 == problems.counts["stamp"]:
        causes = [*problems.latest.values(), *recording.notes] or ["it has no messages"]
        raise InputError(f"{source.path}: nothing could be used: {'; '.join(causes)}")


def _prepare(
    job: Replay, recording: Recording
) -> tuple[Pipeline, dict[str, Audit], list[Engine], list[str]]:
    """The pipeline, an audit of each output, engines at other alphas, and warnings."""
    pipeline, settings = recording.pipeline(), recording.settings
    path = calibration_file.path_of(settings)
    if settings.calibration_file and not path.exists():
        raise InputError(f"{path}: no such calibration; start cold with -p calibration_file:=none")
    parts = calibration_file.load(path) if settings.calibration_file else {}
    pipeline.start_from(path, parts)
    cold = calibration_file.cold_outputs(path, parts, pipeline.engines) if parts else []

    first = round(job.span[0] * recording.predictions)
    moving_speed = job.moving_speed or settings.moving_speed
    audits = {
        output: Audit(engine, recording.predictions, job.skip, first, moving_speed)
        for output, engine in pipeline.engines.items()
        if job.all_outputs or output == REGIONS
    }
    others = []
    for factor in _OTHER_ALPHAS if job.other_alphas else ():
        scaled = {k: v * factor for k, v in settings.flat().items() if "alpha" in k}
        with contextlib.suppress(InputError):  # these settings do not allow that alpha
            engine = Engine(settings.updated(scaled), pipeline.topics)
            calibration_file.apply(path, parts, engine)
            audits[REGIONS].also_watch(factor, engine)
            others.append(engine)
    return pipeline, audits, others, cold


def _publish(
    publish: Publish,
    pipeline: Pipeline,
    received: Received,
    regions: Regions | None,
    grown: bytes | None,
    markers: bool,
) -> None:
    topic, time, _, _ = received
    if grown:
        publish(pipeline.output_topic(GROWN_OBJECTS, topic), pipeline.types[topic], time, grown)
    if regions:
        publish(pipeline.output_topic(REGIONS, topic), CLOUD, time, write_regions(regions))
        if markers:
            drawn = write_markers(regions, round(pipeline.settings.input_timeout * SECOND))
            publish(pipeline.output_topic("markers", topic), MARKERS, time, drawn)
