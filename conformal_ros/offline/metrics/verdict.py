"""Whether the bounds held, in plain words."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from conformal_ros.config.settings import Settings
from conformal_ros.health import ERROR, UNLIKELY

HOLDS, SHORT, TOO_LITTLE_DATA = "holds", "short", "too little data"
MIN_AGENTS = 20  # with fewer, a bootstrap interval says little
_FAR = 2  # a group is far below its target if it misses this many times as often as it may
_MOST_ALARMS = 10  # that are spelled out
_WEAKEST = 3
_MANY_UNCALIBRATED, _MANY_EXACT = 0.05, 0.1

Figures = dict[str, Any]  # a part of summary.json


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.4g}%" if share > 0.999 else f"{share:.1%}"


def is_short(figures: Figures) -> bool:
    """Futures that ended early count too, or agents that miss and then leave would go unseen."""
    return is_short_when_complete(figures) or _is_unlikely(figures.get("chance_as_far_as_seen"))


def is_short_when_complete(figures: Figures) -> bool:
    return _is_unlikely(figures["chance"])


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
    overall: Figures,
    groups: Figures,
    unpromised: Figures,
    blind_spots: Figures,
    alarms: Sequence[Figures],
    settings: Settings,
) -> Figures:
    """`alarms` are what the node's diagnostics would have raised."""
    short = [name for name, figures in groups.items() if is_short(figures)]
    doubtful = [name for name, figures in groups.items() if is_doubtful(figures)]
    unjudged = [n for n, figures in groups.items() if not (figures["interval"] or n in short)]
    alarms = sorted((a for a in alarms if a["cause"] != "fallback"), key=lambda a: -a["level"])
    state, headline = _failure(overall, bool(short), blind_spots, alarms)
    caveats = _caveats(len(doubtful), blind_spots, alarms)
    low = [f"{n} {percent(f['coverage'])}" for n, f in unpromised.items() if shortfall(f)]
    if state == HOLDS and caveats:
        headline = f"No shortfall is proven, but {', and '.join(caveats)}."
    elif state == HOLDS and overall["coverage"] < overall["target"]:
        headline = "Coverage was below the target, but by no more than chance explains."
    elif state == HOLDS and low:
        headline = "The bounds held on average, but not in every situation."
    elif state == HOLDS:
        headline = f"The bounds held{', where they could be judged' * bool(unjudged)}."
    if blind_spots["doubts"]:
        headline = f"{_doubted(blind_spots)} may have been misread. As it was read: {headline}"
    details = [f"In doubt: {doubt['text']}." for doubt in blind_spots["doubts"]]
    details += [_evidence(overall, settings) + _left_out(overall, blind_spots, settings)]
    details += [_short_group("all agents", overall)] if is_short(overall) else []
    details += [_short_group(name, groups[name]) for name in short]
    details += [_alarm(alarm) for alarm in alarms[:_MOST_ALARMS]]
    details += [_doubtful_group(name, groups[name]) for name in doubtful]
    if (others := [name for name in unjudged if name not in doubtful]) and overall["interval"]:
        names = ", ".join(f"'{name}'" for name in others)  # they have commas of their own
        details.append(f"Too few agents to judge: {names}.")
    if low:
        details.append(f"Not promised, and below the target: {'; '.join(low)}.")
    if (fallback := blind_spots["fallback_share"] or 0) > _MANY_UNCALIBRATED:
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
        "caveats": caveats,
        "weakest": _weakest(groups, unpromised),
        "short_groups": short,
        "doubtful_groups": doubtful,
        "unjudged_groups": unjudged,
    }


def _doubted(blind_spots: Figures) -> str:
    first, *others = dict.fromkeys(doubt["recording"] for doubt in blind_spots["doubts"])
    if (count := blind_spots["recordings"]) == 1:
        return "The input"
    return (
        f"Of {count} recordings, {PurePath(first).name}{f' and {len(others)} more' * bool(others)}"
    )


def _weakest(groups: Figures, unpromised: Figures) -> list[Figures]:
    """Those with the lowest coverage, of the ones that are short or far below their target."""
    weak: list[Figures] = [
        {"name": name, "promised": name in groups, "note": shortfall(figures)}
        | {key: figures[key] for key in ("coverage", "target", "agents")}
        for name, figures in (groups | unpromised).items()
        if shortfall(figures) and figures["coverage"] is not None
    ]
    return sorted(weak, key=lambda each: each["coverage"])[:_WEAKEST]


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


def _failure(
    overall: Figures, short: bool, blind_spots: Figures, alarms: Sequence[Figures]
) -> tuple[str, str]:
    """The state, and the headline unless that is HOLDS. `short` says whether any group is."""
    if is_short(overall):
        return SHORT, "The bounds did not hold."
    if short:
        return SHORT, "The bounds did not hold for every group."
    if "hung tracker" in blind_spots["input_problems"]:
        return SHORT, "The bounds did not hold throughout: the tracker hung."
    if any(alarm["level"] == ERROR for alarm in alarms):
        return SHORT, "The bounds did not hold throughout: the node would have raised an error."
    if any(alarm["cause"] == "breaks" for alarm in alarms):
        return TOO_LITTLE_DATA, "Tracks break, so coverage may be far lower than was measured."
    if overall["interval"] is None:
        return TOO_LITTLE_DATA, "There is too little data to tell whether the bounds held."
    if (blind_spots["fallback_share"] or 0) > 0.5:
        return TOO_LITTLE_DATA, "There was too little data to calibrate most regions."
    return HOLDS, ""


def _caveats(doubtful: int, blind_spots: Figures, alarms: Sequence[Figures]) -> list[str]:
    """What stands in the way of a plain "The bounds held"."""
    count = "1 group is" if doubtful == 1 else f"{doubtful} groups are"
    caveats = [f"{count} far below the target"] if doubtful else []
    caveats += ["the node would have warned"] if alarms else []
    uncalibrated = {
        "fallback_share": "were the very large fallback bound",
        "borrowed_share": "were extrapolated or borrowed, for lack of scores",
    }
    return caveats + [
        f"{percent(blind_spots[key])} of the regions {words}"
        for key, words in uncalibrated.items()
        if (blind_spots[key] or 0) > _MANY_UNCALIBRATED
    ]


def _is_unlikely(chance: float | None) -> bool:
    return chance is not None and chance < UNLIKELY


def _alarm(alarm: Figures) -> str:
    return (
        f"Live {'error' if alarm['level'] == ERROR else 'warning'} for {alarm['group']}, "
        f"{alarm['start']:.0f} s into {alarm['recording']} and for {alarm['seconds']:.0f} s in "
        f"all: {alarm['message']}."
    )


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
