"""The parameters and the processes of Nav2 and of our node."""

import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any

import psutil
import yaml
from ament_index_python import get_package_prefix, get_package_share_path

PATIENCE = 60.0  # wall seconds that any answer may take
_PROGRAMS = {
    "controller_server": "nav2_controller/controller_server",
    "planner_server": "nav2_planner/planner_server",
    "conformal_filter_info_server": "nav2_map_server/costmap_filter_info_server",
}


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict):
            _merge(base.setdefault(key.removeprefix("/**/"), {}), value)
        else:
            base[key] = value


def parameters(*changes: Path | dict[str, Any]) -> dict[str, Any]:
    """Nav2's stock parameters, then some changes, and last the robot's.

    Our node runs if a change has a section for it.
    """
    merged: dict[str, Any] = {}

    def apply(change: Path | dict[str, Any]) -> None:
        _merge(merged, yaml.safe_load(change.read_text()) if isinstance(change, Path) else change)

    for change in (get_package_share_path("nav2_bringup") / "params/nav2_params.yaml", *changes):
        apply(change)
    has_node = "conformal" in merged
    apply(Path(__file__).with_name("robot.yaml"))
    return {name: values for name, values in merged.items() if has_node or name != "conformal"}


class Process:
    """One node. Without the `library` of benchmarks/lockstep.cpp, nothing waits for it."""

    def __init__(self, name: str, file: Path, library: Path | None) -> None:
        command = [sys.executable, "-m", "conformal_ros", "node", "--ros-args"]
        if name in _PROGRAMS:
            program = _PROGRAMS[name]
            command = [f"{get_package_prefix(program.split('/')[0])}/lib/{program}", "--ros-args"]
            command += ["-r", f"{Path(program).name}:__node:={name}"]
        command += ["--params-file", str(file), "-p", f"use_sim_time:={bool(library)}"]
        self.name, self._preloaded = name, bool(library)
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        env = {"LD_PRELOAD": str(library), "LOCKSTEP_FD": str(theirs.fileno())} if library else {}
        with theirs, file.with_name(f"{name}.log").open("w") as log:
            self.child = psutil.Popen(
                command, env=os.environ | env, stdout=log, stderr=log, pass_fds=[theirs.fileno()]
            )

    def ask(self, verb: str, *words: object) -> int:
        """A request of lockstep.cpp. It raises TimeoutError if that is not met in time."""
        if not self._preloaded:
            return 1
        request = " ".join(map(str, (verb, PATIENCE, *words)))
        self._socket.send(request.encode())
        if not (reply := self._socket.recv(1)) or not reply[0]:
            raise TimeoutError(f"{self.name} did not meet '{request}'; see its log")
        return reply[0]

    def close(self) -> None:
        """Ask first, since a process that is killed leaves its shared memory behind."""
        self._socket.close()  # for which lockstep.cpp interrupts it
        if self.child.poll() is None and not self._preloaded:
            self.child.send_signal(signal.SIGINT)
        for survivor in psutil.wait_procs([self.child], timeout=5)[1]:
            survivor.kill()
