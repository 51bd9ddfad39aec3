"""Calibrating on recordings.

The file gets two calibrations. One is what a node would hold after hearing the recordings, so an
adaptive node starts warm. The other is for split conformal, whose guarantee needs more care: half
of the agents shape the regions, and each of the others gives one score to each of its groups.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.groups import group_names
from conformal_ros.core.calibration.thresholds import has_enough
from conformal_ros.core.calibration.windows import fill
from conformal_ros.core.data.frame import id_hash
from conformal_ros.core.data.method import method_of
from conformal_ros.core.engine import Engine
from conformal_ros.core.tracking.source import Source
from conformal_ros.errors import InputError, Problems
from conformal_ros.jit import Array
from conformal_ros.messages.inputs import PATH
from conformal_ros.offline.recordings.recording import Input, open_recording
from conformal_ros.offline.runs.job import refuse_if_useless
from conformal_ros.pipeline import REGIONS, Pipeline, settings_by_output
from conformal_ros.storage.calibration_file import Part

Halves = tuple[int, ...]  # which of the two halves of the agents, 0 and 1, take part


@dataclasses.dataclass
class Calibrated:
    parts: dict[str, Part]
    rolling: Engine
    split: Engine
    warnings: list[str]


def calibrate(sources: Sequence[Input], settings: Settings) -> Calibrated:
    adaptation = "tracking" if settings.adaptation == "frozen" else settings.adaptation
    adaptive = settings.updated({"adaptation": adaptation, "confidence": 0})
    with open_recording(sources[0], adaptive) as first:
        rolling, shaping = Pipeline(first.settings), Pipeline(first.settings)
        frozen = {"adaptation": "frozen", "calibration_file": "being made"}
        split = Pipeline(first.settings.updated(frozen))
    notes = _play(sources, adaptive, rolling, (0, 1))
    if not rolling.engine.calibration.groups["complete"].any():
        raise InputError(f"no agent was followed for a whole horizon of {settings.horizon:g} s")

    learns_shape = settings.scale == "learned" or settings.modes == "aps"
    learns_shape |= settings.scale == "lead" and settings.shape != "disc"
    if learns_shape:
        _play(sources, adaptive, shaping, (0,))
    for output, engine in split.engines.items():
        _adopt_shape(engine, shaping.engines[output])
    _play(sources, adaptive, split, (1,) if learns_shape else (0, 1), sampled=True)

    warnings = notes + _described(rolling.problems)
    for output, theirs in settings_by_output(settings).items():
        engine, prefix = split.engines[output], "" if output == REGIONS else f"{output}: "
        short = _short_of_scores(engine, theirs)
        if len(short) == len(engine.tallies()):
            warnings.append(
                f"{prefix}too few agents for 'adaptation: frozen', which would always fall back"
            )
        elif short and settings.adaptation == "frozen":
            warnings.append(
                f"{prefix}too few agents, so these will borrow or fall back: {'; '.join(short)}"
            )
    return Calibrated(rolling.parts() | split.parts(), rolling.engine, split.engine, warnings)


class _Sample:
    """One score for each agent and threshold, drawn evenly from the agent's predictions.

    An agent is its first id, so it counts once across gaps, topics and the loops of a bag.
    """

    def __init__(self, engine: Engine, seed: int) -> None:
        self._engine, self._random = engine, np.random.default_rng(seed)
        self._drawn: dict[tuple[int, int, int], tuple[float, float]] = {}
        engine.listeners.append(self._offer)

    def close(self) -> None:
        """Stop drawing, and put the scores into the engine's windows."""
        self._engine.listeners.remove(self._offer)
        for (window, _, _), (_, score) in self._drawn.items():
            fill(self._engine.calibration.windows, window, np.array([score]))

    def _offer(self, _source: Source, _outcomes: Array, lessons: Array) -> None:
        engine = self._engine
        of_regions = lessons["channel"] < engine.settings.channels
        lessons = lessons[of_regions & ~np.isnan(lessons["score"])]
        windows = lessons["group"] * engine.calibration.channels.shape[1] + lessons["channel"]
        columns = (windows, *lessons["id"].T, self._random.random(len(lessons)), lessons["score"])
        for window, low, high, lot, score in zip(*(c.tolist() for c in columns), strict=True):
            key = window, low, high
            self._drawn[key] = max(self._drawn.get(key, (-1.0, 0.0)), (lot, score))


def _short_of_scores(engine: Engine, settings: Settings) -> list[str]:
    """The groups in use that cannot reach the rank that `settings` ask for."""
    names = group_names(settings, [source.name for source in engine.sources])
    calibration, method = engine.calibration, np.rec.array(method_of(settings))
    return [
        names[g]
        for g in np.flatnonzero(calibration.groups["issued"]).tolist()
        if not all(has_enough(calibration, g, c, method) for c in range(settings.channels))
    ]


def _adopt_shape(engine: Engine, teacher: Engine) -> None:
    """Take everything that was learned except the scores of the regions."""
    ours, theirs = engine.calibration, teacher.calibration
    ours.fits[:] = theirs.fits
    for name in ("growth", "aspect"):
        ours.groups[name] = theirs.groups[name]
    if engine.settings.modes == "aps":
        mode_sets = slice(engine.settings.channels, None, ours.channels.shape[1])
        for target, source in zip(ours.windows, theirs.windows, strict=True):
            target[mode_sets] = source[mode_sets]


def _play(
    sources: Sequence[Input],
    settings: Settings,
    pipeline: Pipeline,
    halves: Halves,
    sampled: bool = False,
) -> list[str]:
    """Run the recordings through one pipeline, one after another. Returns their notes."""
    notes = []
    for number, source in enumerate(sources):
        with open_recording(source, settings) as recording:
            if (theirs := _topics(recording.settings)) != (ours := _topics(pipeline.settings)):
                raise InputError(
                    f"{source.path}: has the topics {theirs}, but the first recording {ours}; "
                    "one calibration is for one predictor"
                )
            recording.declare_types(pipeline)
            for engine in pipeline.engines.values():
                engine.restart()
            samples = [_Sample(engine, number) for engine in pipeline.engines.values() if sampled]
            frames = tqdm(recording.frames(pipeline), unit=" messages", leave=False, disable=None)
            for topic, _, frame, _ in frames:
                # A path's agent has one name in every recording, so the recording gives its half.
                fixed = number if pipeline.types[topic] == PATH else None
                try:
                    for engine in pipeline.engines.values():
                        engine.learns_from = functools.partial(_is_in, halves, fixed)
                        pipeline.feed(topic, frame, engine)
                except InputError as error:
                    pipeline.refuse(topic, error)
            for sample in samples:
                sample.close()
            refuse_if_useless(source, pipeline, recording)
            notes += [f"{source.path}: {note}" for note in recording.notes]
    return notes


def _is_in(halves: Halves, fixed: int | None, predictions: Array) -> Array:
    lots = id_hash(predictions["first_id"].T) if fixed is None else fixed
    return np.isin(lots % 2, halves)


def _topics(settings: Settings) -> str:
    return ", ".join(dict.fromkeys(settings.prediction_topics + settings.observation_topics))


def _described(problems: Problems) -> list[str]:
    return [f"{text} ({problems.counts[cause]} in all)" for cause, text in problems.latest.items()]
