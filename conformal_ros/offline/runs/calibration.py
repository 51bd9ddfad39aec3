"""Calibrating on recordings.

The file gets two calibrations. One is what a node would learn from the recordings, so that an
adaptive node starts warm. The other is for split conformal, whose guarantee needs more care: half
of the agents shape the regions, and each of the others gives one score to each of its groups.

In both, each score is of a prediction that the scale had not yet been trained on.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import agent_ids, id_hash
from conformal_ros.core.engine import Engine
from conformal_ros.core.snapshot import add_score, adopt_shape, shuffle_scores
from conformal_ros.errors import InputError
from conformal_ros.jit import Array
from conformal_ros.messages.readers import NAV_PATH
from conformal_ros.offline.recordings.drive import require_same_topics
from conformal_ros.offline.recordings.recording import Input, open_recording
from conformal_ros.pipeline import Pipeline
from conformal_ros.storage.calibration_file import REGIONS, Part

Halves = tuple[int, ...]  # which of the two halves of the agents, 0 and 1, take part


@dataclasses.dataclass
class Calibrated:
    parts: dict[str, Part]
    rolling: Engine
    split: Engine
    warnings: list[str]


def calibrate(sources: Sequence[Input], settings: Settings) -> Calibrated:
    settings = settings.updated({"plan_topic": ""})  # its check would take the outcomes
    adaptive = settings.updated(
        {"adaptation": "tracking", "confidence": 0} if settings.frozen else {}
    )
    with open_recording(sources[0], adaptive) as first:
        frozen = first.settings.updated({"adaptation": "frozen", "confidence": settings.confidence})
        rolling, split = Pipeline(first.settings), Pipeline(frozen, keep_outcomes=True)
    for engine in rolling.engines.values():  # the last minute says no more than any other
        engine.method["memory"] = math.inf
    warnings = _play(sources, adaptive, rolling, (0, 1))
    if not any(tally["complete"] for tally in rolling.engine.tallies().values()):
        raise InputError(f"no agent was followed for a whole horizon of {settings.horizon:g} s")

    learns_shape = rolling.engine.scale.learns or rolling.engine.mode_sets
    if learns_shape:
        _play(sources, adaptive, teacher := Pipeline(first.settings), (0,))
        for output, engine in split.engines.items():
            adopt_shape(engine, teacher.engines[output])
    _play(sources, adaptive, split, (1,) if learns_shape else (0, 1), sampled=True)

    for cause, text in rolling.problems.latest.items():
        warnings.append(f"{text} ({rolling.problems.counts[cause]} in all)")
    for output, engine in split.engines.items():
        engine.heard = rolling.engines[output].heard
        prefix = "" if output == REGIONS else f"{output}: "
        short = [name for name, tally in engine.tallies().items() if not tally["calibrated"]]
        if len(short) == len(engine.tallies()):
            warnings.append(
                f"{prefix}too few agents for 'adaptation: frozen', which would always fall back"
            )
        elif short and settings.frozen:
            warnings.append(
                f"{prefix}too few agents, so these will borrow or fall back: {'; '.join(short)}"
            )
    parts = rolling.parts()
    for part in parts.values():
        shuffle_scores(part.arrays)
    return Calibrated(parts | split.parts(), rolling.engine, split.engine, warnings)


class _Sample:
    """One score for each agent and threshold, drawn evenly from the agent's predictions.

    Agents are known by their first id, so each counts once across gaps, topics and loops of a bag.
    """

    def __init__(self, engine: Engine, seed: int) -> None:
        self._engine, self._random = engine, np.random.default_rng(seed)
        self._drawn: dict[tuple[int, ...], tuple[float, float]] = {}

    def draw(self) -> None:
        """From the engine's latest outcomes."""
        settings = self._engine.settings
        rows = self._engine.take_outcomes().reshape(-1, settings.steps + 1)
        rows = rows[rows["mode"][:, 0] == 0]
        scores = rows["axis_score" if settings.axes == 2 else "score"][:, 1:]
        if settings.coverage == "tube":  # NaN unless every step was seen
            scores = rows["score"].max(axis=1)
        scores = scores.reshape(len(rows), -1) if len(rows) else np.zeros((0, 1))
        row, column = np.nonzero(~np.isnan(scores))
        keys = rows["group"][row, 0], column % settings.thresholds, *rows["first_id"][row, 0].T
        columns = *keys, self._random.random(len(row)), scores[row, column]
        for *key, lot, score in zip(*(each.tolist() for each in columns), strict=True):
            self._drawn[tuple(key)] = max(self._drawn.get(tuple(key), (-1.0, 0.0)), (lot, score))

    def close(self) -> None:
        """Put the scores into the engine's windows."""
        self._engine.restart()
        self.draw()
        for (group, threshold, _, _), (_, score) in self._drawn.items():
            add_score(self._engine, group, threshold, score)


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
            require_same_topics(recording, pipeline.settings)
            pipeline.restart()
            for engine in pipeline.engines.values():
                engine.learns_from = functools.partial(_is_in, halves, number, pipeline)
            samples = [_Sample(engine, number) for engine in pipeline.engines.values() if sampled]
            for _ in recording.play(pipeline):
                for sample in samples:
                    sample.draw()
            for sample in samples:
                sample.close()
            recording.refuse_if_useless(pipeline)
            notes += [f"{source.path}: {note}" for note in recording.notes]
    return notes


def _is_in(halves: Halves, recording: int, pipeline: Pipeline, first_ids: Array) -> Array:
    """Which predictions are of agents in `halves`, by the parity of the id's hash.

    A Path's agent has the same id in every recording, so it goes by the recording's number.
    """
    topics = [topic for topic, kind in pipeline.types.items() if kind == NAV_PATH]
    paths = agent_ids(topics).view("<u8")
    hashes = id_hash(first_ids.T)
    return np.isin(np.where(np.isin(hashes, id_hash(paths.T)), recording, hashes) % 2, halves)
