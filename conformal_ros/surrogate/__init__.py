"""Honest error bars on a model of any costly function. docs/surrogate.md gives the guarantees."""

from conformal_ros.surrogate.full_conformal import full_conformal_kernel, full_conformal_ridge
from conformal_ros.surrogate.gaussian_process import ConformalGP, GaussianCheck
from conformal_ros.surrogate.jackknife import JackknifePlus
from conformal_ros.toolbox.regression import Interval

__all__ = [
    "ConformalGP",
    "GaussianCheck",
    "Interval",
    "JackknifePlus",
    "full_conformal_kernel",
    "full_conformal_ridge",
]
