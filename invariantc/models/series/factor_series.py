"""What the two factor models share: a small series of factors, and its autoregression."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, energy_of
from invariantc.models.figures.series import FactorSeriesFigures
from invariantc.models.reports import Columns, component_columns
from invariantc.models.samples import checked_samples
from invariantc.models.series.base import SeriesModel, Structure, Training
from invariantc.models.series.combination import ENTRIES, FACTORS, REMAINDER, Part
from invariantc.models.series.recursions import FromRest, damping, lagged
from invariantc.models.state import sizes

NO_FACTORS = (
    "the series is no more autocorrelated than noise, so it has no factors and the loadings are "
    "arbitrary. Try more lags{}. For steps that are independent, use {}."
)
_USUAL_MEMORY = 4  # lags that the factors' autoregression tries; each costs a ridge regression
_STEPS_A_LAG = 10  # of the series, for each lag tried: the usual ten observations a coefficient
_FACTOR_PENALTIES = np.geomspace(1e-8, 1e2, 21)  # for each step; from no shrinkage to nearly full


def _rows(past: Floats) -> Floats:
    return np.moveaxis(past, 0, 1).reshape(past.shape[1], -1)


def _autoregression(factors: Floats, lags: int) -> tuple[Floats, int]:
    """The matrix from past factors to the next, and the number of lags that it looks at.

    That number and a ridge penalty are chosen by the leave-one-out error. Lags beyond the model's
    are tried because estimated factors are noisy, and more of the past averages that noise away.
    """
    most = max(lags, min(_USUAL_MEMORY, len(factors) // _STEPS_A_LAG))
    scales = factors.std(axis=0)
    scales = np.maximum(scales, 1e-6 * scales.max()) if scales.any() else scales + 1
    past, fits = lagged(factors / scales, most), []
    for memory in range(1, most + 1):
        ridge = RidgeCV(
            _FACTOR_PENALTIES * len(factors), fit_intercept=False, alpha_per_target=True
        )
        fits.append(ridge.fit(_rows(past[:memory]), factors[most:]))
    memory = 1 + int(np.argmax([np.sum(fit.best_score_) for fit in fits]))
    return np.atleast_2d(fits[memory - 1].coef_) / np.tile(scales, memory), memory


def _recursion(transition: Floats, memory: int) -> FromRest:
    return FromRest(lambda past: (_rows(past) @ transition.T).reshape(past.shape[1:]), memory)


class FactorModel(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    FactorSeriesFigures,
    SeriesModel,
):
    """A series that is its mean, plus fixed loadings times a few factors, plus a remainder."""

    loadings_: list[Floats]
    rank_: int | tuple[int, ...]
    _stored = sizes("rank_"), "loadings_", "factors_", "_transition"
    _own = FACTORS, "vector autoregression"

    @abstractmethod
    def _projection(self, loadings: list[Floats]) -> Part:
        """The maps from centred steps to their factors, and back."""

    def _parts(self, loadings: list[Floats]) -> dict[str, Part]:
        factors = self._projection(loadings)
        remainder = Part(lambda steps: steps - factors.restored(factors.taken(steps)))
        return {ENTRIES: Part(), FACTORS: factors, REMAINDER: remainder}

    def _structure(self) -> Structure:
        return self._parts(self.loadings_), _recursion(self._transition, len(self._latest))

    def _dynamics(self, factors: Floats, lags: int) -> tuple[Floats, int]:
        """As :func:`_autoregression`, but never explosive in a combination."""
        transition, memory = _autoregression(factors.reshape(len(factors), -1), lags)
        if self.combine:
            by_lag = damping(_recursion(transition, memory), factors.shape[1:])
            transition = transition * np.repeat(by_lag, len(transition))
        return transition, memory

    def _fit_factors(
        self, training: Training, refit: Callable[[Floats], list[Floats]] | None
    ) -> None:
        """Set all that follows from the loadings.

        ``refit`` finds them for the start of the series. Without it, forecasts leave them out.
        """
        data, parts = training.data, self._parts(self.loadings_)
        factors = parts[FACTORS].taken(data.deviations)
        residual = data.deviations - parts[FACTORS].restored(factors)
        loss, total = (energy_of(each * training.seen) for each in (residual, data.deviations))
        self.factors_ = factors[training.listed] * data.unit
        self.relative_error_ = math.sqrt(loss / total)
        self._transition, memory = self._dynamics(factors, training.lags)
        self._remember(data, factors, memory)

        def structure(series: Floats, loadings: list[Floats]) -> Structure:
            parts = self._parts(loadings)
            return parts, _recursion(*self._dynamics(parts[FACTORS].taken(series), training.lags))

        refits = None
        if refit and self.combine:
            starts = (fold.training() for fold in training.folds())
            # A constant start has no loadings of its own, and its factors are 0 along any.
            refits = [
                structure(s, refit(s) if np.ptp(s, axis=0).any() else self.loadings_)
                for s in starts
            ]
        self._fit_forecasts(training, refits)

    def _steps(self, factors: Floats) -> Floats:
        return self._restored(self._projection(self.loadings_).restored(factors / self._unit))

    @property
    def _n_features_out(self) -> int:
        return int(self.factors_[0].size)

    def transform(self, X: ArrayLike) -> Floats:
        """The factors of each step, as a row. Gaps are filled first."""
        deviations, listed = self._centred(X)
        factors = self._projection(self.loadings_).taken(self._filled(deviations)[listed])
        return factors.reshape(len(factors), -1) * self._unit

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The steps that have these rows of factors, and no noise."""
        check_is_fitted(self)
        rows = checked_samples(X, (self._n_features_out,), "inverse_transform")
        return self._steps(rows.reshape(-1, *self.factors_.shape[1:]))

    def reconstruct(self) -> Floats:
        """The training series without its noise."""
        check_is_fitted(self)
        return self._steps(self.factors_)

    def _summary_rows(self) -> dict[str, Any]:
        return {"rank": self.rank_, "relative error": self.relative_error_}

    def _result_columns(self) -> Columns:
        return component_columns([self.factors_.reshape(len(self.factors_), -1), *self.loadings_])
