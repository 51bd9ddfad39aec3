"""`conformal-ros compare`: one recording under several settings."""

from collections.abc import Mapping

from conformal_ros.errors import InputError
from conformal_ros.offline.recording import Input
from conformal_ros.offline.replay import Replay
from conformal_ros.offline.summary import Figures, summarise
from conformal_ros.offline.tables import number
from conformal_ros.offline.verdict import percent
from conformal_ros.offline.workers import Workers
from conformal_ros.settings import Settings
from conformal_ros.text_table import Table

BASELINES = {
    "per step": {"coverage": "per_step"},
    "Bonferroni": {"coverage": "bonferroni"},
    "ACI": {"coverage": "bonferroni", "adaptation": "aci"},
}


def baselines(settings: Settings) -> dict[str, Settings]:
    """These settings, and the methods of the literature: discs that grow with the lead."""
    plain = {"scale": "lead", "shape": "disc", "adaptation": "none"}
    plain |= {"calibration_file": "", "confidence": "0"}
    return {"default": settings} | {
        name: settings.updated(plain | method) for name, method in BASELINES.items()
    }


def compare(
    source: Input, candidates: Mapping[str, Settings], workers: Workers, skip: float = 0.0
) -> dict[str, Figures]:
    results = workers.run([Replay(source, settings, skip) for settings in candidates.values()])
    if all(isinstance(result, str) for result in results):
        raise InputError(str(results[0]))
    return {
        name: {"failed": result}
        if isinstance(result, str)
        else {**summarise([result]), "settings": result.settings.flat()}
        for name, result in zip(candidates, results, strict=True)
    }


def comparison_table(summaries: Mapping[str, Figures]) -> Table:
    """Whole futures are the common measure, since alpha may bound another thing in each."""
    coverages = ["target", "reached", "whole futures", "moving"]
    return [["settings", *coverages, "path area m²", "fallback", "verdict"]] + [
        [
            name,
            percent(summary["overall"]["target"]),
            percent(summary["overall"]["coverage"]),
            percent(summary["overall"]["coverage_of_complete_futures"]),
            percent(summary["by_motion"].get("moving", {}).get("coverage_of_complete_futures")),
            number(summary["with_path"]["area"]),
            percent(summary["blind_spots"]["fallback_share"]),
            summary["verdict"]["state"],
        ]
        for name, summary in summaries.items()
        if "failed" not in summary
    ]
