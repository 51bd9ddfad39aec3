import numpy as np
import pytest

from conformal_ros import agent_ids, agent_name
from conformal_ros.core.data.arrays import frame_from_columns


def read(rows):
    """From rows of name, mode, t and x: each agent's name, its x, and its paths as (t, x)."""
    names, *numbers = zip(*rows, strict=True)
    columns = dict(zip(("mode", "t", "x"), map(np.array, numbers), strict=True))
    frame = frame_from_columns(0, "map", columns | {"id": agent_ids(names), "y": columns["x"]})
    return [
        (
            agent_name(agent["id"]),
            agent["x"],
            [
                frame.points[path["first_point"] :][: path["points"], :2].tolist()
                for path in frame.paths[agent["first_path"] :][: agent["paths"]]
            ],
        )
        for agent in frame.agents
    ]


NAMES = ("z", "8 bytes, then a", "8 bytes, then b")
ROWS = [
    (name, mode, t, 100 * n + 10 * mode + t)
    for n, name in enumerate(NAMES)
    for mode in (0, 1)
    for t in (-1, 0, 2)
]


@pytest.mark.parametrize(
    "key",
    [
        pytest.param(lambda row: row[3], id="in order"),
        pytest.param(lambda row: row[2], id="by time"),
        pytest.param(lambda row: row[1], id="by mode"),
        pytest.param(lambda row: (NAMES.index(row[0]), -row[1]), id="modes backwards"),
        pytest.param(lambda row: (NAMES.index(row[0]), row[1], -row[2]), id="times backwards"),
    ],
)
def test_rows_in_any_order_give_the_same_agents(key):
    assert read(sorted(ROWS, key=key)) == [
        (name, 100 * n, [[[t, 100 * n + 10 * mode + t] for t in (-1, 0, 2)] for mode in (0, 1)])
        for n, name in enumerate(NAMES)
    ]


def test_rows_that_repeat_an_id_mode_and_time_are_a_second_agent():
    rows = [("a", 0, 0, 1), ("a", 0, 1, 2), ("b", 0, 0, 3), ("a", 0, 0, 4), ("a", 0, 1, 5)]
    assert read(rows) == [
        ("a", 1, [[[0, 1], [1, 2]]]),
        ("b", 3, [[[0, 3]]]),
        ("a", 4, [[[0, 4], [1, 5]]]),
    ]


def test_an_agent_whose_times_are_all_unknown_takes_no_row_of_another():
    rows = [("a", 0, np.nan, 1), ("b", 0, -2, 2), ("b", 0, 1, 3), ("c", 0, np.nan, 4)]
    assert [agent[:2] for agent in read(rows)] == [("a", 1), ("b", 3), ("c", 4)]


def test_a_path_has_the_probability_of_its_last_row_that_gives_one():
    columns = {name: np.arange(6.0) for name in ("t", "x", "y")} | {"id": agent_ids("aaaaaa")}
    columns["mode"] = np.array([0, 0, 0, 1, 1, 2])
    columns["probability"] = np.array([1, 0.7, np.nan, 1, 0.3, np.nan])
    probabilities = frame_from_columns(0, "map", columns).paths["probability"]
    np.testing.assert_array_equal(probabilities, [0.7, 0.3, np.nan])
