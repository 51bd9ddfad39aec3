"""What the launch file makes of its arguments: any that names a parameter overrides the file."""

import difflib
from collections.abc import Mapping

from conformal_ros.config.settings import NAMES

_PARAMETERS = {name: name for name in (*NAMES, "use_sim_time")} | {"topic": "prediction_topics"}
_KNOWN = (*_PARAMETERS, "params_file", "namespace")


def node_arguments(given: Mapping[str, str]) -> list[str]:
    # Not launch's `parameters=`, which only warns of a missing file and then runs on the defaults.
    arguments = ["--params-file", given["params_file"]]
    for name, parameter in _PARAMETERS.items():
        if given.get(name):
            arguments += ["-p", f"{parameter}:={given[name]}"]
    return arguments


def likely_slips(given: Mapping[str, str]) -> list[str]:
    """Unknown names are not refused, since they may belong to an including launch file."""
    return [
        f"conformal_ros ignores the launch argument '{name}'; did you mean '{nearest}'?"
        for name in given
        if name not in _KNOWN
        for nearest in difflib.get_close_matches(name, _KNOWN, 1, 0.7)
    ]
