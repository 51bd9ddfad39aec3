"""One more region for a vehicle that stands: a narrow box over all the ground that it could reach.

Setting off is too rare to learn, and falls among the allowed misses of the vehicles that stay. The
box is not calibrated, and the other regions are calibrated as if it were not there.
"""

import math

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.frame import is_angle
from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import NO_TRACK, SETTING_OFF, Batch, region_of
from conformal_ros.core.data.regions import SETTING_OFF_SPREAD
from conformal_ros.core.tracking.tracks import FORWARDS
from conformal_ros.jit import Array, Record, inlined, outlined

STANDING, _REVERSING = 1.5, 0.3  # m/s
_FIRST, _LAST = CLASSES.index("car"), CLASSES.index("motorcycle")
_SLACK, _HALF_WIDTH, _SPREAD = 0.2, 0.15, 0.07  # metres, metres, and metres for each metre driven
_USUAL_SHARE, _PRIOR_COUNT = 0.03, 1000  # how often it is needed, until a group has its own count


@inlined
def is_vehicle(label: int) -> bool:
    return _FIRST <= label <= _LAST


@inlined
def may_set_off(agent: Record, method: Record) -> bool:
    vehicle = is_vehicle(agent.label) and is_angle(agent.yaw)
    fast = agent.vx * agent.vx + agent.vy * agent.vy >= STANDING**2
    return vehicle and not fast and method.set_off_acceleration > 0


@outlined
def place_setting_off(
    batch: Batch, prediction: Record, motions: Array, group: Record, method: Record
) -> None:
    """Its `probability` is the share of the group's predictions that it alone has held.

    A vehicle that is reversing, or has not lately been seen driving, may go backwards too: at up
    to `STANDING`, or as fast as it has been seen to go.
    """
    cos, sin = math.cos(prediction.heading), math.sin(prediction.heading)
    share = (group.set_off + _USUAL_SHARE * _PRIOR_COUNT) / (group.stood + _PRIOR_COUNT)
    top = region_of(batch, prediction, 0, 0)
    way = (top.x - top.shift_x - prediction.x) * cos + (top.y - top.shift_y - prediction.y) * sin
    forwards, backwards = (prediction.speed, 0.0) if way >= 0 else (0.0, prediction.speed)
    fastest = 0.0 if prediction.track == NO_TRACK else motions[prediction.track].top_speed
    reversing = 0.0 if fastest > FORWARDS and backwards < _REVERSING else max(fastest, STANDING)
    for step in range(method.steps):
        region, lead = region_of(batch, prediction, step, SETTING_OFF), lead_of(method, step)
        gained, cap = method.set_off_acceleration * lead / 2, method.top_speed[prediction.label]
        ahead = lead * min(forwards + gained, cap)
        behind = lead * min(backwards + gained, cap, reversing, FORWARDS)
        middle = (ahead - behind) / 2
        region.x, region.y = prediction.x + cos * middle, prediction.y + sin * middle
        region.half_length = max((ahead + behind) / 2 + _SLACK, method.min_radius)
        region.half_width = max(_SPREAD * ahead + _HALF_WIDTH, method.min_radius)
        region.cos, region.sin, region.body_yaw = cos, sin, prediction.yaw
        region.probability, region.status, region.spread = (
            share,
            prediction.status,
            SETTING_OFF_SPREAD,
        )
        region.box, region.capped, region.shift_x, region.shift_y = True, False, 0.0, 0.0
