"""The node's ROS parameters. Files are read by our loader, so they mean what they do offline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from conformal_ros.config.parameter_file import read_assignment, read_file, settings_from
from conformal_ros.config.settings import Settings, declaration
from conformal_ros.errors import InputError

Given = Sequence[tuple[str, str]]  # each parameter flag with its argument, in order


def split_arguments(arguments: Sequence[str]) -> tuple[Given, list[str]]:
    """The arguments that give parameters, and the rest."""
    given, rest, words = [], [], iter(arguments)
    for word in words:
        if word not in ("-p", "--param", "--params-file"):
            rest.append(word)
        elif (value := next(words, None)) is None:
            raise InputError(f"{word} needs an argument")
        else:
            given.append((word, value))
    return given, rest


def declare_settings(node: Node, given: Given) -> Settings:
    values: dict[str, Any] = {}
    for flag, argument in given:
        if flag == "--params-file":
            values |= read_file(Path(argument), node.get_fully_qualified_name())
        else:
            values |= read_assignment(argument, node.get_fully_qualified_name())
    settings = settings_from(values)
    for name, value in settings.flat().items():
        node.declare_parameter(name, value, _descriptor(name), ignore_override=True)
    simulated = declaration("autostart").read("use_sim_time", values.get("use_sim_time", False))
    node.set_parameters([Parameter("use_sim_time", value=simulated)])
    return settings


def _descriptor(name: str) -> ParameterDescriptor:
    declared = declaration(name)
    when = "" if declared.live else "changes only while unconfigured"
    descriptor = ParameterDescriptor(
        description=declared.description,
        additional_constraints="; ".join(filter(None, [declared.allowed, when])),
        dynamic_typing=True,  # so that `ros2 param set` may say 3 for 3.0
    )
    if declared.limits and not isinstance(declared.default, tuple):
        low, high = map(declared.kind, declared.limits)
        if declared.kind is int:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
