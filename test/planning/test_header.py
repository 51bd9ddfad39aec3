"""The C++ header, compiled, against the Python reader."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from conformal_ros import Ego, RegionReader, Regions
from conformal_ros.core.data.regions import spread_by_alpha
from support import needs
from support.shapes import random_tubes, table

MODES = {"mode": 1, "name": 0}, {"mode": 2, "flags": 4, "name": 0}
EXTRAS = [{}, *MODES, *[{"status": 2}, {"spread": 0.6}, {}] * 3]
TUBES = [a | b for a, b in zip(random_tubes(np.random.default_rng(0), 12), EXTRAS, strict=True)]
TUBES = [t | {"body_width": t["body_length"]} if t["flags"] == 16 else t for t in TUBES]
TABLE, LEADS = table(100, *TUBES), [0, 0.3, 1, 1.5, 2]


def build(folder, body):
    """A program in which `table` is TABLE. It gives the numbers that it prints."""
    rows = TABLE.rows
    fields = "".join(f'field("{name}", {at});' for name, (_, at) in rows.dtype.fields.items())
    (folder / "main.cpp").write_text(f"""
        #include <iostream>
        #include <conformal_ros/regions.hpp>
        int main() {{
          sensor_msgs::msg::PointCloud2 table;
          auto field = [&](const char * name, int offset) {{
            table.fields.emplace_back().set__name(name).set__offset(offset);
          }};
          {fields}
          bool has_spread;
          std::cin >> has_spread;
          if (!has_spread) {{table.fields.pop_back();}}
          table.header.stamp.sec = 100;
          table.set__height(1).set__width({len(rows)}).set__point_step({rows.itemsize});
          table.data = {{{",".join(map(str, rows.tobytes()))}}};
          {body}
        }}""")
    headers = [needs.ROOT / "include", *Path(sys.prefix, "include").glob("*/")]
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", *(f"-I{path}" for path in headers)]
    subprocess.run([needs.program("c++"), *flags, "main.cpp"], cwd=folder, check=True)

    def run(*numbers):
        text = " ".join(map(str, numbers))
        done = subprocess.run([folder / "a.out"], input=text, capture_output=True, text=True)
        assert done.returncode == 0
        return np.array(done.stdout.split(), float)

    return run


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """From now, an ego, and each step's time and pose, to each step's clearances, and then:

    the risk, the probability, its agent and step, and it again without agent 0 and followers.
    """
    run = build(
        tmp_path_factory.mktemp("header"),
        """
        double now, when;
        conformal::Ego ego;
        std::cin >> now >> ego.length >> ego.width >> ego.radius;
        std::vector<std::vector<conformal::Region>> steps;
        std::vector<conformal::Pose> poses;
        for (conformal::Pose p; std::cin >> when >> p.x >> p.y >> p.yaw;) {
          const auto regions = conformal::regions_at(table, now, when);
          if (!regions) {return 0;}
          steps.push_back(*regions);
          poses.push_back(p);
          std::cout << conformal::clearance(*regions, p, ego) << ' '
                    << conformal::clearance(*regions, p.x, p.y) << ' ';
        }
        const auto found = conformal::contact(steps, poses, ego);
        std::cout << conformal::risk(steps, poses, ego) << ' ' << found.probability << ' '
                  << int(found.agent[0]) << ' ' << found.step << ' ';
        conformal::leave_out(steps, [&](const conformal::Region & r) {
          return r.id[0] == '0' || conformal::follows(r, poses, ego);
        });
        std::cout << conformal::contact_probability(steps, poses, ego);""",
    )
    return lambda now, ego, steps, spread=True: run(int(spread), now, *ego, *np.ravel(steps))


@pytest.fixture(scope="module")
def as_the_critic(tmp_path_factory):
    """From the table's frame, four corners or more, and poses at LEADS, to what the critic asks."""
    return build(
        tmp_path_factory.mktemp("critic"),
        """
        conformal::Pose frame;
        std::size_t corners;
        std::cin >> frame.x >> frame.y >> frame.yaw >> corners;
        std::vector<conformal::Vector> footprint(corners);
        for (auto & corner : footprint) {std::cin >> corner;}
        std::vector<conformal::Pose> poses;
        for (conformal::Pose p; std::cin >> p.x >> p.y >> p.yaw;) {poses.push_back(p);}
        conformal::Steps steps;
        for (const double lead : {0.0, 0.3, 1.0, 1.5, 2.0}) {
          steps.push_back(*conformal::regions_at(table, 100.1, 100 + lead));
          conformal::transform(steps.back(), frame);
        }
        const auto [ego, centre] = conformal::body_around(footprint);
        std::cout << ego.length << ' ' << ego.width << ' ' << ego.radius << ' ' << centre.real()
                  << ' ' << centre.imag() << ' ' << conformal::passing_time(steps[0], ego, 1.0);
        const auto pose_of = [&](int c, int step) {return poses.at(5 * c + step);};
        for (const double risk : conformal::risks(steps, poses.size() / 5, pose_of, ego)) {
          std::cout << ' ' << risk;
        }""",
    )


@pytest.mark.parametrize(
    ("corners", "ego", "centre"),
    [
        (0.3 * np.exp(2j * np.pi * np.arange(16) / 16), Ego(radius=0.3), (0, 0)),
        ([3 + 1j, 3 - 0.5j, -1 - 0.5j, -1 + 1j], Ego(4, 1.5), (1, 0.25)),
    ],
)
def test_a_batch_in_another_frame_has_the_risks_of_python(as_the_critic, corners, ego, centre):
    (reader := RegionReader()).update(TABLE)
    poses, shift, turn = np.random.default_rng(1).uniform(0, 30, (203, 5, 3)), 4e5 + 5e6j, 2.0
    places = shift + np.exp(1j * turn) * (poses @ [1, 1j, 0])
    moved = np.stack([places.real, places.imag, poses[..., 2] + turn], axis=-1)
    footprint = [len(corners), *(f"({c.real},{c.imag})" for c in corners)]
    found = as_the_critic(1, shift.real, shift.imag, turn, *footprint, *moved.ravel())
    assert found[:5] == pytest.approx([*ego, *centre])
    now, soon = TABLE.tubes[:, 0], TABLE.tubes[:, 1]
    closing = 1 + np.hypot(soon["x"] - now["x"], soon["y"] - now["y"]) / soon["t"]
    passing = (now["body_length"] + ego.width + 2 * ego.radius) / closing
    assert found[5] == pytest.approx(passing.min(), rel=1e-4)
    expected = reader.risk(poses, np.add(100, LEADS), 100.1, ego)
    assert np.count_nonzero(expected > 0.1) > 10
    assert found[6:] == pytest.approx(expected, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("ego", [Ego(radius=0.3), Ego(4, 2), Ego(1, 0.5, 0.2)])
@pytest.mark.parametrize("has_spread", [True, False])
def test_each_answer_is_that_of_python(ask, ego, has_spread):
    rows = TABLE.rows.copy()
    rows["spread"] = rows["spread"] if has_spread else spread_by_alpha(rows)
    (reader := RegionReader()).update(Regions(TABLE.stamp, "map", rows))
    poses, times = np.random.default_rng(1).uniform(0, 30, (60, 5, 3)), np.add(100, LEADS)
    poses[:, 1] = poses[:, 0]  # so that none reverses
    found = np.array([ask(100.1, ego, np.column_stack([times, p]), has_spread) for p in poses])
    risk, probability, agent, step, without = found[:, 10:].T
    distance = reader.clearance(poses, times, 100.1, ego).distance
    assert distance.min() < 0 < distance.max()
    assert found[:, :10:2] == pytest.approx(distance, abs=0.01)
    from_points = reader.clearance(poses, times, 100.1, Ego(), any_heading=True).distance
    assert found[:, 1:10:2] == pytest.approx(from_points, abs=0.01)

    close, contact = {"rel": 1e-3, "abs": 1e-5}, reader.contact(poses, times, 100.1, ego)
    assert risk == pytest.approx(reader.risk(poses, times, 100.1, ego), **close)
    assert probability == pytest.approx(contact.probability, **close)
    assert agent.tolist() == contact.agent[:, 0].tolist()
    np.testing.assert_array_equal(np.append(times, np.nan)[step.astype(int)], contact.time)
    options = {"ignore": [0], "followers": False}
    expected = [reader.contact_probability([p], times, 100.1, ego, **options)[0] for p in poses]
    assert without == pytest.approx(expected, **close)


@pytest.mark.parametrize(("now", "when"), [(101, 101), (100, 102.1)])
def test_a_stale_table_or_a_time_past_its_horizon_has_no_regions(ask, now, when):
    assert len(ask(now, Ego(), [when, 0, 0, 0])) == 0


@pytest.mark.parametrize("ego", [Ego(radius=0.3), Ego(4, 2)])
def test_it_leaves_out_the_followers_that_python_does(ask, ego):
    (reader := RegionReader()).update(TABLE)
    times, dropped = np.add(100, LEADS), 0
    for tube in TABLE.tubes[3:]:
        start, soon = (tube["x"] + 1j * tube["y"])[:2]
        yaw = np.angle(soon - start)
        for gap, back, spin in [(1, 0, 0), (2.5, 0, 0), (5, 0, 0), (5, 1, 0), (5, 0, 0.5)]:
            places = start + np.exp(1j * yaw) * (gap - back * np.arange(5) // 4)
            poses = np.column_stack([places.real, places.imag, yaw + spin * np.array(LEADS)])
            counted, expected = (
                reader.contact_probability([poses], times, 100.1, ego, ignore=[0], followers=f)[0]
                for f in (True, False)
            )
            found = ask(100.1, ego, np.column_stack([times, poses]))[-1]
            assert found == pytest.approx(expected, rel=1e-3, abs=1e-5)
            dropped += expected < counted - 0.01
    assert dropped
