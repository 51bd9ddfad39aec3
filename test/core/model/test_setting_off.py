import numpy as np
import pytest

from conformal_ros import frame_from_arrays
from support.streams import LEADS, engine_of, holds, total, xy

SETTING_OFF = 4


def standing(time, place=0j, yaw=0.7, label="car", speed=0.0):
    course = speed * np.exp(1j * yaw)
    details = {"yaws": [yaw], "labels": [label], "velocities": xy([course])}
    return frame_from_arrays(
        time, ["a"], xy([place]), xy([place + course * LEADS]), LEADS, **details
    )


@pytest.mark.parametrize("acceleration", [1.0, 2.0, 3.5])
def test_the_last_mode_holds_a_vehicle_that_sets_off_at_up_to_the_acceleration(acceleration):
    settings = {} if acceleration == 2 else {"set_off_acceleration": acceleration}
    predicted, extra = engine_of(**settings).step(standing(0)).tubes
    assert (set(predicted["flags"]), set(extra["flags"])) == ({0}, {SETTING_OFF})
    assert (set(extra["mode"]), set(extra["shape"])) == ({1}, {1})
    reach = acceleration * LEADS**2 / 2 * np.exp(0.7j)
    assert all(holds(extra[1:], share * reach).all() for share in (0, 0.3, 1))
    assert not holds(extra[3:], 1.3 * reach[2:]).any()
    assert extra["half_width"].max() < 1.5


@pytest.mark.parametrize(
    ("settings", "agent"),
    [
        ({"set_off_acceleration": 0}, {}),
        ({}, {"yaw": np.nan}),
        ({}, {"label": "pedestrian"}),
        ({}, {"speed": 1.6}),
    ],
)
def test_only_slow_vehicles_with_a_heading_get_it(settings, agent):
    assert len(engine_of(**settings).step(standing(0, **agent)).tubes) == 1


def test_a_heading_that_flips_leaves_the_regions_as_they_are():
    steady, flipping = engine_of(), engine_of()
    for n in range(100):
        expected = steady.step(standing(n / 10)).rows
        rows = flipping.step(standing(n / 10, yaw=0.7 - np.pi * (n % 7 > 3))).rows
        for name in ("x", "y", "half_length", "half_width"):
            assert rows[name] == pytest.approx(expected[name], abs=1e-3)


def test_it_counts_towards_coverage_but_does_not_change_the_calibration():
    engines = engine_of(), engine_of(set_off_acceleration=0)
    for n in range(1200):
        driven = 0.5 * max(n % 200 / 10 - 17, 0) ** 2
        frame = standing(n / 10, (4.5 * (n // 200) + driven) * np.exp(0.7j))
        with_it, without = (engine.step(frame).tubes for engine in engines)
        assert with_it[:1].tobytes() == without.tobytes()
    held = total(engines[0], "set_off")
    assert total(engines[0], "misses") == total(engines[1], "misses") - held
    assert held > 50
    assert with_it["probability"][1, 0] == pytest.approx(
        (held + 30) / (total(engines[0], "stood") + 1000), 0.05
    )


def test_a_wrong_first_heading_is_outvoted():
    engine = engine_of()
    for n in range(5):
        tubes = engine.step(standing(n / 10, 0.001j * n, yaw=0.0 if n else np.pi)).tubes
    assert tubes[-1, -1]["x"] + tubes[-1, -1]["half_length"] > 9


def test_reversing_does_not_lengthen_the_box_ahead():
    still, reversing = (engine_of().step(standing(0, speed=v)).tubes[-1] for v in (0.0, -1.4))
    fronts = [
        (box["x"] + 1j * box["y"]) / np.exp(0.7j) + box["half_length"] for box in (still, reversing)
    ]
    assert fronts[1] == pytest.approx(fronts[0], abs=1e-5)
