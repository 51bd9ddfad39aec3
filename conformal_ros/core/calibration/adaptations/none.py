"""`adaptation: none`: the rolling window alone."""

from conformal_ros.core.calibration.adaptations import BaseAdaptation

Adaptation = BaseAdaptation
