"""Whether the bounds held, in plain words."""

from collections.abc import Mapping
from typing import Any

from conformal_ros.settings import Settings

HOLDS, SHORT, TOO_LITTLE_DATA = "holds", "short", "too little data"


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.4g}%" if share > 0.999 else f"{share:.1%}"


def is_short(figures: Mapping[str, Any]) -> bool:
    return figures["interval"] is not None and figures["interval"][1] < figures["target"] - 1e-12


def verdict(
    overall: Mapping[str, Any], groups: Mapping[str, Any], settings: Settings, min_agents: int
) -> dict[str, Any]:
    short = [name for name, figures in groups.items() if is_short(figures)]
    unjudged = [name for name, figures in groups.items() if figures["interval"] is None]
    if overall["interval"] is None:
        state, headline = (
            TOO_LITTLE_DATA,
            "There is too little data to tell whether the bounds held.",
        )
        details = [
            f"{overall['agents']} agents were followed long enough to be judged; "
            f"a confidence interval needs {min_agents}."
        ]
    else:
        state = SHORT if short or is_short(overall) else HOLDS
        if is_short(overall):
            headline = "The bounds did not hold."
        elif short:
            headline = "The bounds held overall, but not for every group."
        elif overall["coverage"] >= overall["target"]:
            headline = "The bounds held."
        else:
            headline = "Coverage was below the target, but by no more than chance explains."
        whole = settings.coverage in ("tube", "bonferroni")
        what = "predictions held their agent at every step" if whole else "steps held their agent"
        low, high = map(percent, overall["interval"])
        details = [
            f"The target was {percent(overall['target'])}; "
            f"{percent(overall['coverage'])} of {what} "
            f"(95% confidence interval {low} to {high}, from {overall['agents']} agents)."
        ]
        details += [
            f"Short: {name}, at {percent(groups[name]['coverage'])} "
            f"against {percent(groups[name]['target'])}."
            for name in short
        ]
        if unjudged:
            details.append(f"Too few agents to judge: {'; '.join(unjudged)}.")
    return {
        "state": state,
        "headline": headline,
        "details": details,
        "short_groups": short,
        "unjudged_groups": unjudged,
    }
