import json
from unittest.mock import Mock

import numpy as np
import pytest

from conformal_ros.offline.report import pages
from support import wire
from support.streams import crowd
from support.thinning import thin_csv

GRID = ("-p", "horizon:=3")  # that of the generated traffic; a later -p overrides it


@pytest.fixture
def pictures():
    """For a test under `no_pictures` that needs them after all."""


@pytest.fixture
def no_pictures(request, monkeypatch):
    """Reports keep their text, and leave out the plots, which take seconds."""
    if "pictures" not in request.fixturenames:
        monkeypatch.setattr(pages, "plots", Mock())
        monkeypatch.setattr(pages, "_png", lambda figure: "")
        monkeypatch.setattr("conformal_ros.offline.commands.tune.parameter_plot", Mock())


@pytest.fixture
def replay(cli, tmp_path):
    """Returns the summary of a replay that must succeed."""

    def run(*arguments):
        code, text = cli("replay", *GRID, *arguments, "--out", tmp_path / "out", "--jobs", 1)
        assert code == 0, text
        return json.loads((tmp_path / "out/summary.json").read_text())

    return run


@pytest.fixture
def refused(cli, tmp_path):
    """Returns the one line with which a replay is refused."""

    def run(*arguments):
        code, text = cli("replay", *arguments, "--out", tmp_path / "refused")
        assert (code, text.count("\n")) == (2, 1), text
        assert not (tmp_path / "refused").exists()
        return text

    return run


@pytest.fixture(scope="session")
def messages():
    return wire.crowd_messages(crowd(30, 6, lifetime=8))


@pytest.fixture(scope="session")
def lanes(tmp_path_factory):
    """Cars that weave along neighbouring lanes, so that large regions reach into the next one."""
    traffic, time = crowd(40, 12, lifetime=10, labels=[1] * 12), np.arange(400)[:, None] / 10
    lane = np.arange(12)
    traffic.places[:] = 8 * time + lane + 1j * (4 * lane + 0.5 * np.sin(time + lane))
    return thin_csv(traffic, tmp_path_factory.mktemp("lanes") / "lanes.csv")


@pytest.fixture(scope="session")
def tracks(tmp_path_factory):
    traffic = crowd(60, 20, lifetime=10, labels=[1, 7] * 10, speed=2)
    return thin_csv(traffic, tmp_path_factory.mktemp("tracks") / "tracks.csv")
