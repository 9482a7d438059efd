"""What the models of time series share: their checks, forecasts and score."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, energy_of
from invariantc.errors import DataError, InvariantError, ShapeError, whole_number
from invariantc.models.base import ContractionEstimator
from invariantc.models.named_data import check_time_order
from invariantc.models.real_data import real_array
from invariantc.models.samples import Centred, checked_samples, weighted
from invariantc.models.state import Declarations, Stored


def checked_series(X: ArrayLike, shape: tuple[int, ...] | None = None, owner: str = "") -> Floats:
    """As :func:`checked_samples`, but a missing entry is called a gap, and has other remedies."""
    try:
        return checked_samples(X, shape, owner)
    except DataError:
        if gaps := _gaps(X):
            more = f", and at {len(gaps) - 1} more" if gaps[1:] else ""
            raise DataError(
                f"X has a gap (NaN or masked entries) at time step {gaps[0]}{more}. Dropping steps "
                "would shift the lags. Interpolate them, fill in scattered entries with "
                "TensorCompletion, or use an unbroken stretch."
            ) from None
        raise


def _gaps(X: ArrayLike) -> list[int]:
    with suppress(TypeError, ValueError):
        missing = np.isnan(np.asarray(real_array(X, "X"))) | np.ma.getmask(X)
        if missing.ndim > 1:
            return [int(step) for step in np.unique(missing.nonzero()[0])]
    return []


def training_series(X: ArrayLike, lags: object) -> tuple[Centred, int]:
    """The centred series and its number of lags, which leave it at least two steps to fit."""
    series, count = checked_series(X), whole_number(lags, "lags", 1, InvariantError)
    if len(series) < count + 2:
        raise ShapeError(
            f"X has {len(series)} sample(s) along axis 0, which is time, but lags={count} needs a "
            f"series of at least {count + 2} steps. Use fewer lags or a longer series."
        )
    return Centred.of(series), count


def lagged(series: Floats, lags: int) -> Floats:
    """For each step from number ``lags`` on, those before it: lag, then time, then the modes.

    Examples
    --------
    >>> lagged(np.arange(5), 2).tolist()
    [[1, 2, 3], [0, 1, 2]]
    """
    if lags == 1:
        return series[None, :-1]
    return np.stack([series[lags - lag : -lag] for lag in range(1, lags + 1)])


class SeriesModel(ContractionEstimator, ABC):
    """A model in which the next state of a series is a linear function of the last few.

    A state is a step less the mean, in the unit of the fit, or else that step's factors.
    """

    _first_axis = "time"
    _stored: Declarations = (
        *("mean_", "relative_error_", "n_iter_", "n_features_in_", "_unit"),
        Stored("_latest", alias="latest_states"),
    )

    @abstractmethod
    def _following(self, past: Floats) -> Floats:
        """The expected states after those that :func:`lagged` has stacked."""

    def _check_samples(self, X: Any, y: Any, weights: Any = None) -> None:
        check_time_order(X, type(self).__name__)
        super()._check_samples(X, y, weights)

    def _states(self, deviations: Floats) -> Floats:
        return deviations

    def _deviations(self, states: Floats) -> Floats:
        return states

    def _remember(self, data: Centred, states: Floats, memory: int) -> None:
        self.mean_, self.n_features_in_ = data.mean * data.unit, data.mean.size
        self._unit, self._latest = data.unit, states[-memory:].copy()

    def _centred(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        series = checked_series(X, self.mean_.shape, type(self).__name__)
        deviations: Floats = (series - self.mean_) / self._unit
        return deviations

    def _restored(self, states: Floats) -> Floats:
        series: Floats = self._deviations(states) * self._unit + self.mean_
        return series

    def _from_rest(self, deviations: Floats) -> Floats:
        """The states, after a past in which the series was at its mean."""
        return np.concatenate([np.zeros_like(self._latest), self._states(deviations)])

    def _expected(self, deviations: Floats) -> Floats:
        return self._following(lagged(self._from_rest(deviations), len(self._latest)))

    def _continued(self, latest: Floats, steps: int) -> Floats:
        memory = len(latest)
        states = np.concatenate([latest, np.zeros((steps, *latest.shape[1:]))])
        for step in range(steps):
            states[step + memory] = self._following(states[step : step + memory][::-1, None])[0]
        return states[memory:]

    def forecast(self, steps: int = 1, history: ArrayLike | None = None) -> Floats:
        """The next ``steps`` steps, along axis 0, after ``history`` or else the training series."""
        check_is_fitted(self)
        steps, latest = whole_number(steps, "steps", 1, InvariantError), self._latest
        if history is not None:
            past = self._centred(self._new_data(history))
            latest = self._from_rest(past[-len(latest) :])[-len(latest) :]
        return self._restored(self._continued(latest, steps))

    def predict(self, X: ArrayLike) -> Floats:
        """Each step of ``X`` as forecast from those before it, and from the mean before them."""
        return self._restored(self._expected(self._centred(X)))

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The part of the squared distance from ``mean_`` that :meth:`predict` removes."""
        deviations = self._centred(X)
        errors = deviations - self._deviations(self._expected(deviations))
        loss, total = (energy_of(weighted(each, sample_weight)) for each in (errors, deviations))
        return 1 - loss / (total or 1)
