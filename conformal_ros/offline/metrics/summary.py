"""From the sums of one or more replays to the figures in summary.json."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.group_index import group_names
from conformal_ros.health import chance
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.blocking import MARGINS
from conformal_ros.offline.metrics.grading import MOTIONS
from conformal_ros.offline.metrics.published import GRADED_MASK
from conformal_ros.offline.metrics.situations import LONGEST_RUNS, SITUATIONS
from conformal_ros.offline.metrics.verdict import (
    MIN_AGENTS,
    Figures,
    joint_verdict,
    published_parts,
    verdict,
)

_RESAMPLES = 2000
_TIME_BINS = 48


def summarise(replays: Sequence[Findings]) -> Figures:
    """The figures of all the replays together. They share their settings."""
    settings = replays[0].settings
    pool = _Pool(replays)
    labels, motions = _labels_and_motions(settings, pool.kinds.shape)
    overall = pool.figures(labels >= 0)
    messages = np.concatenate([replay.messages for replay in replays])
    counted = messages[messages["counted"] > 0]

    groups = _calibrated_groups(settings, pool.kinds.shape)
    by_group, pooled = pool.split(groups), {}
    # A shortfall of one class or motion counts even where the groups divide the agents otherwise.
    if any(f"{name}, moving" not in groups for name in CLASSES):
        each = itertools.product(enumerate(CLASSES), enumerate(MOTIONS))
        pooled = pool.split(
            {f"{a}, {b}": (labels == i) & (motions == j) for (i, a), (j, b) in each}
        )
    with_path = pool.figures(motions != MOTIONS.index("no path"))
    graded = counted[counted["complete"] > 0]
    blind_spots = _blind_spots(replays, counted, pool.kinds)
    outputs = {name: summarise([r.outputs[name] for r in replays]) for name in replays[0].outputs}
    situations, published = _by_situation(replays), _published(replays)
    promised = pooled | by_group | published_parts(published, promised=True)
    measured = situations | published_parts(published, promised=False)
    alarms = [{"recording": r.name, **alarm._asdict()} for r in replays for alarm in r.alarms]
    table = verdict(overall, promised, measured, blind_spots, alarms, settings)
    return {
        "verdict": joint_verdict(table, {name: o["verdict"] for name, o in outputs.items()}),
        "diagnostics": alarms,
        "overall": overall,
        "with_path": with_path,
        "by_group": by_group,
        "by_class": pool.split({name: labels == label for label, name in enumerate(CLASSES)}),
        "by_motion": pool.split({name: motions == motion for motion, name in enumerate(MOTIONS)}),
        "pooled_classes": pooled,
        "by_situation": situations,
        "published": published,
        "longest_runs": _longest_runs(replays),
        "blocking": _blocking(replays, with_path),
        "by_lead": _by_lead(replays),
        "by_alpha": _by_alpha(replays, overall),
        "by_alpha_stretches": [[*r.by_alpha_stretch] for r in replays if r.by_alpha_stretch],
        "over_time": _over_time(replays, messages),
        "all_agents_at_once": _share((graded["complete_missed"] == 0).sum(), len(graded)),
        "blind_spots": blind_spots,
        "other_outputs": outputs,
    }


def _calibrated_groups(settings: Settings, shape: tuple[int, ...]) -> dict[str, Array]:
    """The rows and kinds of each of the engine's groups, by its name."""
    topics, bands = settings.prediction_topics, len(settings.speed_cuts) + 1
    names = np.reshape(group_names(settings, topics), (-1, len(CLASSES), bands, 2))
    rows, kinds = np.indices(shape)
    labels, motions = np.divmod(kinds, len(MOTIONS))
    pathless = (motions == MOTIONS.index("no path")).astype(int)
    each = names[rows // bands % len(names), labels, rows % bands, pathless]
    return {name: each == name for name in names.ravel().tolist()}


def _labels_and_motions(settings: Settings, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Of each row and kind. Where the groups are split by motion, moving means what it does there.

    That is not quite "above `moving_speed`", since the groups have hysteresis.
    """
    rows, kinds = np.indices(shape)
    labels, motions = np.divmod(kinds, len(MOTIONS))
    if "motion" in settings.group_by:
        cuts = settings.speed_cuts
        moving = rows % (len(cuts) + 1) > cuts.index(settings.moving_speed)
        motions = np.where(motions == MOTIONS.index("no path"), motions, moving)
    return labels, motions


def figures_of_moving(replays: Sequence[Findings], name: str) -> Figures:
    """What the summary has for a class's moving agents, even if there were none."""
    pool = _Pool(replays)
    labels, motions = _labels_and_motions(replays[0].settings, pool.kinds.shape)
    return pool.figures((labels == CLASSES.index(name)) & (motions == MOTIONS.index("moving")))


class _Pool:
    """The sums of every source of every replay."""

    def __init__(self, replays: Sequence[Findings]) -> None:
        self.kinds = np.concatenate([replay.kinds for replay in replays])
        self._replays, self._settings = replays, replays[0].settings

    def split(self, parts: dict[str, Array]) -> Figures:
        """The figures of each named selection that has any predictions."""
        issued = self.kinds["issued"]
        return {
            name: self.figures(kinds) for name, kinds in parts.items() if (issued * kinds).any()
        }

    def figures(self, where: Array) -> Figures:
        """Of the kinds that `where` selects, (kinds,) or (rows, kinds)."""
        where = np.broadcast_to(where, self.kinds.shape)
        sums = {name: self.kinds[name][where].sum() for name in self.kinds.dtype.names or ()}
        complete, seen = sums["complete"], sums["complete"] + sums["partial"]
        weights = self.kinds["trials" if sums["trials"] else "issued"] * where
        allowed = (weights * np.repeat(self._settings.alphas, len(MOTIONS))).sum()

        agents, blocked, parts = 0, 0, []
        chosen = np.split(where, np.cumsum([len(replay.kinds) for replay in self._replays]))
        for replay, theirs in zip(self._replays, chosen, strict=False):
            bits = theirs @ (1 << np.arange(theirs.shape[1]))
            agents += int(np.count_nonzero((replay.agents & bits[:, None]).any(axis=0)))
            parts.append(replay.clusters[theirs].sum(axis=0))
            conflicts = replay.blocking.conflicts
            among = theirs[conflicts["row"], conflicts["kind"]]
            blocked += replay.blocking.blocked(self._settings.steps - 1, among)
        clusters, alpha = np.concatenate(parts), _share(allowed, weights.sum())
        whole, novelty = self._settings.whole_futures, _novelty(self._replays)
        return {
            "target": _coverage(round(allowed, 9), weights.sum()),
            "coverage": _coverage(sums["misses"], sums["trials"]),
            "interval": _interval(clusters[:, :2], agents),
            "interval_as_far_as_seen": _interval(clusters[:, 2:]) if whole else None,
            "chance": _chance(clusters[:, :2], alpha, novelty),
            "chance_as_far_as_seen": _chance(clusters[:, 2:], alpha, novelty) if whole else None,
            "agents": agents,
            "blocked": _share(blocked, sum(replay.blocking.paths for replay in self._replays)),
            "predictions": int(sums["issued"]),
            "complete_futures": int(complete),
            "coverage_of_complete_futures": _coverage(sums["complete_missed"], complete),
            "coverage_as_far_as_seen": _coverage(
                sums["complete_missed"] + sums["partial_missed"], seen
            ),
            "coverage_between_steps": _coverage(sums["strayed"], sums["watched"]),
            "pull_aways": int(sums["pull_aways"]),
            "coverage_of_pull_aways": _coverage(sums["pull_aways_missed"], sums["pull_aways"]),
            "area": _share(sums["area"], sums["sized"]),
            "fallback_share": _share(complete - sums["sized"], complete),
            **{name: _share(sums[name], complete) for name in ("ade", "fde", "min_ade", "min_fde")},
            "pinball_loss": _share(sums["pinball"], complete) if sums["pinball"] else None,
        }


def _novelty(replays: Sequence[Findings]) -> float:
    """The independent futures that one trial is worth."""
    return _share(_total(replays, "futures"), _total(replays, "weight")) or 0.0


def _total(replays: Sequence[Findings], name: str) -> float:
    return sum(group[name] for replay in replays for group in replay.groups.values())


def _chance(clusters: Array, alpha: float | None, novelty: float) -> float | None:
    """The test of health over whole recordings, from each agent's trials and misses.

    However briefly an agent was seen, it is one future. Their number is Kish's effective one.
    """
    trials, misses = clusters.sum(axis=0)
    if not (trials and alpha):
        return None
    agents = trials**2 / (clusters[:, 0] ** 2).sum()
    return chance(misses / trials, max(trials * novelty, agents), alpha)


def _interval(clusters: Array, agents: int = 0) -> list[float] | None:
    """The 95% percentile bootstrap of coverage, from each agent's trials and misses."""
    clusters = clusters[clusters[:, 0] > 0]
    if max(len(clusters), agents) < MIN_AGENTS:
        return None
    random, count = np.random.default_rng(0), len(clusters)
    draws = (random.integers(count, size=(100, count)) for _ in range(_RESAMPLES // 100))
    trials, misses = np.hstack([clusters.T.take(drawn, axis=1).sum(axis=2) for drawn in draws])
    low, high = np.quantile(1 - misses / trials, [0.025, 0.975]).tolist()
    # With few misses, resampling claims near certainty. No n agents show more than 1 − 3 / n.
    return [min(low, max(1 - 3 / len(clusters), 0.0)), high]


def _by_situation(replays: Sequence[Findings]) -> Figures:
    """Of complete futures with a path. No situation has a calibration, so none is promised."""
    sums, figures = np.concatenate([replay.situations for replay in replays], axis=1), {}
    for (name, meaning), clusters in zip(SITUATIONS.items(), sums, strict=True):
        tally = _tally(clusters[:, :2], clusters[:, 2].sum(), _novelty(replays))
        figures[name] = {"meaning": meaning, "promised": False, **tally}
    return figures


def _published(replays: Sequence[Findings]) -> Figures:
    """Of the grown shapes and the mask. No calibration aims at the graded mask's figure."""
    alphas, novelty, figures = np.array(replays[0].settings.alphas), _novelty(replays), {}
    for output in dict.fromkeys(name for replay in replays for name in replay.published):
        sums = np.concatenate([r.published[output] for r in replays if output in r.published], 1)
        allowed = alphas * sums[..., 0].sum(axis=1)
        each = zip(CLASSES, sums, allowed, strict=True)
        figures[output] = {
            "promised": output != GRADED_MASK,
            "overall": _tally(sums.sum(axis=0), allowed.sum(), novelty),
            "by_class": {
                name: _tally(theirs, most, novelty) for name, theirs, most in each if most
            },
        }
    return figures


def _tally(clusters: Array, allowed: float, novelty: float) -> Figures:
    """From each agent's trials and misses, and the misses that alpha allows in all."""
    trials, misses = clusters.sum(axis=0)
    return {
        "target": _coverage(round(allowed, 9), trials),
        "coverage": _coverage(misses, trials),
        "interval": _interval(clusters),
        "chance": _chance(clusters, _share(allowed, trials), novelty),
        "agents": int(np.count_nonzero(clusters[:, 0])),
        "trials": int(trials),
    }


def _longest_runs(replays: Sequence[Findings]) -> list[Figures]:
    runs = [{"recording": r.name, **run._asdict()} for r in replays for run in r.runs]
    return sorted(runs, key=lambda run: -run["seconds"])[:LONGEST_RUNS]


def _blocking(replays: Sequence[Findings], with_path: Figures) -> Figures:
    """The regions beside the fixed margins, for agents with a path."""
    settings, each = replays[0].settings, [replay.blocking for replay in replays]
    paths, held = sum(b.paths for b in each), sum(replay.margins for replay in replays)
    names = [f"{metres:g} m" if metres else f"{rate:g} m/s × lead" for metres, rate in MARGINS]
    coverages = {"regions": with_path["coverage_of_complete_futures"]}
    for name, count in zip(names, np.array(held), strict=True):
        coverages[name] = _share(count, with_path["complete_futures"])

    def blocked(bound: int, step: int) -> float | None:
        return _share(sum(b.blocked(step, ~b.conflicts["pathless"], bound) for b in each), paths)

    return {
        "paths": paths,
        "leads": [round((step + 1) * settings.step, 6) for step in range(settings.steps)],
        "bounds": {
            name: {"coverage": coverage, "blocked": [blocked(n, k) for k in range(settings.steps)]}
            for n, (name, coverage) in enumerate(coverages.items())
        },
    }


def _by_lead(replays: Sequence[Findings]) -> list[Figures]:
    steps, step = np.stack([replay.steps for replay in replays]), replays[0].settings.step
    return [
        {
            "lead": round((k + 1) * step, 6),
            "coverage": _coverage(sums["missed"].sum(), sums["seen"].sum()),
            **{
                name: _share(sums[name].sum(), sums["sized"].sum())
                for name in ("half_length", "half_width", "area", "error")
            },
        }
        for k, sums in enumerate(steps.T)
    ]


def _by_alpha(replays: Sequence[Findings], overall: Figures) -> list[Figures]:
    if overall["coverage"] is None:
        return []
    reached = {1.0: overall["coverage"]}
    for factor in replays[0].by_alpha:
        trials, misses = np.sum([replay.by_alpha[factor] for replay in replays], axis=0)
        reached[factor] = _coverage(misses, trials)
    alpha = 1 - overall["target"]
    return [{"alpha": round(f * alpha, 9), "coverage": reached[f]} for f in sorted(reached)]


def _over_time(replays: Sequence[Findings], messages: Array) -> list[Figures]:
    """By when the predictions were made, warm-up included. Recordings follow one another."""
    lengths = [replay.messages["elapsed"].max() for replay in replays]
    starts = np.cumsum([0, *lengths])
    time = np.concatenate(
        [r.messages["elapsed"] + s for r, s in zip(replays, starts, strict=False)]
    )
    bins = int(np.clip(starts[-1] / replays[0].settings.horizon, 1, _TIME_BINS))
    edges = np.linspace(0, max(starts[-1], 1e-3), bins + 1)
    sums = {
        n: np.histogram(time, edges, weights=messages[n])[0] for n in messages.dtype.names or ()
    }
    return [
        {
            "time": float(edges[i] + edges[i + 1]) / 2,
            "coverage": _coverage(sums["misses"][i], sums["trials"][i]),
            "trials": int(sums["trials"][i]),
            "uncalibrated": _share(sums["borrowed"][i] + sums["fallback"][i], sums["issued"][i]),
        }
        for i in range(bins)
    ]


def _blind_spots(replays: Sequence[Findings], counted: Array, kinds: Array) -> Figures:
    issued, partial = counted["issued"].sum(), kinds["partial"].sum()
    counts = sum((replay.problems.counts for replay in replays), Counter[str]())
    latest = {cause: text for r in replays for cause, text in r.problems.latest.items()}

    def total(name: str) -> int:
        return int(_total(replays, name))

    def seconds(name: str) -> float:
        """For how long at least one agent had a region of this status."""
        spans = [np.diff(np.maximum.accumulate(r.messages["elapsed"])).clip(max=1) for r in replays]
        flags = [(r.messages[name] * r.messages["counted"])[:-1] > 0 for r in replays]
        return float(np.concatenate(spans) @ np.concatenate(flags))

    return {
        "predictions": int(issued),
        "never_resolved": int(issued - partial - kinds["complete"].sum()),
        "partly_resolved": int(partial),
        "borrowed_share": _share(counted["borrowed"].sum(), issued),
        "borrowed_seconds": seconds("borrowed"),
        "fallback_share": _share(counted["fallback"].sum(), issued),
        "fallback_seconds": seconds("fallback"),
        "exact_share": _share(total("exact"), total("moving")),
        "fallbacks_missed": total("fallback_misses"),
        "infinite_regions_asked": total("unbounded"),
        "misses_at_adaptation_limit": total("saturated"),
        "input_problems": {c: {"count": counts[c], "latest": latest[c]} for c in sorted(counts)},
        "notes": [f"{replay.name}: {note}" for replay in replays for note in replay.notes],
    }


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _coverage(misses: float, trials: float) -> float | None:
    return _share(trials - misses, trials)
