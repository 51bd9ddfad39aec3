"""The tutorials, as a reader would type them, and the links that Sphinx does not see."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.needs import ROOT


def follow(tutorial, folder):
    """Runs its bash blocks, but for the install, in one shell. Returns the output and the text."""
    text = (ROOT / "docs/tutorials" / tutorial).read_text()
    blocks = re.findall(r"```bash\n(.*?)```", text, re.DOTALL)
    script = "".join(block for block in blocks if "pip install" not in block)
    for name in ("examples", "config"):
        (folder / name).symlink_to(ROOT / name)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (log := folder / "log").open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-ec", f"{script}wait"],
            cwd=folder,
            env=env,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        try:
            assert shell.wait(600) == 0, log.read_text()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGINT)
    return log.read_text(), text


def assert_prints_about(output, text):
    """The words are the same, and the figures within a tenth: processors round differently."""
    number = r"\d+(?:\.\d+)?"
    for shown in re.findall(r"```text\n(.*?)```", text, re.DOTALL):
        words = [r"\s+".join(map(re.escape, part.split())) for part in re.split(number, shown)]
        found = re.search(rf"\s*({number})\s*".join(words), output)
        assert found, output
        expected = list(map(float, re.findall(number, shown)))
        assert list(map(float, found.groups())) == pytest.approx(expected, rel=0.1, abs=2)


def test_the_first_tutorial_ends_with_a_warm_node(own_domain, tmp_path):
    output, text = follow("first_report.md", tmp_path)
    assert_prints_about(output, text)
    assert "Sign-off passed" in output
    assert set(re.findall(r"ellipse +(\w+)", output)) - {"borrowed"} == {"calibrated"}


def test_the_autoware_tutorial_checks_plans_and_calibrates(tmp_path):
    output, text = follow("autoware.md", tmp_path)
    assert_prints_about(output, text)
    strict, lax = map(float, re.findall(r"refused ([\d.]+)% of the", output))
    assert lax < strict
    assert (tmp_path / "out/autoware.npz").exists()


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md"])
def test_links_lead_to_files_and_headings_that_exist(page):
    links = re.findall(r"\]\(([^)#]+)#?([^)]*)\)", (ROOT / page).read_text())
    assert links
    for file, anchor in links:
        assert (ROOT / file).exists()
        headings = re.findall(r"(?m)^#+ (.*)", (ROOT / file).read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
