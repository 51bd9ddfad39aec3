"""Whether the bounds held, in plain words."""

import math
from collections.abc import Mapping
from typing import Any

from conformal_ros.config.settings import Settings
from conformal_ros.jit import Array
from conformal_ros.messages.plausibility import DOUBTS

HOLDS, SHORT, TOO_LITTLE_DATA = "holds", "short", "too little data"
MIN_AGENTS = 20  # with fewer, a bootstrap interval says little
_FAR = 2  # a group is far below its target if it misses this many times as often as it may
_UNLIKELY = 0.005  # a chance below which few agents prove a shortfall; low, as groups are many
_MANY_FALLBACKS, _MANY_EXACT = 0.05, 0.1

Figures = dict[str, Any]  # a part of summary.json


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.4g}%" if share > 0.999 else f"{share:.1%}"


def chance_of_shortfall(clusters: Array, alpha: float | None) -> float | None:
    """At most how likely so many misses are if the bounds hold, from (agents, 2) trials, misses.

    This is Chernoff's bound, exp(−n KL(miss rate ‖ alpha)). It takes each agent as a single trial,
    so it serves for any number of them. n is Kish's effective number of agents.
    """
    trials, misses = clusters.sum(axis=0)
    if not (trials and alpha):
        return None
    rate, agents = misses / trials, trials**2 / (clusters[:, 0] ** 2).sum()
    divergence = sum(p * math.log(p / q) for p, q in ((rate, alpha), (1 - rate, 1 - alpha)) if p)
    return math.exp(-agents * divergence) if rate > alpha else 1.0


def is_short(figures: Figures) -> bool:
    """Futures that ended early count too, or agents that miss and then leave would go unseen."""
    return is_short_when_complete(figures) or _is_below(figures, "interval_as_far_as_seen")


def is_short_when_complete(figures: Figures) -> bool:
    if figures["interval"] is None:
        return figures["chance"] is not None and figures["chance"] < _UNLIKELY
    return _is_below(figures, "interval")


def is_doubtful(figures: Figures) -> bool:
    """Far below the target, on evidence too thin to call it short."""
    if figures["coverage"] is None or is_short(figures):
        return False
    return bool(1 - figures["coverage"] > _FAR * (1 - figures["target"]))


def shortfall(figures: Figures) -> str:
    """A note for a table's row, which shows complete futures alone."""
    if is_short_when_complete(figures):
        return "short"
    if is_short(figures):
        return f"short: {percent(figures['coverage_as_far_as_seen'])} with futures that ended early"
    return "far below, unproven" if is_doubtful(figures) else ""


def verdict(
    overall: Figures, groups: Figures, unpromised: Figures, blind_spots: Figures, settings: Settings
) -> Figures:
    short = [name for name, figures in groups.items() if is_short(figures)]
    doubtful = [name for name, figures in groups.items() if is_doubtful(figures)]
    unjudged = [n for n, figures in groups.items() if not (figures["interval"] or n in short)]
    fallback = blind_spots["fallback_share"] or 0
    state, headline = _conclusion(overall, bool(short), bool(unjudged), fallback)
    if state == HOLDS and doubtful:
        count = "1 group is" if len(doubtful) == 1 else f"{len(doubtful)} groups are"
        headline = f"No shortfall is proven, but {count} far below the target."
    doubts = [p["latest"] for cause, p in blind_spots["input_problems"].items() if cause in DOUBTS]
    if doubts:
        headline = f"The input may have been misread. As it was read: {headline}"
    details = [f"In doubt: {doubt}." for doubt in doubts]
    details += [_evidence(overall, settings) + _left_out(overall, blind_spots, settings)]
    details += [_short_group("all agents", overall)] if is_short(overall) else []
    details += [_short_group(name, groups[name]) for name in short]
    details += [_doubtful_group(name, groups[name]) for name in doubtful]
    if (others := [name for name in unjudged if name not in doubtful]) and overall["interval"]:
        names = ", ".join(f"'{name}'" for name in others)  # they have commas of their own
        details.append(f"Too few agents to judge: {names}.")
    if low := [f"{n} {percent(f['coverage'])}" for n, f in unpromised.items() if shortfall(f)]:
        details.append(f"Not promised, and below the target: {'; '.join(low)}.")
    if fallback > _MANY_FALLBACKS:
        details.append(
            f"{percent(fallback)} of predictions got the fallback bound, which is very large."
        )
    if (exact := blind_spots["exact_share"] or 0) > _MANY_EXACT:
        details.append(
            f"{percent(exact)} of moving agents repeated their prediction exactly. Unless they are "
            "simulated or interpolated, the tracker coasts, and true coverage is lower."
        )
    return {
        "state": state,
        "headline": headline,
        "details": details,
        "short_groups": short,
        "doubtful_groups": doubtful,
        "unjudged_groups": unjudged,
    }


def published_parts(published: Figures, promised: bool) -> Figures:
    """The figures of each published output and of its classes, by the names that a verdict uses."""
    parts = {}
    for output, theirs in published.items():
        if theirs["promised"] == promised:
            parts[output] = theirs["overall"]
            parts |= {f"{output}, {name}": each for name, each in theirs["by_class"].items()}
    return parts


def joint_verdict(table: Figures, others: Mapping[str, Figures]) -> Figures:
    """The table's verdict, unless another output's is worse. It has the details of all."""
    joint, severity = dict(table), (HOLDS, TOO_LITTLE_DATA, SHORT).index
    for output, theirs in others.items():
        if severity(theirs["state"]) > severity(joint["state"]):
            joint |= {"state": theirs["state"], "headline": f"{output}: {theirs['headline']}"}
        joint["details"] = [*joint["details"], *(f"{output}: {d}" for d in theirs["details"])]
    return joint


def _conclusion(overall: Figures, short: bool, unjudged: bool, fallback: float) -> tuple[str, str]:
    """The state and the headline. `short` and `unjudged` say whether any group is so."""
    if is_short(overall):
        return SHORT, "The bounds did not hold."
    if short:
        return SHORT, "The bounds did not hold for every group."
    if overall["interval"] is None:
        return TOO_LITTLE_DATA, "There is too little data to tell whether the bounds held."
    if fallback > 0.5:
        return TOO_LITTLE_DATA, "There was too little data to calibrate most regions."
    if overall["coverage"] < overall["target"]:
        return HOLDS, "Coverage was below the target, but by no more than chance explains."
    return HOLDS, f"The bounds held{', where they could be judged' * unjudged}."


def _is_below(figures: Figures, interval: str) -> bool:
    return figures.get(interval) is not None and figures[interval][1] < figures["target"] - 1e-12


def _evidence(overall: Figures, settings: Settings) -> str:
    if overall["interval"] is None:
        return (
            f"Agents that were followed long enough to be judged: {overall['agents']}. "
            f"A confidence interval needs {MIN_AGENTS}."
        )
    what = "steps held their agent"
    if settings.whole_futures:
        what = f"the {overall['complete_futures']} complete futures were held at every step"
    low, high = map(percent, overall["interval"])
    return (
        f"The target was {percent(overall['target'])}; {percent(overall['coverage'])} of {what} "
        f"(95% confidence interval {low} to {high}, from {overall['agents']} agents)."
    )


def _left_out(overall: Figures, blind_spots: Figures, settings: Settings) -> str:
    early = blind_spots["partly_resolved"]
    if not (settings.whole_futures and early and overall["interval"]):
        return ""
    return (
        f" Another {early} ended early; with them, "
        f"{percent(overall['coverage_as_far_as_seen'])} were held as far as they were seen."
    )


def _doubtful_group(name: str, figures: Figures) -> str:
    agents = f"{figures['agents']} agent{'s' * (figures['agents'] != 1)}"
    return (
        f"Far below: {name}, at {percent(figures['coverage'])} against "
        f"{percent(figures['target'])}. With {agents}, the chance of that under bounds that hold "
        f"is up to {percent(figures['chance'])}; record more of them."
    )


def _short_group(name: str, figures: Figures) -> str:
    reached = percent(figures["coverage"])
    if not is_short_when_complete(figures):
        reached = f"{percent(figures['coverage_as_far_as_seen'])} as far as they were seen,"
    return f"Short: {name}, at {reached} against {percent(figures['target'])}."
