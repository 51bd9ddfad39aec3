"""When a mask of several sources is drawn. The test calls `update`, as the node's timer does."""

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy

from conformal_ros import Regions, Settings
from conformal_ros.messages.tf import Transforms
from conformal_ros.node.keepout import Keepout
from conformal_ros.node.statuses import ERROR, WARN
from support.shapes import table

PLACES = {"a": 4 + 0j, "b": 4j, "c": -4 + 0j}  # of each source's one agent
BLOCKED, NOBODY = "blocked", ""


def agent(source, seconds=0, **columns):
    place, small = PLACES[source], {"half_length": 0.2, "half_width": 0.2}
    return table(seconds, {"x": [place.real] * 2, "y": place.imag} | small | columns)


def shown(mask):
    """The sources whose agents are in it."""
    if set(mask.data) == {100}:
        return BLOCKED
    info, cells = mask.info, np.reshape(mask.data, (mask.info.height, mask.info.width))
    corner = complex(info.origin.position.x, info.origin.position.y)
    rows, columns = np.nonzero(cells > 0)
    marked = corner + (columns + 1j * rows) * info.resolution
    return "".join(name for name, place in PLACES.items() if (abs(marked - place) < 0.3).any())


@pytest.fixture(params=[{}, {"robot_speed": 5.0, "robot_frame": "map"}], ids=["swept", "graded"])
def keepout(request, rig):
    """It has had an empty table from each source. The clock stands at 0."""
    rig.peer.set_parameters([Parameter("use_sim_time", value=True)])
    masks = rig.listen(
        OccupancyGrid, "peer/keepout", raw=False, durability=DurabilityPolicy.TRANSIENT_LOCAL
    )
    settings = Settings(keepout_lead=1.0, keepout_cells=100, target_frame="map", **request.param)
    keepout = Keepout(rig.peer, settings, [*PLACES], Transforms())
    rig.wait(lambda: masks, running=False)
    for source in PLACES:
        keepout.show(source, table(0))

    def expect(*wanted):
        """Exactly these masks came next, before that of a silent source."""
        keepout.forget("a")
        rig.wait(lambda: len(masks) > 2 and shown(masks[-1]) == BLOCKED, 30, running=False)
        assert [*map(shown, masks)] == [BLOCKED, NOBODY, *wanted, BLOCKED]

    keepout.expect = expect
    return keepout


def test_a_round_of_messages_gives_one_mask_at_once_with_every_source(keepout):
    for source in "abac":
        keepout.show(source, agent(source))
    keepout.expect("abc")


def test_a_new_agent_waits_for_a_slower_source_only_until_the_next_tick(keepout):
    keepout.show("b", agent("b"))
    keepout.update()
    keepout.update()  # with nothing new
    keepout.show("c", agent("c"))
    keepout.update()
    keepout.expect("b", "bc")


def test_one_stale_source_blocks_the_mask_by_the_next_tick(keepout):
    keepout.show("b", agent("b", seconds=-2))
    keepout.update()
    assert keepout.status().level == ERROR
    assert "regions of b are 2.0 s old" in keepout.status().message
    keepout.expect()


def test_a_mask_that_cannot_be_drawn_forbids_everything(keepout):
    lacking = agent("b").rows[["t", "x"]]
    keepout.show("b", Regions(0, "map", lacking))
    keepout.update()
    assert "could not be drawn" in keepout.status().message
    keepout.expect()


def test_a_mask_that_nobody_hears_never_claims_to_forbid_anything(rig):
    status = Keepout(rig.peer, Settings(keepout_lead=1.0), ["a"], Transforms()).status()
    assert (status.level, "nobody subscribes" in status.message) == (WARN, True)
    assert "forbidden" not in status.message
