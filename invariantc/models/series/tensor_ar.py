"""Autoregression for a series of matrices or tensors."""

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, energy_of
from invariantc.errors import ShapeError
from invariantc.models.base import RandomState
from invariantc.models.reports import Columns
from invariantc.models.series.autoregression import least_squares, propagated, standardised
from invariantc.models.series.base import SeriesModel, lagged, training_series
from invariantc.models.series.sandwich import standard_errors
from invariantc.models.state import Stored
from invariantc.runtime.context import Context

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure

_MOST_WITH_ERRORS = 5000  # coefficients, whose curvature matrix then takes 200 MB
_GROWTH_STEPS = 100  # of power iteration, and ten more a lag; the first half is a transient
_FEW_VALUES = 3  # for each coefficient; below it, the fit takes over a third of the noise with it
_EXACT_RECURSION = 1e-6  # a relative error; the loss, its square, is then at FIT_ROUNDING
_EXPLOSIVE = 1.01  # growth a step; the margin keeps a unit root, as estimated, from counting
_ERRORS_IN_A_BAND = 1.96  # the 97.5% point of the normal law


class TensorAR(SeriesModel):
    """Less the mean, each step is a sum of earlier ones times a matrix in each mode, plus noise.

    For matrices that is X[t] = A₁ X[t−1] B₁ᵀ + … + A_q X[t−q] B_qᵀ + E[t]. The Kronecker products
    nearest to the vector autoregression start alternating least squares.

    Parameters
    ----------
    lags
        The order q.
    n_init
        The number of starts. A later one wins only if its squared error is lower than the first's
        by more than a standard error.
    max_iter, tol
        Stop when a sweep lowers the squared error by less than the part ``tol`` of it.
    random_state
        Seeds the starts.

    Attributes
    ----------
    coef_ : list of lists of arrays
        ``coef_[lag][mode]``, where lag 0 is the step just before. Every mode but the last has a
        Frobenius norm of 1, and a trace that is not negative.
    standard_errors_ : list of lists of arrays, or None
        Shaped like ``coef_``, and infinite where the data do not determine a coefficient.
        ``None`` for a model of more than 5,000 coefficients.
    mean_ : array
    relative_error_ : float
        The norm of the residual over that of the centred steps that were fitted.
    n_iter_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((3000, 2, 3))
    >>> for t in range(1, len(X)):
    ...     X[t] += 0.8 * X[t - 1, ::-1]
    >>> model = TensorAR().fit(X + 100)
    >>> model.forecast(1, history=[[[100, 100, 100], [105, 110, 100]]]).round()
    array([[[104., 108., 100.],
            [100., 100., 100.]]])
    """

    _stored = "coef_", Stored("standard_errors_", if_absent="none")

    def __init__(
        self,
        lags: int = 1,
        *,
        n_init: int = 5,
        max_iter: int = 1000,
        tol: float = 1e-10,
        random_state: RandomState = None,
    ) -> None:
        self.lags = lags
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to equally spaced steps along axis 0. ``y`` is ignored."""
        context = self._fit_context()
        data, lags = training_series(X, self.lags)
        series, shape = data.deviations, data.mean.shape
        count = lags * sum(size**2 for size in shape)
        if len(series) < (least := lags + 1 + math.ceil(count / data.mean.size)):
            raise ShapeError(
                f"X has {len(series)} steps along axis 0, too few for the {count} coefficients of "
                f"lags={lags} on shape {shape}: at least {least} are needed. Use fewer lags, a "
                "longer series, or TensorFactorModel."
            )

        present, past = series[lags:], lagged(series, lags)
        found = least_squares(present, past, self.n_init, self.max_iter, self.tol, context)
        coefficients = standardised(found.blocks)
        residual = present - propagated(past, coefficients, context)
        self.n_iter_, self.coef_ = found.iterations, _by_lag(coefficients)
        self.relative_error_ = math.sqrt(energy_of(residual) / (energy_of(present) or 1))
        self.standard_errors_ = None
        if count <= _MOST_WITH_ERRORS:
            self.standard_errors_ = _by_lag(standard_errors(residual, past, coefficients, context))
        self._remember(data, series, lags)
        self.programs_ = context.programs

        if not found.converged:
            self._warn(f"the error was still falling after {self.max_iter} sweeps. Raise max_iter.")
        elif residual.size < _FEW_VALUES * count and self.relative_error_ > _EXACT_RECURSION:
            self._warn(
                f"{residual.size} values are few for {count} coefficients, so the fit follows the "
                "noise and its errors are too small. Use fewer lags, or TensorFactorModel."
            )
        elif (growth := self._growth(context.random)) > _EXPLOSIVE:
            self._warn(
                f"the fit is not stationary: forecasts grow by {growth - 1:.0%} a step, and the "
                "standard errors do not hold. Try differences of the series, or fewer lags."
            )
        elif any(np.isinf(each).any() for lag in self.standard_errors_ or [] for each in lag):
            self._warn(
                "some coefficients are not determined, because slices of the series are constant "
                "or combinations of others. Forecasts hold; for the coefficients, drop such slices."
            )
        return self

    def _following(self, past: Floats) -> Floats:
        return propagated(past, [np.stack(mode) for mode in zip(*self.coef_)], Context())

    def _growth(self, random: np.random.Generator) -> float:
        """The spectral radius of the recursion, from the growth of a random state."""
        state = random.standard_normal(self._latest.shape)
        logs: list[float] = []
        while len(logs) < _GROWTH_STEPS + 10 * len(state):
            state = np.concatenate([state[1:], self._continued(state, 1)])
            if not (length := math.sqrt(energy_of(state))):
                return 0.0
            state /= length
            logs.append(math.log(length))
        return math.exp(np.mean(logs[len(logs) // 2 :]))

    def plot(self) -> "Figure":
        """The columns of each matrix, which are the effects of one slice, with 95% intervals."""
        check_is_fitted(self)
        places = list(np.ndindex(len(self.coef_), self.mean_.ndim))
        titles = [f"coef_[{lag}][{mode}]" for lag, mode in places]
        errors = [each for lag in self.standard_errors_ or [] for each in lag]
        bands = [_ERRORS_IN_A_BAND * np.where(np.isinf(each), np.nan, each) for each in errors]
        matrices = [self.coef_[lag][mode] for lag, mode in places]
        return self._figure(matrices, [mode + 1 for _, mode in places], titles, bands or None)

    def _summary_rows(self) -> dict[str, Any]:
        return {"lags": self.lags, "relative error": self.relative_error_}

    def _result_columns(self, X: Any) -> Columns:
        return {
            axis: {f"lag_{lag}_from": matrix for lag, matrix in enumerate(matrices, 1)}
            for axis, matrices in enumerate(zip(*self.coef_), 1)
        }


def _by_lag(by_mode: list[Floats]) -> list[list[Floats]]:
    return [list(matrices) for matrices in zip(*by_mode)]
