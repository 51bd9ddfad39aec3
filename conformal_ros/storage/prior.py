"""The weights that the network starts from. `make prior` trains them."""

from pathlib import Path

import numpy as np

from conformal_ros.jit import Array

PRIOR = Path(__file__).with_suffix(".npy")


def load_prior() -> Array:
    return np.load(PRIOR)  # type: ignore[no-any-return]
