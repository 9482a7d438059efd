"""An autoregression for each entry of a series, in levels or in differences, by Burg's method.

Partial autocorrelations between -1 and 1 make a stable recursion, whatever they are. So they can
be shrunk freely: each entry's towards the mean of all entries, and that mean towards 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats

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
    forward = backward = series.reshape(len(series), -1)
    floor = FIT_ROUNDING * _column_products(forward, forward)
    found, gains = np.zeros((most, forward.shape[1])), np.zeros(most + 1)
    for lag in range(most):
        forward, backward = forward[1:], backward[:-1]
        powers = (_column_products(forward, forward) + _column_products(backward, backward)) / 2
        if not (varies := powers > floor).any():
            break
        scales = varies / np.where(varies, powers, 1)
        own = _column_products(forward, backward) * scales
        # Entries may be correlated, so the error of their mean comes from the sums of each step.
        by_step = (forward * backward) @ scales / varies.sum()
        own = np.clip(own[varies], -1, 1)
        variances = (1 - own**2) / len(forward)
        shared = len(forward) * by_step.var() * np.mean(1 - own**2)
        found[lag, varies], gain = _shrunk(own + is_centred * variances, variances, shared)
        gains[lag + 1] = gain - _LEAST_GAIN
        forward, backward = forward - found[lag] * backward, backward - found[lag] * forward
    order = int(np.argmax(np.cumsum(gains)))
    return found[:order].reshape(order, *series.shape[1:])


def _column_products(first: Floats, second: Floats) -> Floats:
    products: Floats = (first * second).sum(axis=0)
    return products


def _shrunk(own: Floats, variances: Floats, shared: float) -> tuple[Floats, float]:
    """Empirical Bayes estimates, and the part of the error variance that they should remove.

    ``variances`` are those of the estimates, and ``shared`` is that of their mean.
    """
    mean = float(own.mean())
    centre = mean - _AKAIKE * shared / mean if mean**2 > _AKAIKE * shared else 0.0
    between = max(float(np.mean((own - centre) ** 2 - variances)), 0) if len(own) > 1 else 0.0
    kept = between / (between + variances + FIT_ROUNDING)
    reach = _FURTHEST_SHIFT * np.sqrt(variances)
    found = np.clip(own + np.clip((1 - kept) * (centre - own), -reach, reach), -1, 1)
    price = _AKAIKE * (np.mean(kept * variances) + shared * (centre != 0))
    return found, float(np.mean(found * (2 * own - found)) - price)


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
