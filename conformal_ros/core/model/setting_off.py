"""One more region for a vehicle that stands: a narrow box from where it is to where it could be.

Setting off is too rare to learn, and falls among the allowed misses of the vehicles that stay. The
box is not calibrated, and the other regions are calibrated as if it were not there.
"""

import math

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.frame import is_angle
from conformal_ros.core.data.method import lead_of
from conformal_ros.core.data.records import SETTING_OFF, Batch, region_of
from conformal_ros.jit import Record, inlined, outlined

STANDING, _REVERSING = 1.5, 0.5  # m/s
_FIRST, _LAST = CLASSES.index("car"), CLASSES.index("motorcycle")
_SLACK, _HALF_WIDTH, _SPREAD = 0.2, 0.15, 0.07  # metres, metres, and metres for each metre driven
_USUAL_SHARE, _PRIOR_COUNT = 0.03, 1000  # how often it is needed, until a group has its own count


@inlined
def may_set_off(agent: Record, method: Record) -> bool:
    vehicle = _FIRST <= agent.label <= _LAST and is_angle(agent.yaw)
    fast = agent.vx * agent.vx + agent.vy * agent.vy >= STANDING**2
    return vehicle and not fast and method.set_off_acceleration > 0


@outlined
def place_setting_off(batch: Batch, prediction: Record, group: Record, method: Record) -> None:
    """Its `probability` is the share of the group's predictions that it alone has held."""
    cos, sin = math.cos(prediction.heading), math.sin(prediction.heading)
    share = (group.set_off + _USUAL_SHARE * _PRIOR_COUNT) / (group.stood + _PRIOR_COUNT)
    speed = 0.0 if prediction.vx * cos + prediction.vy * sin < -_REVERSING else prediction.speed
    for step in range(method.steps):
        region, lead = region_of(batch, prediction, step, SETTING_OFF), lead_of(method, step)
        reach = speed * lead + method.set_off_acceleration * lead * lead / 2
        reach = min(reach, method.top_speed[prediction.label] * lead)
        region.x, region.y = prediction.x + cos * reach / 2, prediction.y + sin * reach / 2
        region.half_length = max(reach / 2 + _SLACK, method.min_radius)
        region.half_width = max(_SPREAD * reach + _HALF_WIDTH, method.min_radius)
        region.cos, region.sin, region.body_yaw = cos, sin, prediction.yaw
        region.probability, region.status = share, prediction.status
        region.box, region.capped, region.shift_x, region.shift_y = True, False, 0.0, 0.0
