import os

import pytest

from conformal_ros.demo.host import stay_on_this_host

# Before any test, or any process of a test, can start ROS. The demo takes domains up to 100.
stay_on_this_host(domain=101 + os.getpid() % 100)


def pytest_configure(config):
    if config.pluginmanager.has_plugin("hypothesispytest"):  # `colcon test` runs without it
        from hypothesis import settings

        settings.register_profile(
            "seeded", derandomize=True, deadline=None, max_examples=100, database=None
        )
        settings.load_profile("seeded")


@pytest.fixture
def own_domain(monkeypatch):
    """For a test that kills a node. Ask for it before `rig`.

    A killed process leaves Fast DDS's shared-memory ports behind. Some 50 node starts later,
    discovery in that domain stops working.
    """
    monkeypatch.setenv("ROS_DOMAIN_ID", str(201 + os.getpid() % 30))


@pytest.fixture
def ros():
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    assert os.environ["FASTDDS_DEFAULT_PROFILES_FILE"].endswith("host_only.xml")
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def rig(ros, tmp_path):
    from support.rig import Rig

    with Rig(tmp_path, command=None) as rig:
        yield rig


@pytest.fixture(scope="session")
def autoware():
    """Autoware's message classes, with real type support."""
    from support import needs, type_support

    needs.program("cmake")
    return type_support.messages()


@pytest.fixture
def cli(capsys):
    """Runs `conformal-ros` in this process. Returns its exit code and all that it printed."""
    from conformal_ros.cli import main

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, "".join(capsys.readouterr())

    return run
