import numba
import numpy as np
import pytest

from conformal_ros.jit import unchecked_kernel
from conformal_ros.jit.simd import LANES, load, store


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_each_lane_of_a_vector_gets_the_result_of_single_numbers(kind):
    @numba.njit
    def combine(rows, weight):
        store(rows, 0, 1, load(rows, 0, 1) + weight * load(rows, 1, 1))

    rows = np.random.default_rng(0).normal(size=(2, LANES + 2)).astype(kind)
    expected = rows.copy()
    expected[0, 1:-1] += kind(0.3) * rows[1, 1:-1]
    combine(rows, kind(0.3))
    assert rows.tobytes() == expected.tobytes()


@pytest.mark.parametrize("later", [(np.arange(4.0)[::2], 2), (np.arange(4.0), 2.5)])
def test_the_tests_notice_other_types_for_an_unchecked_kernel(tmp_path, monkeypatch, later):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    scaled = unchecked_kernel(lambda values, factor: values[1] * factor)
    assert scaled(np.arange(4.0), 2) == 2
    with pytest.raises(TypeError, match="other types"):
        scaled(*later)
