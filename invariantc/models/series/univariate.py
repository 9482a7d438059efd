"""An autoregression for each entry of a series, in levels or in differences, by Burg's method.

Partial autocorrelations between -1 and 1 make a stable recursion, whatever they are. So they can
be shrunk freely: each entry's towards the mean of all entries, and that mean towards 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.runtime.jit import compiled_sums

_LONGEST_ORDER = 53  # which spans two days of hours, or a year of weeks
_STEPS_AN_ORDER = 4  # Box and Jenkins's rule: estimate autocorrelations up to a quarter of a series
_LEAST_GAIN = 1e-3  # of the error variance, for each lag: less does not repay its cost in time
_AKAIKE = 2  # the price of a parameter, in variances of its estimate
_FURTHEST_SHIFT = 2  # standard errors; an entry that is unlike the others keeps its own dynamics


@dataclass(frozen=True)
class EntryAutoregressions:
    """Of the centred entries or, if there is a ``drift``, of their differences less that drift.

    ``partial`` holds their partial autocorrelations, with the lag along axis 0.
    """

    partial: Floats
    drift: Floats | None = None

    @property
    def memory(self) -> int:
        """How many earlier steps it reads."""
        return len(self.partial) + (self.drift is not None)

    def following(self, past: Floats) -> Floats:
        """The expected steps. A short past gets the best recursion of its own length."""
        is_whole = len(past) == self.memory
        weights, constant = self._whole_filter if is_whole else self._filter(len(past))
        expected: Floats = (weights[:, np.newaxis] * past).sum(axis=0) + constant
        return expected

    @cached_property
    def _whole_filter(self) -> tuple[Floats, Floats | float]:
        return self._filter(self.memory)

    def _filter(self, lags: int) -> tuple[Floats, Floats | float]:
        if self.drift is None or not lags:
            return levinson(self.partial[:lags]), 0.0
        changes = levinson(self.partial[: lags - 1])
        weights = np.diff(changes, axis=0, prepend=-1, append=0)
        return weights, self.drift * (1 - changes.sum(axis=0))


def levinson(partial: Floats) -> Floats:
    """The coefficients of the autoregression that has these partial autocorrelations.

    Examples
    --------
    >>> levinson(np.array([0.5, -0.5])).tolist()
    [0.75, -0.5]
    """
    coefficients = partial.copy()
    for lag in range(1, len(partial)):
        coefficients[:lag] -= partial[lag] * coefficients[:lag][::-1]
    return coefficients


def burg(series: Floats, most: int, is_centred: bool) -> Floats:
    """Shrunken partial autocorrelations, up to the order that Akaike's criterion picks.

    ``is_centred`` says that the series' own mean was taken off, which biases them.
    """
    forward, backward = (np.array(series.reshape(len(series), -1), order="C") for _ in range(2))
    found, gains = np.zeros((most, forward.shape[1])), np.zeros(most + 1)
    _lattice(forward, backward, is_centred, found, gains[1:])
    order = int(np.argmax(np.cumsum(gains)))
    return found[:order].reshape(order, *series.shape[1:])


@compiled_sums
def _lattice(
    forward: Floats, backward: Floats, is_centred: bool, found: Floats, gains: Floats
) -> None:
    """Burg's lattice, in place. At a lag, ``forward[t + lag]`` goes with ``backward[t]``."""
    steps, size = forward.shape
    floors, last, scales = np.zeros(size), np.zeros(size), np.zeros(size)
    for t in range(steps):
        for k in range(size):
            floors[k] += FIT_ROUNDING * forward[t, k] ** 2
    for lag in range(1, len(found) + 1):
        powers, own, count = np.zeros(size), np.zeros(size), steps - lag
        for t in range(count + 1):  # the errors at the last lag's coefficients
            ahead, behind = forward[t + lag - 1], backward[t]
            for k in range(size):
                ahead[k], behind[k] = ahead[k] - last[k] * behind[k], behind[k] - last[k] * ahead[k]
            if t:
                behind = backward[t - 1]
                for k in range(size):
                    powers[k] += (ahead[k] ** 2 + behind[k] ** 2) / 2
                    own[k] += ahead[k] * behind[k]
        varying = 0
        for k in range(size):
            scales[k] = 1 / powers[k] if powers[k] > floors[k] else 0.0
            own[k], varying = min(max(own[k] * scales[k], -1), 1), varying + (scales[k] > 0)
        if not varying:
            return
        # Entries may be correlated, so the error of their mean comes from the sums of each step.
        total = squares = 0.0
        for t in range(count):
            ahead, behind, by_step = forward[t + lag], backward[t], 0.0
            for k in range(size):
                by_step += ahead[k] * behind[k] * scales[k]
            total, squares = total + by_step, squares + by_step**2
        spread = max(squares - total**2 / count, 0) / varying**2
        last = found[lag - 1]
        gains[lag - 1] = _shrink(own, scales, count, is_centred, spread, last) - _LEAST_GAIN


@compiled_sums
def _shrink(
    own: Floats, scales: Floats, count: int, is_centred: bool, spread: float, found: Floats
) -> float:
    """Empirical Bayes estimates, and the part of the error variance that they should remove.

    Entries with a scale of 0 are left out. ``spread`` is the variance of the mean of the others'
    estimates, were they all 0.
    """
    variances, varying, mean, square, noise = np.zeros(len(own)), 0, 0.0, 0.0, 0.0
    for k in range(len(own)):
        if scales[k]:
            variances[k] = (1 - own[k] ** 2) / count
            own[k] += is_centred * variances[k]
            mean, square, noise = mean + own[k], square + own[k] ** 2, noise + variances[k]
            varying += 1
    mean, square, noise = mean / varying, square / varying, noise / varying
    shared = spread * count * noise
    centre = mean - _AKAIKE * shared / mean if mean**2 > _AKAIKE * shared else 0.0
    between = max(square - centre * (2 * mean - centre) - noise, 0) if varying > 1 else 0.0
    gain = 0.0
    for k in range(len(own)):
        if scales[k]:
            kept = between / (between + variances[k] + FIT_ROUNDING)
            reach = _FURTHEST_SHIFT * np.sqrt(variances[k])
            shift = min(max((1 - kept) * (centre - own[k]), -reach), reach)
            found[k] = min(max(own[k] + shift, -1), 1)
            gain += found[k] * (2 * own[k] - found[k]) - _AKAIKE * kept * variances[k]
    return gain / varying - _AKAIKE * shared * (centre != 0)


def baselines(
    series: Floats, like: Mapping[str, EntryAutoregressions] | None = None
) -> dict[str, EntryAutoregressions]:
    """By name, the forecasts that treat each entry of a centred series alone.

    With ``like``, a fit to a longer stretch, they are those that it has, at no higher orders.
    """
    changes, nothing = np.diff(series, axis=0), np.zeros(series.shape[1:])
    drift = changes.mean(axis=0)
    found = {
        "mean": EntryAutoregressions(series[:0]),
        "last value": EntryAutoregressions(series[:0], nothing),
    }
    for name, values, slope in (
        ("levels", series, None),
        ("differences", changes, nothing),
        ("differences with drift", changes - drift, drift),
    ):
        if like is not None and name not in like:
            continue
        most = min(max(len(values) // _STEPS_AN_ORDER, 1), _LONGEST_ORDER, len(values) - 2)
        most = max(most if like is None else min(most, len(like[name].partial)), 0)
        partial = burg(values, most, is_centred=slope is not nothing)
        if like is not None or len(partial) or slope is drift:  # else it is one of the first two
            found[name] = EntryAutoregressions(partial, slope)
    return found
