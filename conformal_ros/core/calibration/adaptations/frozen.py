"""`adaptation: frozen`: split conformal prediction. The windows come from a file, and stay."""

from conformal_ros.core.calibration.adaptations import BaseAdaptation

Adaptation = BaseAdaptation
