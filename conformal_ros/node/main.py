"""The node's process: arguments, signals and the executor."""

import gc
import os
import signal
from argparse import Namespace

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from conformal_ros.errors import InputError
from conformal_ros.node.conformal_node import ConformalNode
from conformal_ros.node.parameters import split_arguments


def run(args: Namespace) -> int:
    given, for_ros = split_arguments(args.ros_args)
    node: ConformalNode | None = None
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True
        if node is None or node.compiling:  # that cannot be interrupted, and nothing is lost
            os._exit(0)

    # rclpy's own handlers would close the context before the last outputs are published.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        rclpy.init(
            args=["conformal_node", *for_ros], signal_handler_options=SignalHandlerOptions.NO
        )
    except RuntimeError as error:
        raise InputError(f"ROS refuses the arguments: {error}") from error
    try:
        node = ConformalNode(given)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        node.start()
        while not stopping:
            executor.spin_once()  # the node's timer wakes it, so signals are seen
    finally:
        if node:
            node.close()
            node.destroy_node()
        rclpy.shutdown()
        gc.unfreeze()  # or the DDS participant is never collected, and leaves its shared memory
    return 0
