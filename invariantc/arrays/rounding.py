"""What counts as rounding: relative errors in float64, by how many operations lie behind them."""

from typing import Any

import numpy as np

SUM_ROUNDING = 1e-14
"""Of one long sum, such as a loss or a matrix product: about 50 units of float64's 2.2e-16."""

STEP_ROUNDING = 1e-13
"""Of a step of an iteration, which is a few products and a normalisation: ten times that."""

FIT_ROUNDING = 1e-12
"""Of a whole fit, in which the errors of many steps add up: ten times that again."""

_UNITS = 64  # in the last place, for the few operations by which users prepare their data


def rounding(dtype: np.dtype[Any]) -> float:
    """The relative error that a few operations in ``dtype``, or in float64, can leave."""
    return min(_UNITS * max(epsilon(dtype), float(np.finfo(np.float64).eps)), 0.01)


def epsilon(dtype: np.dtype[Any]) -> float:
    """The relative spacing of a type's numbers. Integers are exact."""
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0
