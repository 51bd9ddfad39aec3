"""The sign-off gate: it passes only what the recordings show, so too little evidence fails."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from conformal_ros.config.settings import CLASSES
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.futures import MOTIONS
from conformal_ros.offline.metrics.plan_figures import MIN_CONTACTS
from conformal_ros.offline.metrics.pool import Pool, share
from conformal_ros.offline.metrics.verdict import (
    HOLDS,
    MIN_AGENTS,
    SHORT,
    TOO_LITTLE_DATA,
    Figures,
    percent,
)

_MAX_FALLBACK = 0.05
_MAX_PROBLEMS = 0.05  # of one kind, for each message
_HEADLINES = {  # worst first
    SHORT: "Sign-off failed: a requirement is not met.",
    TOO_LITTLE_DATA: "Sign-off failed: there is too little evidence.",
    HOLDS: "Sign-off passed: every requirement is met.",
}
_WORDS = {SHORT: "Not met", TOO_LITTLE_DATA: "Not shown", HOLDS: "Met"}
_MOST_KNOWN = 1  # fingerprint in common, since two runs of a simulator can start alike
_FEWEST_TO_ESTIMATE = 5  # agents or contacts


class _Check(NamedTuple):
    state: str
    reason: str
    needs: float = 0.0  # the factor by which the data must grow to pass; 0 if unknown


@dataclass(frozen=True)
class Requirements:
    classes: tuple[str, ...]
    min_coverage: float | None = None  # or else each class's target
    max_area: float | None = None  # m²
    max_blocked: float | None = None
    max_contact_ratio: float | None = None  # of contacts to those that were said
    max_refused: float | None = None
    situations: tuple[str, ...] = ()


def sign_off(required: Requirements, replays: Sequence[Findings], summary: Figures) -> Figures:
    """The `sign_off` part of summary.json. `summary` is that of `replays`."""
    checks = [_lacks(f"a recording is missing: {why}") for why in summary["failed"]]
    checks += _output_checks(required, replays, summary)
    for output, figures in summary["other_outputs"].items():
        theirs = _output_checks(required, [r.outputs[output] for r in replays], figures)
        checks += [check._replace(reason=f"{output}: {check.reason}") for check in theirs]
    checks += _published_checks(required, summary)
    checks += _input_checks(replays)
    if required.max_blocked is not None:
        blocked = summary["overall"]["blocked"]
        checks.append(_at_most("share of paths blocked", blocked, required.max_blocked))
    checks += plan_checks(required, summary["plans"], len(replays))

    checks.sort(key=lambda check: list(_HEADLINES).index(check.state))
    seconds = summary["blind_spots"]["seconds"]
    more = [max(check.needs - 1, 0) * seconds for check in checks]
    details = [
        f"{_WORDS[check.state]}: {check.reason}{_advice(extra)}."
        for check, extra in zip(checks, more, strict=True)
    ]
    if replays[0].fingerprints == 0:
        details.append(
            "Not checked: whether the calibration was made from these recordings, since its file "
            "is of an earlier release; run 'conformal-ros calibrate' again."
        )
    return {
        "state": checks[0].state,
        "headline": _HEADLINES[checks[0].state],
        "details": details,
        "more_seconds": max(more) or None,
        "requirements": asdict(required),
    }


def _lacks(reason: str, needs: float = 0.0) -> _Check:
    return _Check(TOO_LITTLE_DATA, reason, needs)


def _advice(seconds: float) -> str:
    amount = f"{seconds / 3600:.0f} h" if seconds > 7200 else f"{math.ceil(seconds / 60)} min"
    return f"; record at least {amount} more of such traffic" if seconds else ""


def _output_checks(
    required: Requirements, replays: Sequence[Findings], summary: Figures
) -> Iterator[_Check]:
    pool = Pool(replays)
    for name in required.classes:
        whole = summary["by_class"].get(name)
        if whole is None:
            yield _lacks(f"{name}: none was seen")
            continue
        yield coverage_check(name, whole, required.min_coverage)
        # Parked agents are easy to hold, and can outnumber the moving ones by far.
        moving = pool.figures(label=CLASSES.index(name), motion=MOTIONS.index("moving"))
        yield coverage_check(f"{name}, moving", moving, required.min_coverage)
        yield from _fallback_check(f"the futures of {name}", whole["fallback_share"])
        yield from _fallback_check(f"the futures of {name}, moving,", moving["fallback_share"])
        for group, figures in summary["by_group"].items():
            check = coverage_check(f"group {group}", figures, required.min_coverage)
            if name in group.split(", ") and check.state == SHORT and figures != moving:
                yield check
        for situation in required.situations:
            tally = pool.tally(situation, label=CLASSES.index(name))
            yield coverage_check(f"{name}, {situation}", tally, required.min_coverage)
            rows = pool.rows(situation, label=CLASSES.index(name))
            fallbacks = share(rows["fallbacks"].sum(), tally["trials"])
            yield from _fallback_check(f"the futures of {name}, {situation},", fallbacks)
        if required.max_area is not None:
            yield _at_most(f"{name}: mean area in m²", whole["area"], required.max_area)

    yield from _fallback_check("predictions", summary["blind_spots"]["fallback_share"])


def _fallback_check(what: str, part: float | None) -> Iterator[_Check]:
    """A fallback region holds almost anything, and the mean area leaves it out."""
    if part and part > _MAX_FALLBACK:
        yield _lacks(
            f"{percent(part)} of {what} got the fallback bound, and at most "
            f"{percent(_MAX_FALLBACK)} may; use a calibration_file, or --skip the warm-up"
        )


def _published_checks(required: Requirements, summary: Figures) -> Iterator[_Check]:
    """The grown shapes and the mask, which are what a planner consumes."""
    for output, figures in summary["published"].items():
        for name in required.classes:
            if theirs := figures["by_class"].get(name):
                yield coverage_check(f"{output}, {name}", theirs, required.min_coverage)
            else:
                yield _lacks(f"{output}, {name}: none could be judged")


def plan_checks(required: Requirements, plans: Figures, recordings: int) -> Iterator[_Check]:
    factor, most = required.max_contact_ratio, required.max_refused
    if factor is None and most is None:
        return
    if plans["unchecked"] > _MAX_PROBLEMS * plans["plans"]:
        yield _lacks(f"plans: {plans['unchecked']} could not be checked")
    if plans["recordings"] < recordings:
        yield _lacks(f"plans: only some of the recordings have {plans['topic']}")
    if most is not None:
        enough = plans["clear_clusters"] >= MIN_AGENTS
        yield _at_most("share of real paths refused", plans["refused"] if enough else None, most)
    if factor is None:
        return
    yield _ratio_check("plans", plans, factor)
    for band in plans["bands"]:  # the likely contacts can outnumber those that a limit lets through
        check = _ratio_check(f"plans given {band['from']:.1%} to {band['to']:.1%}", band, factor)
        if check.state == SHORT:
            yield check


def _ratio_check(name: str, tally: Figures, factor: float) -> _Check:
    separate = tally["separate_contacts"]
    if not tally["ratio_interval"]:
        text = f"{separate} separate contacts in {tally['plans']} plans; it takes {MIN_CONTACTS}"
        return _lacks(
            f"{name}: {text}", MIN_CONTACTS / separate if separate >= _FEWEST_TO_ESTIMATE else 0
        )
    (low, high), ratio = tally["ratio_interval"], tally["ratio"]
    reason = (
        f"{name} touched {low:.2f} to {high:.2f} times as often as said ({separate} separate "
        f"contacts), and may up to {factor:g} times"
    )
    if low <= factor < high:
        return _lacks(reason, _narrowing(high - ratio, factor - ratio))
    return _Check(HOLDS if high <= factor else SHORT, reason)


def _narrowing(reach: float, room: float) -> float:
    """By what factor n must grow for a half-width `reach`, which falls as 1 / √n, to be `room`."""
    return (reach / room) ** 2 if room > 0 else 0.0


def _input_checks(replays: Sequence[Findings]) -> Iterator[_Check]:
    for replay in replays:
        known = [clip.name for clip in replay.clips if clip.known > _MOST_KNOWN]
        for name in known:
            yield _lacks(f"the calibration was made from {name}, or from a part of it")
        if replay.fingerprints and not known:
            yield _Check(HOLDS, f"the calibration knows no stamps and positions of {replay.name}")
        for name, losses in replay.losses.items():  # it may be the part in which the bounds failed
            yield _lacks(f"part of {name} is lost: {'; '.join(losses)}")
    for alarm in (alarm for replay in replays for alarm in replay.alarms):
        if alarm.cause == "breaks":  # the intervals leave out the misses that these hide
            yield _lacks(f"{alarm.group}: {alarm.message}")
    for clip in (clip for replay in replays for clip in replay.clips):
        for cause, count in clip.problems.counts.items():
            if count > _MAX_PROBLEMS * clip.messages:
                yield _lacks(f"{clip.complaint(cause)} ({count} times)")


def coverage_check(name: str, figures: Figures, least: float | None) -> _Check:
    """Coverage is shown when its whole interval is at or above the requirement.

    So must the interval that counts the futures that ended early, if there is one.
    """
    need = figures["target"] if least is None else least
    intervals = {"": figures["interval"], " as far as seen": figures.get("interval_as_far_as_seen")}
    known = [(ends, which) for which, ends in intervals.items() if ends]

    def reason(ends: Sequence[float], which: str) -> str:
        return (
            f"{name}: coverage{which} is {percent(ends[0])} to {percent(ends[1])} "
            f"({figures['agents']} agents), and must be at least {percent(need)}"
        )

    for ends, which in known:
        if ends[1] < need:
            return _Check(SHORT, reason(ends, which))
    if (agents := figures["agents"]) < _FEWEST_TO_ESTIMATE:
        return _lacks(f"{name}: too few agents for an interval ({agents})")
    # Even with no miss, n agents show no more than 1 − 3 / n.
    fewest = max(MIN_AGENTS, 3 / (1 - need)) / agents if need < 1 else 0.0
    if figures["interval"] is None:
        return _lacks(f"{name}: too few agents for an interval ({agents})", fewest)
    ends, which = min(known)
    if ends[0] >= need:
        return _Check(HOLDS, reason(ends, which))
    reached = figures[f"coverage{which.replace(' ', '_')}"]
    if reached <= need:
        return _lacks(f"{reason(ends, which)}; it is {percent(reached)}, so lower 'alpha'")
    if ends[0] < 1 - 3 / agents:  # the spread of the misses sets it, and not their absence
        fewest = max(fewest, _narrowing(reached - ends[0], reached - need))
    return _lacks(reason(ends, which), fewest)


def _at_most(name: str, value: float | None, limit: float) -> _Check:
    if value is None:
        return _lacks(f"{name} could not be measured")
    state = HOLDS if value <= limit else SHORT
    return _Check(state, f"{name} is {value:.4g}, and may be up to {limit:g}")
