"""What can be read in ten seconds: the report's first screen, and all that the terminal gets."""

from conformal_ros.offline.metrics.verdict import Figures, percent
from conformal_ros.offline.report.tables import plan_text, warnings

_MOST_FINDINGS = 4  # unless a sign-off has more requirements that are not met
UNMET = ("Not met", "Not shown", "Not checked")
_ROUTINE = (
    "Met:",
    "Over all classes",
    "The target was",
    "Too few agents to judge",
    "Not promised",
    "Far below",
)


def key_figures(summary: Figures) -> list[tuple[str, str]]:
    """Each is a value, and the words that follow it."""
    overall, moving = summary["overall"], summary["by_motion"].get("moving", {})
    interval = " to ".join(map(percent, overall["interval"] or ()))
    evidence = f"{interval}, from " * bool(interval) + f"{overall['agents']} agent"
    evidence += "s" * (overall["agents"] != 1)
    area = summary["with_path"]["area"]
    figures = [
        (
            overall["coverage"],
            f"held ({evidence}); the target is {percent(overall['target'])}",
        ),
        (moving.get("coverage"), "for agents that move"),
        (overall["blocked"], "of real paths blocked, if regions were walls"),
    ]
    shown = [(percent(value), words) for value, words in figures if value is not None]
    if area is not None:
        shown.append((f"{area:.1f} m²", "of regions for an agent, on average"))
    return shown


def findings(summary: Figures) -> list[str]:
    """The verdict's lines that say what is wrong, and that its `weakest` do not say."""
    lines = [line for line in summary["verdict"]["details"] if not line.startswith(_ROUTINE)]
    most = max(_MOST_FINDINGS, sum(line.startswith(UNMET) for line in lines))
    more = [f"The verdict in full has {len(lines) - most} more lines."]
    return lines[:most] + more if lines[most + 1 :] else lines


def console_text(summary: Figures) -> str:
    verdict = summary["verdict"]
    figures = [f"{value:>10} {words}" for value, words in key_figures(summary)]
    weakest = "; ".join(
        f"{each['name']} {percent(each['coverage'])}" + " (not promised)" * (not each["promised"])
        for each in verdict["weakest"]
    )
    notes = [f"Weakest: {weakest}."] * bool(weakest) + findings(summary)
    notes += [plan_text(summary["plans"])] if summary["plans"]["topic"] else []
    notes += [f"Warning: {warning}" for warning in warnings(summary)]
    return "\n\n".join("\n".join(part) for part in ([verdict["headline"]], figures, notes) if part)
