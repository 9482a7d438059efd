"""Linear recursions that give the next step of a series from the last few.

Time is axis 0 of a series. A *past* has the lag in front of that, with the latest step first.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from invariantc.arrays import Floats, energy_of

_LARGEST_COMPANION = 200  # rows; its eigenvalues then cost about as much as power iteration
_GROWTH_STEPS = 200  # of power iteration, and ten more a lag; the first half is a transient


class Recursion(Protocol):
    """A forecast of one step."""

    @property
    def memory(self) -> int:
        """How many earlier steps it reads."""

    def following(self, past: Floats) -> Floats:
        """The expected steps. Near the start of a series the past has under ``memory`` lags."""


@dataclass(frozen=True)
class FromRest:
    """The recursion of a linear ``function`` of the past, which is 0 before the series starts."""

    function: Callable[[Floats], Floats]
    memory: int

    def following(self, past: Floats) -> Floats:
        """The expected steps."""
        if absent := self.memory - len(past):
            past = np.concatenate([past, np.zeros((absent, *past.shape[1:]))])
        return self.function(past)


def lagged(series: Floats, lags: int) -> Floats:
    """For each step from number ``lags`` on, those before it: lag, then time, then the modes.

    Examples
    --------
    >>> lagged(np.arange(5), 2).tolist()
    [[1, 2, 3], [0, 1, 2]]
    """
    return np.ascontiguousarray(_past_view(series, lags))


def _past_view(series: Floats, lags: int) -> Floats:
    return np.moveaxis(sliding_window_view(series, lags + 1, axis=0), -1, 0)[:lags][::-1]


def one_step_forecasts(recursion: Recursion, series: Floats, start: int = 0) -> Floats:
    """Each step from number ``start`` on, as forecast from those before it."""
    memory = recursion.memory
    pasts = [series[:step][::-1, None] for step in range(start, min(memory, len(series)))]
    if len(series) > memory:
        pasts.append(_past_view(series[max(start - memory, 0) :], memory))
    return np.concatenate([recursion.following(past) for past in pasts])


def continued(recursion: Recursion, histories: Floats, steps: int) -> Floats:
    """The next steps of several series at once, which lie along axis 1."""
    known = len(histories)
    paths = np.concatenate([histories, np.zeros((steps, *histories.shape[1:]))])
    for step in range(known, known + steps):
        paths[step] = recursion.following(paths[max(step - recursion.memory, 0) : step][::-1])
    return paths[known:]


def spectral_radius(recursion: FromRest, shape: tuple[int, ...]) -> float:
    """The factor by which forecasts of steps of this shape grow, in the long run, at each step."""
    memory, size = recursion.memory, math.prod(shape)
    if (rows := memory * size) <= _LARGEST_COMPANION:
        companion = np.eye(rows, k=-size)
        units = np.moveaxis(np.eye(rows).reshape(rows, memory, *shape), 1, 0)
        companion[:size] = recursion.following(units).reshape(rows, size).T
        return float(np.abs(np.linalg.eigvals(companion)).max())
    state = np.random.default_rng(0).standard_normal((memory, 1, *shape))
    logs: list[float] = []
    while len(logs) < _GROWTH_STEPS + 10 * memory:
        state = np.concatenate([state[1:], continued(recursion, state, 1)])
        if not (length := math.sqrt(energy_of(state))):
            return 0.0
        state /= length
        logs.append(math.log(length))
    return math.exp(np.mean(logs[len(logs) // 2 :]))


def damping(recursion: FromRest, shape: tuple[int, ...]) -> Floats:
    """For the coefficients of each lag, a factor that brings all roots into the unit disc."""
    factors: Floats = max(spectral_radius(recursion, shape), 1) ** -np.arange(
        1.0, recursion.memory + 1
    )
    return factors
