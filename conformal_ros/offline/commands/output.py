"""Writing a command's output: all of it or none, and never over a file of the user's."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from conformal_ros.errors import InputError

_MANIFEST = ".conformal_ros.json"  # the size, time and command of each file that we left
_Manifest = dict[str, list[int | str]]


@contextlib.contextmanager
def staged(command: str, folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder whose content replaces `names` in `folder`, if all goes well."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; --out takes a folder")
    _refuse_foreign(command, folder, names)
    new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            stage = Path(scratch).resolve()
            yield stage
            kept = _refuse_foreign(command, folder, names)
            (stage / _MANIFEST).write_text(json.dumps(kept | _files(command, stage, names)))
            for name in (*names, _MANIFEST):
                if (folder / name).is_dir():
                    shutil.rmtree(folder / name)
                if (stage / name).exists():
                    (stage / name).replace(folder / name)
                else:
                    (folder / name).unlink(missing_ok=True)
    except BaseException:
        if new and not any(folder.iterdir()):
            folder.rmdir()
        raise


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")


def _refuse_foreign(command: str, folder: Path, names: Sequence[str]) -> _Manifest:
    """Refuse to replace files that `command` did not write. Returns the rest of the manifest."""
    try:
        ours = dict(json.loads((folder / _MANIFEST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        ours = {}
    for name, state in _files(command, folder, names).items():
        if ours.get(name) != state:
            raise InputError(
                f"{folder / name}: was not written by 'conformal-ros {command}', or has changed "
                "since, so it will not be overwritten; choose another --out"
            )
    return {name: state for name, state in ours.items() if Path(name).parts[0] not in names}


def _files(command: str, folder: Path, names: Sequence[str]) -> _Manifest:
    paths = [path for name in names for path in (folder / name, *(folder / name).rglob("*"))]
    return {
        str(path.relative_to(folder)): [path.lstat().st_size, path.lstat().st_mtime_ns, command]
        for path in paths
        if path.is_file() or path.is_symlink()
    }
