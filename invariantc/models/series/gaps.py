"""Filling the gaps of a series by its own forecasts.

A fit never fills a gap from the steps after it. Those steps can then still test the forecasts, and
a regression on the filled past is not biased towards smoothness.
"""

from dataclasses import dataclass

import numpy as np

from invariantc.arrays import Floats
from invariantc.errors import DataError
from invariantc.models.series.combination import ENTRIES, Combination, Part
from invariantc.models.series.innovations import Innovations
from invariantc.models.series.univariate import EntryAutoregressions


def persistence(deviations: Floats) -> Floats:
    """Each entry's autocorrelation at lag 1, from the pairs of steps that have no NaN."""
    later, earlier = deviations[1:], deviations[:-1]
    powers = np.nansum(later**2 + earlier**2, axis=0)
    found: Floats = 2 * np.nansum(later * earlier, axis=0) / np.where(powers > 0, powers, 1)
    return found


@dataclass(frozen=True)
class GapFilter:
    """Replaces each NaN by its forecast, plus the error that the rest of its step implies.

    When an entry is seen again, its error is spread back over the gap, as in a first-order
    autoregression. A jump at the end of the gap would otherwise be taken for a trend.

    Parameters
    ----------
    persistence
        Each entry's coefficient in that autoregression, for a gap at the start of the series.
    carry
        The same for a later gap. With 0, no entry is filled from its future.
    """

    forecaster: Combination
    innovations: Innovations | None
    persistence: Floats | float
    carry: Floats | float = 0.0

    def filled(self, deviations: Floats) -> Floats:
        """The centred series without NaN."""
        return self._run(deviations)[0]

    def one_step_forecasts(self, deviations: Floats) -> Floats:
        """Each step as forecast from what had been seen before it."""
        series, early = self._run(deviations)
        forecasts = self.forecaster.one_step_forecasts(series)
        for step, expected in early.items():  # their pasts may since have been rewritten
            forecasts[step] = expected
        return forecasts

    def _run(self, deviations: Floats) -> tuple[Floats, dict[int, Floats]]:
        """The filled series, and the forecasts of the steps that have or follow a gap."""
        gaps, memory = np.isnan(deviations), self.forecaster.memory
        if not gaps.any():
            return deviations, {}
        series, forecasts = deviations.copy(), {}
        lengths = np.zeros(gaps.shape[1:], int)  # of each entry's gap so far
        for step, missing in enumerate(gaps):
            if not (missing.any() or lengths.any()):
                continue
            past = series[max(step - memory, 0) : step, None]
            expected = self.forecaster.continued(past, 1)[0, 0] if step else np.zeros(missing.shape)
            forecasts[step] = expected
            if self.innovations:
                expected = expected + self.innovations.expected(series[step] - expected)
            series[step] = np.where(missing, expected, series[step])
            self._close(series[: step + 1], np.where(missing, 0, lengths), series[step] - expected)
            lengths = np.where(missing, lengths + 1, 0)
        return series, forecasts

    def _close(self, series: Floats, lengths: np.ndarray, errors: Floats) -> None:
        """Correct, in place, the gaps of these lengths that end just before the last step."""
        step = len(series) - 1
        for length in np.unique(lengths[lengths > 0]).tolist():
            ended, distances = lengths == length, np.arange(length, 0, -1)[:, None]
            if length == step:
                ratios = np.broadcast_to(self.persistence, ended.shape)[ended]
                series[:step, ended] = series[step, ended] * ratios**distances
            else:
                ratios = np.broadcast_to(self.carry, ended.shape)[ended]
                variances = np.cumsum(ratios ** (2 * np.arange(length + 1)[:, None]), axis=0)
                slopes = ratios**distances * variances[:-1] / variances[-1]
                series[step - length : step, ended] += slopes * errors[ended]


def roughly_filled(series: Floats) -> Floats:
    """Filled by a first-order autoregression of each entry, which is a start for a fit."""
    if (unseen := np.argwhere(np.isnan(series).all(axis=0))).size:
        raise DataError(
            f"entry {tuple(unseen[0].tolist())} of X is missing (NaN or masked) at every step, so "
            "nothing tells its level. Drop its slice, or fill it in with TensorCompletion."
        )
    mean = np.nanmean(series, axis=0)
    unit = np.nanmax(np.abs(series - mean)) or 1
    ratios, name = persistence(deviations := (series - mean) / unit), (ENTRIES, "levels")
    forecaster = Combination({name: (EntryAutoregressions(ratios[None]), Part())}, {name: 1}, {})
    guesses = GapFilter(forecaster, None, ratios).filled(deviations) * unit + mean
    return np.where(np.isnan(series), guesses, series)


def trailing_gaps(seen: np.ndarray) -> np.ndarray:
    """For each entry, how many of the last steps were not seen."""
    counts: np.ndarray = np.logical_and.accumulate(~seen[::-1]).sum(axis=0)
    return counts
