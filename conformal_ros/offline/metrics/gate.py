"""The sign-off gate: it passes only what the recordings show, so too little evidence fails."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from conformal_ros.config.settings import CLASSES
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.futures import MOTIONS
from conformal_ros.offline.metrics.plan_figures import MIN_CONTACTS
from conformal_ros.offline.metrics.pool import Pool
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
_Check = tuple[str, str]  # a state, and the reason for it


@dataclass(frozen=True)
class Requirements:
    classes: tuple[str, ...]
    min_coverage: float | None = None  # or else each class's target
    max_area: float | None = None  # m²
    max_blocked: float | None = None
    max_contact_ratio: float | None = None  # of contacts to those that were said
    max_refused: float | None = None


def sign_off(required: Requirements, replays: Sequence[Findings], summary: Figures) -> Figures:
    """The `sign_off` part of summary.json. `summary` is that of `replays`."""
    checks = [(TOO_LITTLE_DATA, f"a recording is missing: {why}") for why in summary["failed"]]
    checks += _output_checks(required, replays, summary)
    for output, figures in summary["other_outputs"].items():
        theirs = _output_checks(required, [r.outputs[output] for r in replays], figures)
        checks += [(state, f"{output}: {reason}") for state, reason in theirs]
    checks += _published_checks(required, summary)
    checks += _input_checks(replays, summary)
    if required.max_blocked is not None:
        blocked = summary["overall"]["blocked"]
        checks.append(_at_most("share of paths blocked", blocked, required.max_blocked))
    checks += plan_checks(required, summary["plans"], len(replays))

    checks.sort(key=lambda check: list(_HEADLINES).index(check[0]))
    worst = checks[0][0]
    return {
        "state": worst,
        "headline": _HEADLINES[worst],
        "details": [f"{_WORDS[state]}: {reason}." for state, reason in checks],
        "requirements": asdict(required),
    }


def _output_checks(
    required: Requirements, replays: Sequence[Findings], summary: Figures
) -> Iterator[_Check]:
    for name in required.classes:
        whole = summary["by_class"].get(name)
        if whole is None:
            yield TOO_LITTLE_DATA, f"{name}: none was seen"
            continue
        yield coverage_check(name, whole, required.min_coverage)
        # Parked agents are easy to hold, and can outnumber the moving ones by far.
        moving = Pool(replays).figures(label=CLASSES.index(name), motion=MOTIONS.index("moving"))
        yield coverage_check(f"{name}, moving", moving, required.min_coverage)
        yield from _fallback_check(f"the futures of {name}", whole["fallback_share"])
        yield from _fallback_check(f"the futures of {name}, moving,", moving["fallback_share"])
        for group, figures in summary["by_group"].items():
            check = coverage_check(f"group {group}", figures, required.min_coverage)
            if name in group.split(", ") and check[0] == SHORT and figures != moving:
                yield check
        if required.max_area is not None:
            yield _at_most(f"{name}: mean area in m²", whole["area"], required.max_area)

    yield from _fallback_check("predictions", summary["blind_spots"]["fallback_share"])


def _fallback_check(what: str, share: float | None) -> Iterator[_Check]:
    """A fallback region holds almost anything, and the mean area leaves it out."""
    if share and share > _MAX_FALLBACK:
        yield (
            TOO_LITTLE_DATA,
            f"{percent(share)} of {what} got the fallback bound, and at most "
            f"{percent(_MAX_FALLBACK)} may; use a calibration_file, or --skip the warm-up",
        )


def _published_checks(required: Requirements, summary: Figures) -> Iterator[_Check]:
    """The grown shapes and the mask, which are what a planner consumes."""
    for output, figures in summary["published"].items():
        for name in required.classes:
            if theirs := figures["by_class"].get(name):
                yield coverage_check(f"{output}, {name}", theirs, required.min_coverage)
            else:
                yield TOO_LITTLE_DATA, f"{output}, {name}: none could be judged"


def plan_checks(required: Requirements, plans: Figures, recordings: int) -> Iterator[_Check]:
    factor, most = required.max_contact_ratio, required.max_refused
    if factor is None and most is None:
        return
    if plans["unchecked"] > _MAX_PROBLEMS * plans["plans"]:
        yield TOO_LITTLE_DATA, f"plans: {plans['unchecked']} could not be checked"
    if plans["recordings"] < recordings:
        yield TOO_LITTLE_DATA, f"plans: only some of the recordings have {plans['topic']}"
    if most is not None:
        enough = plans["clear_clusters"] >= MIN_AGENTS
        yield _at_most("share of real paths refused", plans["refused"] if enough else None, most)
    if factor is None:
        return
    yield _ratio_check("plans", plans, factor)
    for band in plans["bands"]:  # the likely contacts can outnumber those that a limit lets through
        check = _ratio_check(f"plans given {band['from']:.1%} to {band['to']:.1%}", band, factor)
        if check[0] == SHORT:
            yield check


def _ratio_check(name: str, tally: Figures, factor: float) -> _Check:
    count = f"{tally['separate_contacts']} separate contacts"
    if not tally["ratio_interval"]:
        return (
            TOO_LITTLE_DATA,
            f"{name}: {count} in {tally['plans']} plans; it takes {MIN_CONTACTS}",
        )
    low, high = tally["ratio_interval"]
    return (
        HOLDS if high <= factor else SHORT if low > factor else TOO_LITTLE_DATA,
        f"{name} touched {low:.2f} to {high:.2f} times as often as said ({count}), "
        f"and may up to {factor:g} times",
    )


def _input_checks(replays: Sequence[Findings], summary: Figures) -> Iterator[_Check]:
    for replay in replays:
        if replay.losses:  # what is lost may be the part in which the bounds failed
            yield TOO_LITTLE_DATA, f"part of {replay.name} is lost: {'; '.join(replay.losses)}"
    for alarm in (alarm for replay in replays for alarm in replay.alarms):
        if alarm.cause == "breaks":  # the intervals leave out the misses that these hide
            yield TOO_LITTLE_DATA, f"{alarm.group}: {alarm.message}"
    messages = sum(len(replay.messages) for replay in replays)
    for problem in summary["blind_spots"]["input_problems"].values():
        if problem["count"] > _MAX_PROBLEMS * messages:
            yield TOO_LITTLE_DATA, f"{problem['latest']} ({problem['count']} times)"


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
            return SHORT, reason(ends, which)
    if figures["interval"] is None:
        return TOO_LITTLE_DATA, f"{name}: too few agents for an interval ({figures['agents']})"
    ends, which = min(known)
    return HOLDS if ends[0] >= need else TOO_LITTLE_DATA, reason(ends, which)


def _at_most(name: str, value: float | None, limit: float) -> _Check:
    if value is None:
        return TOO_LITTLE_DATA, f"{name} could not be measured"
    return HOLDS if value <= limit else SHORT, f"{name} is {value:.4g}, and may be up to {limit:g}"
