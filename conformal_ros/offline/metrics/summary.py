"""From one or more replays to summary.json."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.method import SECOND
from conformal_ros.messages.plausibility import DOUBTS
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.blocking import MARGINS
from conformal_ros.offline.metrics.futures import MOTIONS
from conformal_ros.offline.metrics.places import maps
from conformal_ros.offline.metrics.plan_figures import plan_figures
from conformal_ros.offline.metrics.pool import Pool, share
from conformal_ros.offline.metrics.published import GRADED_MASK, OUTPUTS
from conformal_ros.offline.metrics.situations import SITUATIONS
from conformal_ros.offline.metrics.sums import PULLING_AWAY
from conformal_ros.offline.metrics.verdict import (
    Figures,
    joint_verdict,
    published_parts,
    shortfall,
    verdict,
)

_TIME_BINS, _LONGEST_RUNS, _WORST_MISSES = 48, 5, 6


def summarise(replays: Sequence[Findings]) -> Figures:
    """The figures of all the replays together. They share their settings."""
    settings, pool = replays[0].settings, Pool(replays)
    groups = dict.fromkeys(name for replay in replays for name in replay.groups)
    classes: Figures = {name: {"label": label} for label, name in enumerate(CLASSES)}
    motions: Figures = {name: {"motion": motion} for motion, name in enumerate(MOTIONS)}
    overall, by_group = pool.figures(), pool.split({name: {"group": name} for name in groups})
    # A shortfall of one class or motion counts even where the groups divide the agents otherwise.
    both = {f"{a}, {b}": classes[a] | motions[b] for a, b in itertools.product(classes, motions)}
    pooled = pool.split(both) if any(f"{name}, moving" not in groups for name in CLASSES) else {}
    situations = {
        name: {"meaning": meaning, "promised": False, **pool.tally(name)}
        for name, meaning in SITUATIONS.items()
    }
    published = {
        output: {
            "promised": output != GRADED_MASK,  # no calibration aims at that one's figure
            "overall": pool.tally(output),
            "by_class": {
                name: tally
                for name, kind in classes.items()
                if (tally := pool.tally(output, **kind))["trials"]
            },
        }
        for output in OUTPUTS
        if any(output in replay.sums for replay in replays)
    }
    counted = pd.concat([replay.messages for replay in replays]).query("counted")
    graded, blind_spots = counted[counted["complete"] > 0], _blind_spots(replays, pool, counted)
    outputs = {name: summarise([r.outputs[name] for r in replays]) for name in replays[0].outputs}
    promised = pooled | by_group | published_parts(published, promised=True)
    measured = situations | published_parts(published, promised=False)
    if not shortfall(situations["setting off"]):  # the two overlap, so name only one
        measured[PULLING_AWAY] = pool.tally(PULLING_AWAY)
    alarms = [{"recording": r.name, **alarm._asdict()} for r in replays for alarm in r.alarms]
    places = [(r.name, r.frames, r.places) for r in replays]
    table = verdict(overall, promised, measured, blind_spots, alarms, settings)
    return {
        "verdict": joint_verdict(table, {name: o["verdict"] for name, o in outputs.items()}),
        "diagnostics": alarms,
        "overall": overall,
        "with_path": pool.figures(has_path=True),
        "by_group": by_group,
        "by_class": pool.split(classes),
        "by_motion": pool.split(motions),
        "pooled_classes": pooled,
        "by_situation": situations,
        "published": published,
        **_notable_misses(all_misses(replays)),
        "by_place": maps(places, np.array(settings.alphas)),
        "blocking": _blocking(replays, pool.means(has_path=True)),
        "plans": plan_figures(replays),
        "by_lead": _by_lead(replays),
        "over_time": _over_time(replays),
        "all_agents_at_once": share((graded["failed"] == 0).sum(), len(graded)),
        "blind_spots": blind_spots,
        "other_outputs": outputs,
    }


def all_misses(replays: Sequence[Findings]) -> pd.DataFrame:
    """The worst first, each with the number of its `replay`."""
    misses = pd.concat([r.misses.assign(replay=n) for n, r in enumerate(replays)])
    misses["seconds"] = (misses["last"] - misses["first"]) / SECOND
    return misses.sort_values("outside", ascending=False, kind="stable", ignore_index=True)


def _notable_misses(misses: pd.DataFrame) -> Figures:
    longest = misses.sort_values(["seconds", "first"], ascending=[False, True])[:_LONGEST_RUNS]
    longest = longest.assign(stamp=longest["first"], label=[CLASSES[n] for n in longest["label"]])
    # One for each agent, and one for all that have no path.
    worst = misses.assign(who=misses["id"].mask(misses["no path"] > 0, ""))
    worst = worst.drop_duplicates(["replay", "who"]).rename(columns={"outside": "metres_outside"})
    tables = {
        "longest_runs": longest[["recording", "seconds", "predictions", "stamp", "id", "label"]],
        "worst_misses": worst[["recording", "stamp", "id", "metres_outside"]][:_WORST_MISSES],
    }
    return {name: table.to_dict("records") for name, table in tables.items()}


def _blocking(replays: Sequence[Findings], with_path: Figures) -> Figures:
    """The regions beside the fixed margins, for agents with a path."""
    paths = sum(replay.blocking.paths for replay in replays)
    blocked = np.sum([replay.blocking.blocked for replay in replays], axis=0)
    coverages = with_path | {"regions": with_path["coverage_of_complete_futures"]}
    return {
        "paths": paths,
        "leads": _leads(replays[0]),
        "bounds": {
            name: {"coverage": coverages[name], "blocked": [share(n, paths) for n in counts]}
            for name, counts in zip(["regions", *MARGINS], blocked, strict=True)
        },
    }


def _leads(replay: Findings) -> list[float]:
    return [round((step + 1) * replay.settings.step, 6) for step in range(replay.settings.steps)]


def _by_lead(replays: Sequence[Findings]) -> list[Figures]:
    each = [replay.by_lead for replay in replays if replay.by_lead]
    sums = {name: np.sum([one[name] for one in each], axis=0) for name in (each or [{}])[0]}
    return [
        {"lead": lead, **{name: share(*both[:, step]) for name, both in sums.items()}}
        for step, lead in enumerate(_leads(replays[0]) if each else [])
    ]


def _over_time(replays: Sequence[Findings]) -> list[Figures]:
    """By when the predictions were made, warm-up included. Recordings follow one another."""
    starts = np.cumsum([0, *(replay.messages["elapsed"].max() for replay in replays)])
    times = np.concatenate(
        [r.messages["elapsed"] + s for r, s in zip(replays, starts, strict=False)]
    )
    bins = int(np.clip(starts[-1] / replays[0].settings.horizon, 1, _TIME_BINS))
    width, messages = max(starts[-1], 1e-3) / bins, pd.concat([r.messages for r in replays])
    sums = messages.groupby(np.minimum(times // width, bins - 1).astype(int)).sum()
    return [
        {
            "time": float((i + 0.5) * width),
            "coverage": share(row["trials"] - row["misses"], row["trials"]),
            "trials": int(row["trials"]),
            "uncalibrated": share(row["borrowed"] + row["fallback"], row["predictions"]),
        }
        for i, row in sums.reindex(range(bins), fill_value=0).iterrows()
    ]


def _blind_spots(replays: Sequence[Findings], pool: Pool, counted: pd.DataFrame) -> Figures:
    futures = pool.means()
    clips, problems, doubts = [clip for r in replays for clip in r.clips], dict[str, Figures](), []
    for clip in clips:
        for cause, count in clip.problems.counts.items():
            text = clip.complaint(cause) if len(clips) > 1 else clip.problems.latest[cause]
            count += problems.get(cause, {}).get("count", 0)
            problems[cause] = {"count": count, "latest": text}
            doubts += [{"recording": clip.name, "text": text}] if cause in DOUBTS else []

    def seconds(status: str) -> float:
        """For how long at least one agent had a region of this status."""
        spans = [np.diff(r.messages["elapsed"].cummax()).clip(max=1) for r in replays]
        flags = [(r.messages[status] * r.messages["counted"]).to_numpy()[:-1] > 0 for r in replays]
        return float(np.concatenate(spans) @ np.concatenate(flags))

    return {
        "recordings": len(clips),
        "seconds": seconds("counted"),
        "predictions": futures["predictions"],
        "never_resolved": futures["predictions"] - futures["futures_seen"],
        "partly_resolved": futures["futures_seen"] - futures["complete_futures"],
        "borrowed_share": share(counted["borrowed"].sum(), futures["predictions"]),
        "borrowed_seconds": seconds("borrowed"),
        "fallback_share": share(counted["fallback"].sum(), futures["predictions"]),
        "fallback_seconds": seconds("fallback"),
        "exact_share": share(pool.total("exact"), pool.total("moving")),
        "fallbacks_missed": int(pool.total("fallback_misses")),
        "infinite_regions_asked": int(pool.total("unbounded")),
        "misses_at_adaptation_limit": int(pool.total("saturated")),
        "input_problems": dict(sorted(problems.items())),
        "doubts": doubts,
        "notes": [note for replay in replays for note in replay.notes],
    }
