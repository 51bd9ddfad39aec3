import numba
import numpy as np

from conformal_ros.jit.dispatch import Remembering


def test_each_kind_of_argument_gets_machine_code_of_its_own_once(monkeypatch):
    second = Remembering(numba.njit(lambda arrays, factor: arrays[0][1] * factor))
    values = np.arange(4.0)
    cases = [(values, 2), (values[::2], 2), (values.astype("f4"), 2), (values, 2.5)]
    assert [second((array,), factor) for array, factor in cases] == [2, 4, 2, 2.5]
    monkeypatch.delattr(numba, "typeof")
    assert second((values + 1,), 3) == 6


def test_a_kernel_can_call_it():
    double = Remembering(numba.njit(lambda x: 2 * x))
    assert numba.njit(lambda x: double(x) + 1)(3) == 7
