"""The parameter reference and the default parameter file, from the declarations."""

import json
import textwrap
from argparse import Namespace
from typing import Any

from conformal_ros.config.settings import PARAMETERS, Parameter, Settings

_DEFAULTS = Settings()


def run(args: Namespace) -> int:
    print(default_file() if args.yaml else table(), end="")
    return 0


def table() -> str:
    """In Markdown."""
    lines = ["| Name | Default | Allowed | Live | Meaning |", "|---|---|---|---|---|"]
    for name, p in PARAMETERS.items():
        shown, default = name, f"`{_yaml(getattr(_DEFAULTS, name))}`"
        if isinstance(p.default, dict):
            shown, default = f"{name}.<{'class' if 'car' in p.default else 'field'}>", _per_class(p)
        lines.append(
            f"| `{shown}` | {default} | {p.allowed} | {'yes' * p.live} | {p.description} |"
        )
    return "\n".join(lines) + "\n"


def default_file() -> str:
    lines = [
        "# Every parameter at its default. Copy this file, and keep the lines that you change."
    ]
    lines += ["/**/conformal:", "  ros__parameters:"]
    for name, p in PARAMETERS.items():
        comment = p.description + (f" ({p.allowed})" if p.allowed else "")
        lines += textwrap.wrap(comment, 100, initial_indent="    # ", subsequent_indent="    # ")
        if isinstance(p.default, dict):
            off = "# " * (next(iter(p.default.values())) in ((), ""))
            lines.append(f"    {off}{name}:")
            lines += [f"    {off}  {key}: {_yaml(value)}" for key, value in p.default.items()]
        else:
            # ROS refuses an empty list, and a named value would override the calibration file's.
            off = "# " * (p.default in ((), None))
            lines.append(f"    {off}{name}: {_yaml(getattr(_DEFAULTS, name))}")
        lines.append("")
    return "\n".join(lines)


def _yaml(value: Any) -> str:
    return json.dumps(value).replace('"', "") or '""'


def _per_class(parameter: Parameter) -> str:
    usual = next(iter(parameter.default.values()))
    special = [f"{name} `{value}`" for name, value in parameter.default.items() if value != usual]
    return ", ".join([f"`{_yaml(usual)}`", *special])
