"""The `plans` part of summary.json: what was said against what happened, and what it cost."""

import itertools
from collections.abc import Sequence

import numpy as np

from conformal_ros.jit import Array
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.pool import interval, share
from conformal_ros.offline.metrics.stand_ins import MARGINS
from conformal_ros.offline.metrics.verdict import Figures

CAUGHT = 0.95  # the share of contacts at which the rules are compared
MIN_CONTACTS = 20  # separate ones, for a figure that rests on contacts
_EDGES = (0.0, 0.003, 0.03, 0.1, 0.3, 0.7, 1.0)
_CURVE = np.arange(50, 100) / 100


def plan_figures(replays: Sequence[Findings]) -> Figures:
    """If any recording has plans of its own, stand-ins are not mixed in with them."""
    topic = max(replay.settings.plan_topic for replay in replays)
    used = [replay for replay in replays if replay.settings.plan_topic == topic]
    plans = np.concatenate([replay.plans for replay in used])
    number = np.repeat(np.arange(len(used)), [len(replay.plans) for replay in used])
    plans["cluster"] = plans["cluster"] * len(used) + number
    said, touched = plans["said"], plans["touched"]
    band, clear = np.digitize(said, _EDGES[1:-1]), plans["real"] & ~touched
    figures = {
        "topic": topic or None,
        "recordings": len(used),
        "unchecked": sum(replay.unchecked_plans for replay in used),
        **_tally(plans),
        "bands": [
            # Hardly anything is said of most plans, so the lowest band is held to its upper edge.
            {"from": low, "to": high, **_tally(plans[band == n], 0 if n else high)}
            for n, (low, high) in enumerate(itertools.pairwise(_EDGES))
        ],
        "clear_paths": int(clear.sum()),
        "clear_clusters": len(np.unique(plans["cluster"][clear])),
    }
    if topic:
        limit = used[0].settings.contact_limit
        over = said > limit
        each = zip(number[touched], plans[touched], over[touched].tolist(), strict=True)
        return figures | {
            "limit": limit,
            "over_limit": share(over.sum(), len(over)),
            "refused": share(over[clear].sum(), clear.sum()),
            "caught": int(over[touched].sum()),
            "touching_plans": [
                {
                    "recording": used[n].name,
                    "stamp": int(p["stamp"]),
                    "said": p["said"],
                    "caught": c,
                }
                for n, p, c in each
            ],
        }
    if figures["separate_contacts"] < MIN_CONTACTS or not clear.any():
        return figures | {"limit": None, "refused": None, "rules": {}}
    dangers = {"probability": said, **dict(zip(MARGINS, -plans["margins"].T, strict=True))}
    rules = {name: _trade(danger[touched], danger[clear]) for name, danger in dangers.items()}
    limit = float(_limits(said[touched], np.array(CAUGHT)))
    return figures | {"limit": limit, "refused": rules["probability"]["refused"], "rules": rules}


def _tally(plans: Array, least: float = 0.0) -> Figures:
    """`ratio` is how many times as often as said they touched, with `least` said at least."""
    cluster = np.unique(plans["cluster"], return_inverse=True)[1]
    said, touched = (
        np.bincount(cluster, each)
        for each in (plans["said"].clip(max(least, 1e-9)), plans["touched"])
    )
    separate, ends = int(np.count_nonzero(touched)), None
    if separate >= MIN_CONTACTS:
        ends = [1 - end for end in reversed(interval(np.column_stack([said, touched])))]
    return {
        "plans": len(plans),
        "contacts": int(touched.sum()),
        "separate_contacts": separate,
        "said": share(plans["said"].sum(), len(plans)),
        "touched": share(touched.sum(), len(plans)),
        "ratio": share(touched.sum(), said.sum()) if ends else None,
        "ratio_interval": ends,
    }


def _trade(touching: Array, clear: Array) -> Figures:
    """From how dangerous a rule finds plans: the clear ones that it refuses, by contacts caught."""
    limits = _limits(touching, np.append(_CURVE, CAUGHT))
    *curve, refused = (1 - np.searchsorted(np.sort(clear), limits) / len(clear)).tolist()
    return {"refused": refused, "curve": {"caught": _CURVE.tolist(), "refused": curve}}


def _limits(touching: Array, caught: Array) -> Array:
    """The highest limits that catch these shares of the contacts."""
    limits: Array = np.sort(touching)[(len(touching) * (1 - caught) + 1e-9).astype(int)]
    return limits
