"""Run one recording through the pipeline, as the node would have, and audit the result."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from conformal_ros.config.parameter_file import read_assignment
from conformal_ros.config.settings import Settings
from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.cloud import CLOUD, write_regions
from conformal_ros.messages.markers import MARKERS, write_agents, write_markers
from conformal_ros.offline.metrics.audit import Audit, Findings, Graded
from conformal_ros.offline.metrics.own_plans import OwnPlans
from conformal_ros.offline.metrics.published import Published
from conformal_ros.offline.recordings.drive import Drive, open_drive
from conformal_ros.offline.recordings.hashes import hash_meanwhile
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.recordings.regions_bag import Publish, regions_bag
from conformal_ros.pipeline import Pipeline, Result
from conformal_ros.storage import calibration_file
from conformal_ros.storage.calibration_file import GROWN_OBJECTS, REGIONS


@dataclass(frozen=True)
class Replay:
    """One job. It can be sent to a worker."""

    source: Input
    settings: Settings
    skip: float = 0.0  # seconds left out of the figures
    span: tuple[float, float] = (0.0, 1.0)  # the part of the messages that is graded, as shares
    moving_speed: float | None = None  # grade by this, in place of the settings' own
    bag: Path | None = None  # where to write what would have been published
    markers: bool = False
    progress: bool = False
    cold: bool = False  # start without `calibration_file`, and say so
    plans: bool = True  # test the probability of contact
    later: tuple[Input, ...] = ()  # further clips of the same drive
    scenes: tuple[str, ...] | None = None  # for a report, those that the user names


def starts_cold(settings: Settings, assignments: Sequence[str]) -> bool:
    """Whether `calibration_file` is one that the node has yet to write.

    A frozen node writes none, and one that is named by -p is meant to be read.
    """
    typed = any("calibration_file" in read_assignment(each) for each in assignments)
    absent = bool(settings.calibration_file) and not calibration_file.path_of(settings).exists()
    return absent and not typed and not settings.frozen


def replay(job: Replay) -> Findings:
    with contextlib.ExitStack() as stack:
        settings = job.settings if job.plans else job.settings.updated({"plan_topic": ""})
        drive = stack.enter_context(open_drive([job.source, *job.later], settings))
        hashes = hash_meanwhile([] if job.scenes is None else drive.files)
        publish = stack.enter_context(regions_bag(job.bag)) if job.bag else None
        start = drive.settings.updated({"calibration_file": ""} if job.cold else {})
        pipeline, warnings = _started(start)
        if job.cold:
            warnings.append(f"{job.settings.calibration_file} does not exist yet: starting cold")
        own = OwnPlans(pipeline.settings) if start.plan_topic else None
        if settings.plan_topic and not own:
            warnings.append(f"has no plans on {settings.plan_topic}; recorded agents serve as egos")
        audits = _audits(job, drive, pipeline)
        _play(job, drive, pipeline, audits, own, publish)

        each = {output: audit.finish() for output, audit in audits.items()}
        findings = each.pop(REGIONS)
        if own and pipeline.plan_check:
            findings.plans, findings.unchecked_plans = own.plans(), own.unchecked
            why = pipeline.plan_check.unchecked
            warnings += [f"unchecked: {why.latest[c]} ({why.counts[c]} in all)" for c in why.latest]
        findings.notes = [f"{clip.path}: {note}" for clip in drive.clips for note in clip.notes]
        findings.notes += [f"{drive.name}: {warning}" for warning in warnings]
        findings.losses = {str(clip.path): clip.losses for clip in drive.clips if clip.losses}
        findings.outputs = each
        if job.skip and not findings.messages["counted"].any():
            length = findings.messages["elapsed"].max()
            raise InputError(f"{job.source.path}: --skip leaves nothing of its {length:.1f} s")
        findings.hashes = hashes()
        return findings


def _audits(job: Replay, drive: Drive, pipeline: Pipeline) -> dict[str, Audit]:
    """One for each output. That of the table also grades what a planner would get."""
    settings, first = pipeline.settings, round(job.span[0] * drive.predictions)
    part = Graded(drive.predictions, job.skip, first, job.moving_speed)
    others = {name: engine for name, engine in pipeline.engines.items() if name != REGIONS}
    audits = {name: Audit(drive.name, engine, part, None) for name, engine in others.items()}
    part = part._replace(stand_ins=job.plans and not settings.plan_topic, scenes=job.scenes)
    published = Published(settings) if settings.keepout_lead or others else None
    return audits | {REGIONS: Audit(drive.name, pipeline.engine, part, published)}


def _play(
    job: Replay,
    drive: Drive,
    pipeline: Pipeline,
    audits: dict[str, Audit],
    own: OwnPlans | None,
    publish: Publish | None,
) -> None:
    last = round(job.span[1] * drive.predictions) if job.span[1] < 1 else math.inf
    end = None  # of the clip before, on the recorder's clock
    shift = time = 0  # which keeps the times of the regions bag in order
    for clip in drive.clips:
        if end is not None and not 0 < clip.start - end <= MAX_GAP:
            for audit in audits.values():
                audit.restart()
            if pipeline.plan_check:
                pipeline.plan_check.restart()
            shift = time + SECOND - clip.start
        for end, result in clip.play(pipeline, job.progress):
            time = end + shift
            if result.regions:
                for audit in audits.values():
                    audit.record(pipeline.topics.index(result.topic), result, time / SECOND)
            if own:
                own.record(result, audits[REGIONS].counts)
            if result.check:
                audits[REGIONS].record_check(result.check)
            if publish:
                _publish(publish, pipeline, time, result, job.markers)
            if pipeline.engine.messages >= last:
                break
        clip.refuse_if_useless(pipeline)
        for audit in audits.values():
            audit.end_clip(str(clip.path))


def _started(settings: Settings) -> tuple[Pipeline, list[str]]:
    """A pipeline that starts from `calibration_file`, and warnings."""
    path = calibration_file.path_of(settings)
    if settings.calibration_file and not path.exists():
        other = "" if settings.frozen else ". Or start cold with -p calibration_file:=none"
        raise InputError(f"{path}: no such calibration; 'conformal-ros calibrate' makes one{other}")
    return Pipeline.from_file(calibration_file.Start.of(settings), keep_outcomes=True)


def _publish(
    publish: Publish, pipeline: Pipeline, time: int, result: Result, markers: bool
) -> None:
    topic, regions, grown = result.topic, result.regions, result.grown
    if grown:
        publish(pipeline.output_topic(GROWN_OBJECTS, topic), pipeline.types[topic], time, grown)
    if regions:
        publish(pipeline.output_topic(REGIONS, topic), CLOUD, time, write_regions(regions))
        if markers and result.frame:
            lifetime = round(pipeline.settings.input_timeout * SECOND)
            drawn = write_markers(regions, lifetime)
            publish(pipeline.output_topic("markers", topic), MARKERS, time, drawn)
            drawn = write_agents(regions, result.frame, lifetime)
            publish(pipeline.output_topic("agents", topic), MARKERS, time, drawn)
