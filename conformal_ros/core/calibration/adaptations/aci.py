"""`adaptation: aci`: adaptive conformal inference (Gibbs and Candès), which moves alpha itself."""

from conformal_ros.config.settings import Settings
from conformal_ros.core.calibration.adaptations import BaseAdaptation
from conformal_ros.core.calibration.groups import Groups, alpha_of, gain_of
from conformal_ros.core.calibration.quantiles import Quantiles
from conformal_ros.jit import Array, Record, kernel


class Adaptation(BaseAdaptation):
    def __init__(self, quantiles: Quantiles, settings: Settings, method: Record) -> None:
        super().__init__(quantiles, settings, method)
        self.state = {"alpha_shift": self.alpha_shift}

    def learn(self, feedback: Array, groups: Groups) -> None:
        _learn(feedback, groups.records, self.alpha_shift, self.method)


@kernel
def _learn(items: Array, groups: Array, alpha_shift: Array, method: Record) -> None:
    for feedback in items:
        alpha = alpha_of(method, feedback.group) / method.shares
        gain = alpha * gain_of(groups[feedback.group], method)
        alpha_shift[feedback.group, feedback.threshold] += gain * (
            alpha * feedback.weight - feedback.miss
        )
