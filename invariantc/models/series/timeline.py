"""Where the steps of a labelled series lie in time, since a table may lack some altogether."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.models.samples import samples_with_gaps

# Of a regular grid, the part that times must fill for the rest to count as gaps. Working days fill
# five sevenths, and are a timeline of their own.
_LEAST_FILLED = 0.8
ON_THE_GRID = 0.01  # of a step: the rounding of times that were written with a few decimals


@dataclass(frozen=True)
class Timed:
    """Steps, and the place of each among equally spaced ones."""

    steps: Any
    places: NDArray[np.intp]


def grid_places(times: NDArray[Any] | None) -> NDArray[np.intp] | None:
    """The places of rising numbers or dates on a regular grid, if that has others between them.

    Examples
    --------
    >>> grid_places(np.array([1978, 1979, 1980, 1982, 1983])).tolist()
    [0, 1, 2, 4, 5]
    """
    if times is None or times.dtype.kind not in "iufmM" or len(times) < 3:
        return None
    # Months and years are of unequal lengths, so dates are also counted in months.
    for each in [times, times.astype("M8[M]")] if times.dtype.kind == "M" else [times]:
        elapsed = (each - each[0]).astype(float)
        if not (each[1:] > each[:-1]).all() or not np.isfinite(elapsed[-1]):
            continue
        strides = np.diff(elapsed) / np.diff(elapsed).min()
        is_regular = np.abs(strides - strides.round()).max() < ON_THE_GRID
        if is_regular and len(times) < 1 + strides.round().sum() <= len(times) / _LEAST_FILLED:
            return np.append(0, strides.round().cumsum()).astype(np.intp)
    return None


def evenly_spaced(
    X: Any, shape: tuple[int, ...] | None = None, owner: str = ""
) -> tuple[Floats, NDArray[np.intp] | slice]:
    """The checked series with NaN for every gap, and which of its steps are those of ``X``."""
    if not isinstance(X, Timed):
        return samples_with_gaps(X, shape, owner), slice(None)
    steps = samples_with_gaps(X.steps, shape, owner)
    series = np.full((X.places[-1] + 1, *steps.shape[1:]), np.nan)
    series[X.places] = steps
    return series, X.places
