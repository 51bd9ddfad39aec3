"""Calibrated regions around predicted trajectories."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conformal_ros.config.parameter_file import load_settings
    from conformal_ros.config.settings import Settings
    from conformal_ros.core.calibration.windows import RollingQuantile
    from conformal_ros.core.data.arrays import frame_from_arrays
    from conformal_ros.core.data.frame import agent_ids, agent_name
    from conformal_ros.core.data.regions import Regions
    from conformal_ros.errors import InputError
    from conformal_ros.messages.cloud import prediction_cloud, read_regions
    from conformal_ros.planning.lanes import Ego
    from conformal_ros.planning.reader import NoRegionsError, RegionReader
    from conformal_ros.storage.engine import Engine

__version__ = "0.3.0"
__all__ = [
    "Ego",
    "Engine",
    "InputError",
    "NoRegionsError",
    "RegionReader",
    "Regions",
    "RollingQuantile",
    "Settings",
    "agent_ids",
    "agent_name",
    "frame_from_arrays",
    "load_settings",
    "prediction_cloud",
    "read_regions",
]
# Where to look for those names. The first does not import numba.
_MODULES = (
    *("config.parameter_file", "core.data.frame", "core.data.arrays", "messages.cloud"),
    *("planning.reader", "core.calibration.windows", "storage.engine"),
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` does not wait for numba."""
    if name in __all__:
        for module in _MODULES:
            try:
                imported = importlib.import_module(f"{__name__}.{module}")
            except AttributeError as error:  # Python would take it to mean that we lack the name
                raise ImportError(f"a library that {name} needs is broken: {error}") from error
            if found := getattr(imported, name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
