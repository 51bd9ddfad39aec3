"""The kernel cache, tried on a tiny package that has our jit/ and one kernel."""

import os
import shutil
import subprocess
import sys

import pytest

from conformal_ros import jit

SOURCES = {
    "__init__.py": "",
    "unrelated.py": "GREETING = 'hello'",
    "units.py": "SCALE = 2",
    "far/__init__.py": "",
    "far/offsets.py": "OFFSET = 100",
    "far/helper.py": """
from conformal_ros.jit import inlined
from conformal_ros.units import (  # a comment (with brackets)
    SCALE,
)
from . import offsets

@inlined
def helper(x):
    return SCALE * x + offsets.OFFSET
""",
    "tiny.py": """
from conformal_ros.far.helper import helper
from conformal_ros.jit import kernel

@kernel
def tiny(x):
    return helper(x)
""",
}
COMPILED, LOADED = 1, 0


class Package:
    def __init__(self, folder):
        self.folder, self.root, self.cache = folder, folder / "conformal_ros", folder / "cache"
        (self.root / "far").mkdir(parents=True)
        for name, source in SOURCES.items():
            (self.root / name).write_text(source)
        shutil.copytree(jit.__path__[0], self.root / "jit")

    def run(self, first="pass", argument=5):
        """In a new process: the kernel's result, and whether it was compiled."""
        program = "import sys; sys.modules['scipy'] = None; "  # which numba is slow to import
        program += f"{first}; from conformal_ros.tiny import tiny; "
        program += f"print(tiny({argument}), len(tiny.stats.cache_misses))"
        env = {**os.environ, "NUMBA_CACHE_DIR": str(self.cache)}
        output = subprocess.check_output(
            [sys.executable, "-B", "-c", program], cwd=self.folder, env=env
        )
        return tuple(map(float, output.split()))

    def edit(self, name, old, new):
        (self.root / name).write_text((self.root / name).read_text().replace(old, new))

    def files(self):
        return [path for path in self.cache.rglob("*") if path.is_file()]


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def garble_machine_code(content):
    """The pickle around it stays valid."""
    start = content.index(b"\x7fELF") + 64
    return content[:start] + b"\xcc" * 64 + content[start + 64 :]


def test_a_damaged_file_costs_one_compilation(package):
    package.run()
    (path,) = package.files()
    for damaged in (b"", garble_machine_code(path.read_bytes())):
        path.write_bytes(damaged)
        assert package.run() == (110, COMPILED)
    assert package.run() == (110, LOADED)


def test_with_nowhere_to_cache_a_kernel_is_compiled(package):
    package.cache.touch()  # a file in the folder's place stops root as well
    assert package.run() == (110, COMPILED)


def test_a_write_that_runs_out_of_room_costs_a_compilation_and_leaves_nothing(package):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert (package.run(limit), package.files()) == ((110, COMPILED), [])


def test_only_another_signature_or_an_edit_to_what_a_kernel_uses_compiles_it_again(package):
    assert package.run() == (110, COMPILED)
    assert package.run(argument=0.25) == (100.5, COMPILED)
    package.edit("unrelated.py", "hello", "goodbye")
    (package.root / "tiny.py").touch()  # as a reinstall does
    assert package.run() == (110, LOADED)
    package.edit("far/helper.py", "x +", "x -")
    assert package.run() == (-90, COMPILED)
    package.edit("units.py", "2", "3")
    assert package.run() == (-85, COMPILED)
    package.edit("far/offsets.py", "100", "200")
    assert package.run() == (-185, COMPILED)
