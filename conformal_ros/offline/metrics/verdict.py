"""Whether the bounds held, in plain words."""

from collections.abc import Mapping
from typing import Any

from conformal_ros.config.settings import Settings

HOLDS, SHORT, TOO_LITTLE_DATA = "holds", "short", "too little data"
MIN_AGENTS = 20  # with fewer, a bootstrap interval says little
_MANY_FALLBACKS, _MANY_EXACT = 0.05, 0.1

Figures = dict[str, Any]  # a part of summary.json


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.4g}%" if share > 0.999 else f"{share:.1%}"


def is_short(figures: Figures) -> bool:
    """Futures that ended early count too, or agents that miss and then leave would go unseen."""
    return _is_below(figures, "interval") or _is_below(figures, "interval_as_far_as_seen")


def shortfall(figures: Figures) -> str:
    """A note for a table's row, which shows complete futures alone."""
    if _is_below(figures, "interval"):
        return "short"
    seen = percent(figures["coverage_as_far_as_seen"])
    return f"short: {seen} with futures that ended early" if is_short(figures) else ""


def verdict(overall: Figures, groups: Figures, blind_spots: Figures, settings: Settings) -> Figures:
    short = [name for name, figures in groups.items() if is_short(figures)]
    unjudged = [n for n, figures in groups.items() if not (figures["interval"] or n in short)]
    fallback = blind_spots["fallback_share"] or 0
    state, headline = _conclusion(overall, bool(short), bool(unjudged), fallback)
    details = [_evidence(overall, settings)]
    details += [_short_group("all agents", overall)] if is_short(overall) else []
    details += [_short_group(name, groups[name]) for name in short]
    if unjudged and overall["interval"]:
        details.append(f"Too few agents to judge: {'; '.join(unjudged)}.")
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
        "unjudged_groups": unjudged,
    }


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
    return figures[interval] is not None and figures[interval][1] < figures["target"] - 1e-12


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


def _short_group(name: str, figures: Figures) -> str:
    reached = percent(figures["coverage"])
    if not _is_below(figures, "interval"):
        reached = f"{percent(figures['coverage_as_far_as_seen'])} as far as they were seen,"
    return f"Short: {name}, at {reached} against {percent(figures['target'])}."
