"""Nodes that are forked from a process which has loaded the kernels, and so start at once.

`python -m support.warm_node` is that process. For each request on its input, it prints the pid of a
new node, and later its exit code.
"""

import atexit
import functools
import gc
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path


class WarmNode:
    """What the rig uses of `Popen`. `env` has the variables that count only at a start."""

    def __init__(self, arguments, env, folder):
        self._parent, self._code = _parent(json.dumps(env)), None
        request = json.dumps([[*map(str, arguments)], os.environ["ROS_DOMAIN_ID"], str(folder)])
        self._parent.stdin.write(f"{request}\n".encode())
        self.pid = int(self._parent.stdout.readline())

    def poll(self, seconds=0):
        if self._code is None and select.select([self._parent.stdout], [], [], seconds)[0]:
            self._code = int(self._parent.stdout.readline())
        return self._code

    def wait(self, seconds):
        assert self.poll(seconds) is not None, "the node does not exit"
        return self._code

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.wait(30)


@functools.cache
def _parent(env):
    env = os.environ | json.loads(env)
    env["PYTHONPATH"] = f"{Path(__file__).parents[1]}{os.pathsep}{env.get('PYTHONPATH', '')}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    parent = subprocess.Popen([sys.executable, "-m", __name__], env=env, **pipes)
    atexit.register(parent.communicate)
    return parent


def _serve():
    import conformal_ros.node.main  # noqa: F401
    from conformal_ros import Settings, cli
    from conformal_ros.node import diagnostics, warm_up

    warm_up.warm_up(Settings(keepout_lead=1, calibration_file="c", plan_topic="p"))
    diagnostics.PERIOD = 0  # at every tick, so that a test need not wait a second for a status
    for line in sys.stdin:
        arguments, os.environ["ROS_DOMAIN_ID"], folder = json.loads(line)
        if not (pid := os.fork()):
            os.chdir(folder)
            for stream in (1, 2):
                os.dup2(os.open("node.log", os.O_WRONLY | os.O_APPEND), stream)
            code = cli.main(["node", *arguments])
            sys.stdout.flush()
            for number in (signal.SIGINT, signal.SIGTERM):  # their handler holds the node
                signal.signal(number, signal.SIG_IGN)
            gc.collect()  # DDS frees its shared memory with its last object
            os._exit(code)  # ROS's tracing library would wait for threads that a fork lacks
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
