import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from distributed import LocalCluster

from conformal_ros import InputError, Settings, load_settings
from conformal_ros.offline.commands.tune import judge
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay
from conformal_ros.offline.runs.workers import open_workers
from conformal_ros.offline.tuning.search import best_of, finalists
from conformal_ros.offline.tuning.space import read_ranges
from conformal_ros.offline.tuning.trials import Trial
from support.streams import crowd
from support.thinning import thin_csv

pytestmark = pytest.mark.usefixtures("no_pictures")
POOR = ["-p", "window:=100", "-p", "shape:=box", "-p", "scale:=lead", "-p", "alpha:=0.15"]
POOR += ["-p", "horizon:=3"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Agents that circle, which a constant-velocity predictor gets wrong in a learnable way."""
    folder, paths = tmp_path_factory.mktemp("tuning"), []
    for seed in (0, 1):
        traffic = crowd(50, 20, seed=seed, lifetime=20, speed=0)
        traffic.places += 10 * np.exp(1j * (np.arange(500)[:, None] / 30 + np.arange(20)))
        paths.append(thin_csv(traffic, folder / f"{seed}.csv"))
    return paths


def trials(folder):
    return json.loads((folder / "trials.json").read_text())


def test_poor_settings_are_improved_and_a_bad_input_costs_only_itself(
    cli, pictures, inputs, tmp_path
):
    code, text = cli(
        "tune",
        inputs[0],
        tmp_path / "absent",
        "--out",
        tmp_path,
        "--trials",
        20,
        "--jobs",
        1,
        *POOR,
    )
    assert (code, "absent: no such file" in text, "tuned settings beat" in text) == (2, True, True)
    tuned = load_settings(tmp_path / "params.yaml")
    assert (tuned.alpha, tuned.horizon, tuned.step) == (0.15, 3, 0.5)
    assert tuned.scale in ("learned", "network")  # either shifts the centre, as circling needs
    assert [trial["origin"] for trial in trials(tmp_path)] == ["random"] * 12 + ["proposed"] * 8
    assert len({tuple(trial["point"]["speed_bands"]) for trial in trials(tmp_path)}) > 2
    assert tuned.group_by == Settings().group_by
    page = (tmp_path / "report.html").read_text()
    assert "12 random trials alone" in page
    assert "not for the chosen one" in page


def test_the_start_is_kept_if_nothing_beats_it(cli, inputs, tmp_path):
    (tmp_path / "ranges.yaml").write_text("shape: box\nscale: [lead]\ngroup_by: [class]\n")
    code, text = cli(
        "tune",
        inputs[0],
        "--out",
        tmp_path,
        "--trials",
        8,
        "--ranges",
        tmp_path / "ranges.yaml",
        "--jobs",
        1,
    )
    assert (code, "starting settings are kept" in text) == (0, True)
    assert load_settings(tmp_path / "params.yaml") == Settings()
    assert {trial["point"]["shape"] for trial in trials(tmp_path)} == {"box"}
    code, text = cli("replay", inputs[0], "--out", tmp_path)
    assert (code, "report.html: was not written by 'conformal-ros replay'" in text) == (2, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alpha: [0.1, 0.2]", "cannot be tuned"),
        ("window: [1, 50]", "from 30"),
        ("gain: [1, 2, 3]", "lowest and highest"),
        ("- a", "expected lines"),
    ],
)
def test_bad_ranges_are_named(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_ranges(tmp_path / "r.yaml")


def test_blocking_can_be_minimised(cli, lanes, tmp_path):
    options = ["--minimise", "blocking", "--trials", 8, "--jobs", 1, *POOR]
    code, text = cli("tune", lanes, "--out", tmp_path, *options)
    assert (code, "their regions cost less" in text) == (0, True), text
    blocked = []
    for settings in (POOR, ["--params", tmp_path / "params.yaml"]):
        assert cli("replay", lanes, "--out", tmp_path / "out", "--skip", 28, *settings)[0] == 0
        blocked += [json.loads((tmp_path / "out/summary.json").read_text())["overall"]["blocked"]]
    assert blocked[1] < blocked[0]


def trial(coverage, area, blocked=None):
    cost = area if blocked is None else blocked
    return Trial({}, "random", coverage, coverage, 0, coverage - 0.9, area, blocked, cost)


@pytest.mark.parametrize(
    ("winner", "start", "taken"),
    [
        (trial(0.89, 1), trial(0.915, 9), False),
        (trial(0.899, 1), trial(0.85, 9), False),
        (trial(0.9, 1), trial(0.915, 9), True),
        (trial(0.91, 9), trial(0.89, 1), True),
        (trial(0.95, 9), trial(0.9, 1), False),
    ],
)
def test_held_out_coverage_below_the_target_is_never_traded_for_area(winner, start, taken):
    assert judge(winner, start)[0] == taken


def test_each_finalist_is_the_cheapest_with_clearly_more_coverage():
    tried = [trial(0.89, 1), trial(0.901, 2), trial(0.91, 3), trial(0.93, 4), trial(0.94, 5)]
    assert [each.area for each in finalists(tried, 0.1)] == [2, 4]


def test_the_cost_decides_among_the_trials_that_keep_coverage():
    small, passable = trial(0.91, 1, 0.3), trial(0.91, 2, 0.0)
    assert best_of([trial(0.8, 0.5, 0.0), trial(0.91, 3, 0.0), small, passable]) is passable
    assert best_of([trial(0.8, 0.5), trial(0.91, 3), trial(0.91, 1)]).area == 1
    assert judge(passable, small)[0]


def test_blocking_is_not_minimised_where_nobody_moves(cli, tmp_path):
    rows = [f"{n / 2},{agent},{10 * agent},0" for n in range(60) for agent in range(9)]
    (path := tmp_path / "parked.csv").write_text("\n".join(["t,id,x,y", *rows]))
    code, text = cli("tune", path, "--out", tmp_path, "--minimise", "blocking", "--jobs", 1, *POOR)
    assert (code, "use --minimise area" in text) == (2, True)


def test_the_default_ranges_give_up_no_group_of_the_start():
    ranges = read_ranges(None, (3.0,))
    assert "group_by" not in ranges
    assert [3.0 in bands for bands in ranges["speed_bands"]] == [True] * 5


@pytest.mark.parametrize(
    ("text", "options"), [("[]", ((),)), ("[2, 8]", ((2, 8),)), ("[[], [3]]", ((), (3,)))]
)
def test_speed_bands_are_options_and_not_a_range(tmp_path, text, options):
    (tmp_path / "r.yaml").write_text(f"speed_bands: {text}")
    assert read_ranges(tmp_path / "r.yaml")["speed_bands"] == options


def test_ctrl_c_keeps_the_finished_trials(inputs, tmp_path):
    command = [
        sys.executable,
        "-m",
        "conformal_ros",
        "tune",
        inputs[0],
        "--out",
        tmp_path,
        "--trials",
        "500",
    ]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `make test &` ignores it
    ) as process:
        progress = (line for line in process.stderr if "/500" in line)
        next(line for line in progress if " 0/500" not in line)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert 1 <= len(trials(tmp_path)) < 500
    assert not (tmp_path / "params.yaml").exists()


def test_a_local_worker_that_dies_costs_no_job(inputs):
    jobs = [Replay(Input(inputs[0]), Settings(window=100 + n)) for n in range(8)]
    with open_workers(len(jobs), cores=2) as workers:
        results = workers.as_completed(jobs)
        found = [next(results)]
        multiprocessing.active_children()[0].kill()
        found += results
        (later,) = workers.run(jobs[:1])
    assert sorted((i, r.settings.window) for i, r in found) == [(n, 100 + n) for n in range(8)]
    assert later.sums["totals"].equals(dict(found)[0].sums["totals"])


def test_a_cluster_that_loses_a_worker_gives_the_serial_results(cli, inputs, tmp_path):
    arguments = ["tune", *inputs, "--trials", 10, "--seed", 3, *POOR]
    assert cli(*arguments, "--out", tmp_path / "serial", "--jobs", 1)[0] == 0

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster:
        nanny, killed = cluster.workers[0], []

        def kill_midway():
            while (
                cluster.scheduler.n_tasks < 6
                or not cluster.scheduler.workers[nanny.worker_address].processing
            ):
                time.sleep(0.01)
            killed.append(nanny.pid)
            os.kill(nanny.pid, signal.SIGKILL)

        threading.Thread(target=kill_midway, daemon=True).start()
        code, text = cli(
            *arguments, "--out", tmp_path / "cluster", "--scheduler", cluster.scheduler_address
        )
    assert (code, len(killed)) == (0, 1), text
    for name in ("trials.json", "params.yaml"):
        assert (tmp_path / "cluster" / name).read_text() == (tmp_path / "serial" / name).read_text()
