"""Calibrations on disk: a versioned .npz without pickle, replaced atomically.

A file holds named parts, one for each engine that needs a calibration of its own.
docs/calibration_file.md describes the format.
"""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.engine import Engine
from conformal_ros.core.snapshot import restore, snapshot
from conformal_ros.errors import InputError
from conformal_ros.jit import Array

REGIONS, GROWN_OBJECTS = "regions", "grown_objects"  # the outputs with a calibration of their own
FORMAT, VERSION = "conformal_ros calibration", 3


@dataclass(frozen=True)
class Part:
    meaning: dict[str, Any]  # the settings without which its scores mean something else
    sources: list[str]
    arrays: dict[str, Array]


@dataclass(frozen=True)
class Start:
    """What a run starts from. `Start.of` reads the file, and `apply` puts it into a new engine."""

    settings: Settings  # with the file's `scale` and `horizon`, where the user named none
    parts: dict[str, Part]

    @classmethod
    def of(cls, settings: Settings) -> "Start":
        if settings.frozen and not settings.calibration_file:
            raise InputError(
                "'adaptation: frozen' learns nothing, so it needs a 'calibration_file'; "
                "make one with 'conformal-ros calibrate'"
            )
        parts = load(path_of(settings)) if settings.calibration_file else {}
        if part := parts.get(part_name(REGIONS, settings)):
            with contextlib.suppress(InputError):  # `apply` then names the setting that differs
                settings = settings.updated({n: part.meaning.get(n) for n in settings.unnamed})
        return cls(settings, parts)

    def apply(self, engine: Engine, output: str = REGIONS) -> list[str]:
        """Returns a warning if the file lacks that output's part."""
        path = path_of(self.settings)
        if part := self.parts.get(part_name(output, self.settings)):
            _restore(path, part, engine, output)
        elif self.settings.frozen:
            raise InputError(
                f"{path}: has no split calibration for the {output}, which 'adaptation: frozen' "
                "needs; make one with 'conformal-ros calibrate'"
            )
        elif self.parts:
            return [
                f"{path} has no calibration for the {output}, which start on the very large "
                "fallback bound; make one with 'conformal-ros calibrate' and these settings"
            ]
        return []


def path_of(settings: Settings) -> Path:
    return Path(settings.calibration_file).expanduser()


def part_name(output: str, settings: Settings) -> str:
    """Split conformal needs its own scores: one per agent, from agents that trained no scale."""
    return f"{output}_split" if settings.adaptation == "frozen" else output


def part_of(engine: Engine) -> Part:
    sources = [source.name for source in engine.sources]
    return Part(_meaning(engine.settings), sources, snapshot(engine))


def save(path: Path, parts: Mapping[str, Part], **more_header: str) -> None:
    """Replace the file in one step, so that a crash leaves either the old one or the new."""
    about = {name: {"settings": p.meaning, "sources": p.sources} for name, p in parts.items()}
    header = json.dumps({"format": FORMAT, "version": VERSION, "parts": about, **more_header})
    arrays: dict[str, Any] = {
        f"{name}.{key}": array for name, p in parts.items() for key, array in p.arrays.items()
    }
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            np.savez(file, header=np.array(header), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path) -> dict[str, Part]:
    return load_with_header(path)[1]


def load_with_header(path: Path) -> tuple[dict[str, Any], dict[str, Part]]:
    try:
        with zipfile.ZipFile(path) as archive:  # np.load would not check every checksum
            members = {
                Path(name).stem: io.BytesIO(archive.read(name)) for name in archive.namelist()
            }
        arrays = {name: np.load(member, allow_pickle=False) for name, member in members.items()}
        header = json.loads(str(arrays.pop("header")))
        if header["format"] != FORMAT or header["version"] not in range(1, VERSION + 1):
            raise InputError(
                f"{path}: holds '{header['format']}' version {header['version']}, but this release "
                f"reads '{FORMAT}' up to version {VERSION}"
            )
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("not finite")
        return header, {
            name: Part(
                dict(about["settings"]),
                list(about["sources"]),
                {k.split(".")[1]: v for k, v in arrays.items() if k.startswith(f"{name}.")},
            )
            for name, about in header["parts"].items()
        }
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot read the calibration: {error.strerror}") from error
    except Exception as error:  # damage surfaces as whatever the parser trips over
        raise _damaged(path) from error


def _restore(path: Path, part: Part, engine: Engine, output: str) -> None:
    # The step comes first, since an unnamed horizon follows from it.
    for name, ours in ({"step": None} | _meaning(engine.settings)).items():
        if part.meaning.get(name) != ours:
            shown = "moving_speed and speed_bands" if name == "speeds" else name
            raise InputError(
                f"{path}: the {output} were calibrated with '{shown}: {part.meaning.get(name)}', "
                f"not '{ours}'; use those settings, or another 'calibration_file'"
            )
    sources = _matching_sources(path, part, engine)
    try:
        restore(engine, part.arrays, sources)
    except InputError as error:
        raise InputError(f"{path}: {error}, which a later release made") from error
    except (ValueError, LookupError, TypeError) as error:
        raise _damaged(path) from error


def _matching_sources(path: Path, part: Part, engine: Engine) -> list[int]:
    ours = [source.name for source in engine.sources]
    if len(ours) == len(part.sources) == 1 or "source" not in engine.settings.group_by:
        return [0]
    if missing := [name for name in part.sources if name not in ours]:
        raise InputError(
            f"{path}: was calibrated on {', '.join(missing)}, which 'prediction_topics' lacks"
        )
    return [ours.index(name) for name in part.sources]


def _meaning(settings: Settings) -> dict[str, Any]:
    names = ("horizon", "step", "coverage", "shape", "scale", "modes")
    meaning = {name: getattr(settings, name) for name in names}
    meaning |= {"group_by": sorted(set(settings.group_by)), "speeds": list(settings.speed_cuts)}
    if settings.scores_depend_on_alpha:
        meaning["alpha"] = list(settings.alphas)
    return meaning


def _damaged(path: Path) -> InputError:
    return InputError(f"{path}: is damaged, or not a calibration; move it away to start afresh")
