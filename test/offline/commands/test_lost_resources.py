import json

import dask
import numpy as np
import pytest
from distributed import LocalCluster

from conformal_ros import InputError, Settings
from conformal_ros.offline.commands import replay as command
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs import workers
from conformal_ros.offline.runs.job import Replay, replay

pytestmark = pytest.mark.usefixtures("no_pictures")


def exhaust_memory(*_):
    np.empty(2**60, np.uint8)


def test_a_recording_that_exhausts_memory_costs_only_itself(cli, tracks, tmp_path, monkeypatch):
    (huge := tmp_path / "huge.csv").write_text("t,id,x,y\n0,a,0,0\n")
    monkeypatch.setattr(
        workers, "replay", lambda job: (exhaust_memory if job.source.path == huge else replay)(job)
    )
    code, text = cli("replay", huge, tracks, "--out", tmp_path, "--jobs", 1, "--check")
    assert (code, "huge.csv: ran out of memory" in text) == (2, True)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [recording["name"] for recording in summary["recordings"]] == [str(tracks)]


def test_running_out_of_memory_elsewhere_is_not_a_verdict(cli, tracks, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "summarise", exhaust_memory)
    code, text = cli("replay", tracks, "--out", tmp_path, "--check")
    assert (code, "ran out of memory" in text) == (2, True)


def test_the_results_are_in_place_before_the_report_is_drawn(cli, tracks, tmp_path, monkeypatch):
    arguments = ["replay", tracks, "--out", tmp_path, "--check"]
    cli(*arguments)
    found = []

    def draw(*_):
        found.append(json.loads((tmp_path / "summary.json").read_text())["skip"])
        exhaust_memory()

    monkeypatch.setattr(command, "replay_report", draw)
    code, text = cli(*arguments, "--skip", 5)
    assert (code, "ran out of memory" in text, "summary.json" in text) == (2, True, True)
    assert found == [5]
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        "regions",
        "summary.json",
        "misses.csv",
    }
    monkeypatch.undo()
    cli(*arguments)
    assert (tmp_path / "report.html").exists()


def test_a_lost_scheduler_costs_only_the_unfinished_jobs(tracks, monkeypatch):
    jobs = [Replay(Input(tracks), Settings(window=100 + n)) for n in range(12)]
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    briefly = dask.config.set({"distributed.comm.timeouts.connect": "3s"})  # in place of 30 s
    with briefly, LocalCluster(**options) as cluster:
        result_of = workers._result

        def lose_scheduler(*arguments):
            cluster.sync(cluster.scheduler.close)
            return result_of(*arguments)

        monkeypatch.setattr(workers, "_result", lose_scheduler)
        with workers.open_workers(len(jobs), scheduler=cluster.scheduler_address) as pool:
            lost = [result for result in pool.run(jobs) if isinstance(result, str)]
            with pytest.raises(InputError, match="scheduler was lost"):
                list(pool.as_completed(jobs))
    assert 0 < len(lost) < len(jobs)
    assert all("the Dask scheduler was lost" in message for message in lost)
