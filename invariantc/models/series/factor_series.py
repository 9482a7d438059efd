"""What the two factor models share: a small series of factors, and its autoregression."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, energy_of
from invariantc.models.reports import Columns, component_columns
from invariantc.models.samples import Centred, checked_samples
from invariantc.models.series.base import SeriesModel, lagged
from invariantc.models.state import sizes

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure

_USUAL_MEMORY = 4  # lags that the factors' autoregression tries; each costs a ridge regression
_STEPS_A_LAG = 10  # of the series, for each lag tried: the usual ten observations a coefficient
_PENALTIES = np.geomspace(1e-8, 1e2, 21)  # for each step; from no shrinkage to nearly full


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
        ridge = RidgeCV(_PENALTIES * len(factors), fit_intercept=False, alpha_per_target=True)
        fits.append(ridge.fit(_rows(past[:memory]), factors[most:]))
    memory = 1 + int(np.argmax([np.sum(fit.best_score_) for fit in fits]))
    return np.atleast_2d(fits[memory - 1].coef_) / np.tile(scales, memory), memory


class FactorModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SeriesModel):  # type: ignore[misc]
    """A series that is its mean, plus fixed loadings times a few factors, plus white noise."""

    loadings_: list[Floats]
    rank_: int | tuple[int, ...]
    _stored = sizes("rank_"), "loadings_", "factors_", "_transition"

    def _fit_factors(self, data: Centred, lags: int) -> None:
        """Set the factors, the error and the autoregression, which follow from the loadings."""
        factors = self._states(data.deviations)
        residual = data.deviations - self._deviations(factors)
        self.factors_ = factors * data.unit
        self.relative_error_ = math.sqrt(energy_of(residual) / energy_of(data.deviations))
        self._transition, memory = _autoregression(factors.reshape(len(factors), -1), lags)
        self._remember(data, factors, memory)

    def _following(self, past: Floats) -> Floats:
        return (_rows(past) @ self._transition.T).reshape(past.shape[1:])

    @property
    def _n_features_out(self) -> int:
        return int(self.factors_[0].size)

    def transform(self, X: ArrayLike) -> Floats:
        """The factors of each step, as a row."""
        factors = self._states(self._centred(X))
        return factors.reshape(len(factors), -1) * self._unit

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The steps that have these rows of factors, and no noise."""
        check_is_fitted(self)
        rows = checked_samples(X, (self._n_features_out,), "inverse_transform")
        return self._restored(rows.reshape(-1, *self.factors_.shape[1:]) / self._unit)

    def reconstruct(self) -> Floats:
        """The training series without its noise."""
        check_is_fitted(self)
        return self._restored(self.factors_ / self._unit)

    def plot(self) -> "Figure":
        """The loadings of each mode, and the factors over time."""
        check_is_fitted(self)
        titles = [f"loadings of {self._mode_name(mode)}" for mode in range(len(self.loadings_))]
        factors = self.factors_.reshape(len(self.factors_), -1)
        axes = [*range(1, len(titles) + 1), 0]
        return self._figure([*self.loadings_, factors], axes, [*titles, "factors over time"])

    def _summary_rows(self) -> dict[str, Any]:
        return {"rank": self.rank_, "relative error": self.relative_error_}

    def _result_columns(self, X: Any) -> Columns:
        return component_columns(self.loadings_, first_axis=1)
