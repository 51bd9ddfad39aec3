"""The node as a process: lifecycle, parameters, signals and the calibration file."""

import fcntl
import os
import re
import select
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from conformal_ros import read_regions
from conformal_ros.node.statuses import ERROR, OK, WARN
from conformal_ros.storage import calibration_file
from support import needs
from support.rig import NODE
from support.streams import crowd
from support.wire import CLOUD, encode

TRAFFIC = crowd(60, 10)


def play(rig, publisher, frames):
    """Returns the last table's rows."""
    raws = [rig.ask(publisher, encode(TRAFFIC, n, CLOUD)) for n in frames]
    return read_regions(deserialize_message(raws[-1], PointCloud2)).rows


def change(rig, *labels):
    return all(
        rig.call(ChangeState, "change_state", transition=Transition(label=label)).success
        for label in labels
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly_and_the_next_start_is_warm(rig, number):
    rig.start(calibration_file="c.npz", command=NODE)
    publisher = rig.publisher(CLOUD)
    assert play(rig, publisher, [0])["status"].min() == 2
    play(rig, publisher, range(1, 40))
    locks = [file.path for file in psutil.Process(rig.process.pid).open_files()]
    segments = [path for path in locks if re.fullmatch(r"/dev/shm/fast\w+_[0-9a-f]{16}_el", path)]
    assert rig.stop(number) == 0
    assert "Traceback" not in rig.log
    assert segments
    assert not [path for path in segments if os.path.exists(path)]
    rig.start(calibration_file="c.npz")
    rig.status("calibration", OK, "started from")
    assert play(rig, rig.publisher(CLOUD), [0])["status"].max() == 0


def test_a_signal_while_compiling_ends_it_cleanly(rig, tmp_path):
    rig.start(command=NODE, env={"NUMBA_CACHE_DIR": str(tmp_path / "empty")})
    rig.wait(lambda: rig.peer.count_publishers(f"{rig.namespace}/conformal/regions"))
    assert (rig.stop(), "Traceback" in rig.log, "active" in rig.log) == (0, False, False)


def test_a_kill_during_a_save_leaves_a_warm_restart(own_domain, rig, tmp_path):
    rig.start(calibration_file="c.npz", save_period=0.05)
    publisher = rig.publisher(CLOUD)
    play(rig, publisher, range(40))
    assert rig.call(Trigger, "save_calibration").success
    rig.idle(0.5)
    os.mkfifo(tmp_path / ".c.npz.partial")  # so that the next save hangs halfway
    pipe = os.open(tmp_path / ".c.npz.partial", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
    play(rig, publisher, [40])
    rig.wait(lambda: select.select([pipe], [], [], 0)[0])
    assert play(rig, publisher, range(41, 50))["status"].max() == 0  # messages do not wait for it
    assert rig.stop(signal.SIGKILL) == -signal.SIGKILL
    torn = os.read(pipe, 4096)
    os.close(pipe)
    (tmp_path / ".c.npz.partial").unlink()
    (tmp_path / ".c.npz.partial").write_bytes(torn)

    rig.start(calibration_file="c.npz")
    rig.status("calibration", OK, "started from")
    assert play(rig, rig.publisher(CLOUD), [0])["status"].max() == 0
    assert rig.call(Trigger, "save_calibration").success


@pytest.mark.parametrize("problem", ["damaged", "horizon", "someone else"])
def test_a_file_that_is_not_ours_is_kept_and_the_next_start_is_warm(rig, tmp_path, problem):
    file, good = tmp_path / "c.npz", (needs.ROOT / "test/data/calibration_v1.npz").read_bytes()
    file.write_bytes(good[:500] if problem == "damaged" else good)
    rig.start(calibration_file=file, horizon=2 if problem == "horizon" else 3)
    publisher = rig.publisher(CLOUD)
    if problem == "someone else":
        file.write_bytes(b"theirs")
    before = file.read_bytes()
    play(rig, publisher, range(40))
    saved = rig.call(Trigger, "save_calibration")
    (side,) = tmp_path.glob("c.*.npz")
    assert (saved.success, str(file) in saved.message, str(side) in saved.message) == (True,) * 3
    rig.status("calibration", WARN if problem == "someone else" else ERROR, problem)
    assert rig.stop() == 0
    rig.start(calibration_file=file, horizon=2 if problem == "horizon" else 3)
    rig.status("calibration", ERROR, f"Started from {side}")
    assert play(rig, rig.publisher(CLOUD), [0])["status"].max() == 0
    assert (rig.stop(), file.read_bytes()) == (0, before)
    assert sorted(tmp_path.glob("*.npz")) == sorted([file, side])


def test_a_file_without_the_grown_objects_is_named_before_any_message(rig, tmp_path):
    file = shutil.copy(needs.ROOT / "test/data/calibration_v1.npz", tmp_path)
    rig.start(calibration_file=file, grown_objects_lead=3)
    rig.status("calibration", WARN, "no calibration for the grown_objects")
    play(rig, rig.publisher(CLOUD), range(20))
    values = rig.status("coverage car, moving (grown_objects)", WARN, "fallback")
    assert float(values["fallback_share"]) == 1


def test_the_scale_parameter_follows_the_file_at_each_configuration(rig, tmp_path):
    def scale():
        return rig.call(GetParameters, "get_parameters", names=["scale"]).values[0].string_value

    file = shutil.copy(needs.ROOT / "test/data/calibration_v1.npz", tmp_path)
    rig.start("--params-file", str(needs.ROOT / "config/default.yaml"), calibration_file=file)
    rig.status("calibration", OK, "started from")
    assert (scale(), rig.set("alpha", 0.2).successful) == ("learned", True)
    assert change(rig, "deactivate", "cleanup")
    (tmp_path / file).unlink()
    assert change(rig, "configure")
    assert scale() == "network"


def test_the_horizon_parameter_follows_the_file_or_else_the_step(rig, tmp_path):
    def horizon():
        return rig.call(GetParameters, "get_parameters", names=["horizon"]).values[0].double_value

    rig.start(autostart=False, step=0.2)
    assert horizon() == 3.4
    file = shutil.copy(needs.ROOT / "test/data/calibration_v1.npz", tmp_path)
    assert rig.set("step", 0.5).successful
    assert rig.set("calibration_file", file).successful
    assert change(rig, "configure")
    assert (horizon(), rig.set("alpha", 0.2).successful) == (3.0, True)
    assert change(rig, "cleanup")
    assert rig.set("calibration_file", "none").successful
    assert rig.set("step", 0.4).successful
    assert change(rig, "configure")
    assert horizon() == 3.6


def test_a_status_that_no_longer_applies_turns_ok(rig):
    rig.start(autostart=False)
    rig.status("state", WARN, "not configured")
    assert change(rig, "configure", "activate")
    rig.status("state", OK, "active")
    play(rig, rig.publisher(CLOUD), range(20))
    rig.status("coverage car, moving", WARN, "fallback")
    assert rig.call(Trigger, "reset_calibration").success
    rig.status("coverage car, moving", OK, "no longer applies")
    rig.status("input", ERROR, "silent")
    assert change(rig, "deactivate")
    rig.status("input", OK, "no longer applies")


def test_saving_keeps_the_parts_that_the_node_does_not_use(rig, tmp_path):
    file = shutil.copy(needs.ROOT / "test/data/calibration_v1.npz", tmp_path)
    before = calibration_file.load(tmp_path / file)
    rig.start(calibration_file=file)
    play(rig, rig.publisher(CLOUD), range(40))
    assert rig.stop() == 0
    after = calibration_file.load(tmp_path / file)
    assert after["regions"].arrays["counts"].sum() == before["regions"].arrays["counts"].sum() + 100
    assert (
        after["regions_split"].arrays["scores"] == before["regions_split"].arrays["scores"]
    ).all()


def test_a_reset_reaches_the_file_even_before_any_message(rig, tmp_path):
    file = shutil.copy(needs.ROOT / "test/data/calibration_v1.npz", tmp_path)
    rig.start(calibration_file=file)
    rig.status("calibration", OK, "started from")
    assert rig.call(Trigger, "reset_calibration").success
    assert rig.stop() == 0
    assert not len(calibration_file.load(tmp_path / file)["regions"].arrays["scores"])


def test_alpha_changes_live_other_changes_are_refused_and_reset_forgets(rig):
    rig.start()
    publisher = rig.publisher(CLOUD)
    before = play(rig, publisher, range(100))
    assert rig.set("alpha", 0.4).successful
    after = play(rig, publisher, [100])
    assert (after["status"].max(), after["alpha"][0]) == (0, pytest.approx(0.4))
    assert after["half_length"].mean() < 0.85 * before["half_length"].mean()
    for name, value, reason in [
        ("horizon", 2, "clean it up first"),
        ("alpha", "much", "must be a number"),
        ("alpha", 95.0, "range"),
    ]:
        result = rig.set(name, value)
        assert (result.successful, reason in result.reason) == (False, True)
    assert not rig.call(Trigger, "save_calibration").success
    assert rig.call(Trigger, "reset_calibration").success
    assert play(rig, publisher, [101])["status"].min() == 2


def test_a_manager_can_take_it_through_its_states(rig):
    rig.start(autostart=False)
    assert rig.call(GetState, "get_state").current_state.label == "unconfigured"
    assert rig.set("horizon", 1).successful
    assert change(rig, "configure")
    rig.status("state", WARN, "not active")
    assert change(rig, "activate")
    configure = Transition(id=Transition.TRANSITION_CONFIGURE)
    assert not rig.call(ChangeState, "change_state", transition=configure).success
    publisher = rig.publisher(CLOUD)
    assert play(rig, publisher, range(20))["t"].max() == 1
    assert change(rig, "deactivate")
    rig.wait(lambda: not publisher.get_subscription_count())
    assert change(rig, "activate")
    assert play(rig, rig.publisher(CLOUD), [0])["status"].max() == 0
    assert change(rig, "deactivate", "cleanup")
    assert rig.set("prediction_topics", ["not a name"]).successful
    assert not change(rig, "configure")
    rig.status("state", ERROR, "not a valid topic name")
    assert change(rig, "shutdown")
    assert rig.stop() == 0


def test_a_file_means_live_what_it_means_offline(rig, tmp_path):
    lines = [
        "conformal:",
        " ros__parameters:",
        "  horizon: 2",
        "  alpha: 1e-2",
        "  shape: Box",
        "  speed_bands: [5, 7.5]",
    ]
    (tmp_path / "my.yaml").write_text("\ufeff" + "\r\n".join([*lines, "  use_sim_time: true"]))
    rig.start("--params-file", "my.yaml")
    horizon, alpha, shape, bands, simulated = rig.call(
        GetParameters,
        "get_parameters",
        names=["horizon", "alpha", "shape", "speed_bands", "use_sim_time"],
    ).values
    assert (horizon.double_value, alpha.double_value, shape.string_value) == (2.0, 0.01, "box")
    assert (list(bands.double_array_value), simulated.bool_value) == ([5, 7.5], True)
    (described,) = rig.call(DescribeParameters, "describe_parameters", names=["alpha"]).descriptors
    assert (described.description, described.floating_point_range[0].to_value) == (
        "Allowed miss rate.",
        0.9,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "alpah:=0.05"], "did you mean 'alpha'"),
        (["--params-file", "absent.yaml"], "absent.yaml: No such file"),
        (
            ["-p", "adaptation:=frozen", "-p", "calibration_file:=absent"],
            "cannot read the calibration",
        ),
    ],
)
def test_a_bad_start_says_why_and_exits(rig, arguments, message):
    rig.start(*arguments)
    assert (rig.process.wait(180), "Traceback" in rig.log) == (2, False)
    assert message in rig.log


def test_no_kernel_is_compiled_or_loaded_after_the_warm_up():
    script = [sys.executable, "-m", "support.count_compilations"]
    during, after = map(int, subprocess.check_output(script, cwd=needs.ROOT / "test").split())
    assert (during > 10, after) == (True, 0)
