import importlib.util

import pytest


@pytest.fixture(scope="session", autouse=True)
def _nav2():
    if not importlib.util.find_spec("nav2_msgs"):
        pytest.skip("Nav2 is in no Python registry")
