"""What a test needs from outside the project."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def missing(reason):
    """Skip the test, or in CI fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names):
    """The path of the first of these programs."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or missing(f"{names[0]} is not installed")


def own_network():
    """A prefix for a command, which gives it a network of loopback alone, with multicast off."""
    loopback = f'{program("ip", "/usr/sbin/ip")} link set lo up multicast off && exec "$@"'
    prefix = [program("unshare"), "--map-root-user", "--net", "sh", "-c", loopback, "-"]
    trial = subprocess.run([*prefix, "true"], capture_output=True, text=True)
    if trial.returncode:
        missing(f"cannot make a network namespace: {trial.stderr}")
    return prefix


def data(name):
    """A recording that cannot be distributed with the project."""
    if not SHARED.exists():
        pytest.skip("../shared is absent")
    if not (SHARED / name).exists():
        pytest.fail(f"../shared has no {name}")
    return SHARED / name
