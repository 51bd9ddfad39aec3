"""The figures of any kind of agent, from the sums of one or more replays."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from conformal_ros.health import chance
from conformal_ros.jit import Array
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.figures import FIGURES
from conformal_ros.offline.metrics.futures import KIND
from conformal_ros.offline.metrics.sums import AS_FAR_AS_SEEN, MEANS, PROMISED, TRIALS
from conformal_ros.offline.metrics.verdict import MIN_AGENTS, Figures

_RESAMPLES = 2000
_CLUSTERS = 1024  # the agents of a recording are resampled in at most this many clusters
_NOTHING = pd.DataFrame(0, [], [*KIND, "agent", *TRIALS, "predictions", *MEANS])


class Pool:
    """A kind is chosen by any of `group` (its name), `label`, `motion` and `has_path`."""

    def __init__(self, replays: Sequence[Findings]) -> None:
        self._replays, self._alphas = replays, np.array(replays[0].settings.alphas)
        self._tables: dict[str, pd.DataFrame] = {}
        self._novelty = share(self.total("futures"), self.total("weight")) or 0.0  # of a trial

    def total(self, tally: str) -> float:
        return sum(group[tally] for replay in self._replays for group in replay.tallies.values())

    def rows(self, name: str, **kind: object) -> pd.DataFrame:
        """Of one table of sums."""
        if name not in self._tables:
            parts = []
            for number, replay in enumerate(self._replays):
                rows = replay.sums.get(name, _NOTHING)
                groups = np.array(replay.groups, object)[rows["group"].to_numpy(int)]
                parts.append(
                    rows.assign(recording=number, group=groups, has_path=rows["motion"] < 2)
                )
            self._tables[name] = pd.concat(parts, ignore_index=True)
        rows = self._tables[name]
        for column, value in kind.items():
            rows = rows[rows[column].to_numpy() == value]
        return rows

    def split(self, kinds: dict[str, dict[str, object]]) -> Figures:
        """The figures of each named kind that has any predictions."""
        present = {name: kind for name, kind in kinds.items() if len(self.rows("counts", **kind))}
        return {name: self.figures(**kind) for name, kind in present.items()}

    def means(self, **kind: object) -> Figures:
        """Each of MEANS, and how many futures some of them are of."""
        names = ["predictions", *MEANS]
        totals, counts = (self.rows(table, **kind)[names].sum() for table in ("totals", "counts"))
        return {
            "predictions": int(counts["predictions"]),
            "futures_seen": int(counts["coverage_as_far_as_seen"]),
            "complete_futures": int(counts["coverage_of_complete_futures"]),
            "pull_aways": int(counts["coverage_of_pull_aways"]),
            **{name: share(totals[name], counts[name]) for name in MEANS},
        }

    def figures(self, **kind: object) -> Figures:
        figures, means = self.tally(PROMISED, **kind), self.means(**kind)
        if not figures["trials"]:
            counts = self.rows("counts", **kind)
            figures["target"] = self._target(counts["label"], counts["predictions"])
        seen = self.tally(AS_FAR_AS_SEEN, **kind) if self._replays[0].settings.whole_futures else {}
        blocked = len(self.rows("blockers", **kind).drop_duplicates(["recording", "path"]))
        return {
            **figures,
            **{f"{name}_as_far_as_seen": seen.get(name) for name in ("interval", "chance")},
            "blocked": share(blocked, sum(replay.blocking.paths for replay in self._replays)),
            **{
                name: value for name, value in means.items() if name in FIGURES or name not in MEANS
            },
        }

    def tally(self, name: str, **kind: object) -> Figures:
        """The coverage in a table of trials, and how sure that is."""
        rows = self.rows(name, **kind)
        recording, agent = rows[["recording", "agent"]].to_numpy(np.int64).T
        cluster = np.unique(recording * _CLUSTERS + agent % _CLUSTERS, return_inverse=True)[1]
        clusters = np.column_stack(
            [np.bincount(cluster, rows[n].to_numpy(float)) for n in ("trials", "misses")]
        )
        (trials, misses), agents = clusters.sum(axis=0), len(np.unique(recording << 32 | agent))
        target = self._target(rows["label"], rows["trials"])
        return {
            "target": target,
            "coverage": share(trials - misses, trials),
            "interval": interval(clusters) if agents >= MIN_AGENTS else None,
            "chance": self._chance(clusters, 1 - target) if target else None,
            "agents": agents,
            "trials": int(trials),
        }

    def _target(self, labels: pd.Series, weights: pd.Series) -> float | None:
        allowed = round(float(self._alphas[labels.to_numpy(int)] @ weights.to_numpy(float)), 9)
        return share(weights.sum() - allowed, weights.sum())

    def _chance(self, clusters: Array, alpha: float) -> float:
        """The test of health over whole recordings, from each agent's trials and misses.

        However briefly an agent was seen, it is one future. Their number is Kish's effective one.
        """
        trials, misses = clusters.sum(axis=0)
        agents = trials**2 / (clusters[:, 0] ** 2).sum()
        return chance(misses / trials, max(trials * self._novelty, agents), alpha)


def interval(clusters: Array) -> list[float]:
    """The 95% percentile bootstrap of coverage, from each agent's trials and misses."""
    random, count = np.random.default_rng(0), len(clusters)
    draws = (random.integers(count, size=(100, count)) for _ in range(_RESAMPLES // 100))
    trials, misses = np.hstack([clusters.T.take(drawn, axis=1).sum(axis=2) for drawn in draws])
    low, high = np.quantile(1 - misses / trials, [0.025, 0.975]).tolist()
    # With few misses, resampling claims near certainty. No n agents show more than 1 − 3 / n.
    return [min(low, max(1 - 3 / len(clusters), 0.0)), high]


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
