"""Autoregression for a series of matrices or tensors."""

import math
from numbers import Real
from typing import Any

import numpy as np

from invariantc.arrays import Floats, energy_of
from invariantc.errors import InvariantError, ShapeError
from invariantc.models.base import RandomState
from invariantc.models.figures.series import AutoregressionFigures
from invariantc.models.reports import Columns
from invariantc.models.series.autoregression import least_squares, propagated, standardised
from invariantc.models.series.base import SeriesModel, Structure, Training
from invariantc.models.series.combination import ENTRIES, Part
from invariantc.models.series.recursions import lagged, spectral_radius
from invariantc.models.series.sandwich import standard_errors
from invariantc.models.series.shrinkage import (
    recursion_of,
    ridge_path,
    stabilised,
    validated_penalty,
)
from invariantc.models.state import Stored
from invariantc.solvers.alternating import Alternation

_MOST_WITH_ERRORS = 5000  # coefficients, whose curvature matrix then takes 200 MB
_FEW_VALUES = 3  # for each coefficient; below it, the fit takes over a third of the noise with it
_EXACT_RECURSION = 1e-6  # a relative error; the loss, its square, is then at FIT_ROUNDING
_EXPLOSIVE = 1.01  # growth a step; the margin keeps a unit root, as estimated, from counting


class TensorAR(AutoregressionFigures, SeriesModel):
    """Less the mean, each step is a sum of earlier ones times a matrix in each mode, plus noise.

    For matrices that is X[t] = A₁ X[t−1] B₁ᵀ + … + A_q X[t−q] B_qᵀ + E[t]. The Kronecker products
    nearest to the vector autoregression start alternating least squares. By default the
    coefficients are shrunk, and forecasts also draw on an autoregression for each entry.

    Parameters
    ----------
    lags
        The order q.
    alpha
        The ridge penalty on the Kronecker products, in units of an entry's mean sum of squares.
        ``"auto"`` chooses it by rolling validation, and damps a fit that would be explosive.
    combine
        Forecast by a weighted mean of this recursion and of autoregressions of each entry, in
        levels and in differences. If false, by this recursion alone.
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
        ``None`` for a model of more than 5,000 coefficients, or an infinite ``alpha_``.
    alpha_ : float
        The penalty. If ``"auto"`` finds no fit that beats the mean, it is infinite and the
        coefficients of the last mode are 0.
    weights_ : dict
        The weight of each member in a forecast of one step, chosen by rolling validation.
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
    _own = ENTRIES, "tensor autoregression"

    def __init__(
        self,
        lags: int = 1,
        *,
        alpha: float | str = "auto",
        combine: bool = True,
        n_init: int = 5,
        max_iter: int = 1000,
        tol: float = 1e-10,
        random_state: RandomState = None,
    ) -> None:
        self.lags = lags
        self.alpha = alpha
        self.combine = combine
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit_filled(self, training: Training) -> str | None:
        data, lags, context = training.data, training.lags, training.context
        series, shape, aside = data.deviations, data.mean.shape, training.fold_context()
        count = lags * sum(size**2 for size in shape)
        if is_auto := isinstance(self.alpha, str) and self.alpha == "auto":
            self.alpha_, refits = validated_penalty(training.folds(), lags, aside)
        else:
            self.alpha_ = self._given_penalty(len(series), shape, count)
            starts = (fold.training() for fold in training.folds() if self.combine)
            refits = [ridge_path(start, lags, [self.alpha_], aside)[0] for start in starts]

        present, past = series[lags:], lagged(series, lags)
        if has_dynamics := self.alpha_ < math.inf:
            settings = self.alpha_, self.n_init, self.max_iter, self.tol
            found = least_squares(present, past, *settings, context)
        else:
            blocks = [np.tile(np.eye(size), (lags, 1, 1)) for size in shape]
            found = Alternation([*blocks[:-1], 0 * blocks[-1]], energy_of(present), 1, True)
        coefficients = standardised(stabilised(found.blocks) if is_auto else found.blocks)
        residual = (present - propagated(past, coefficients, context)) * training.seen[lags:]
        self.n_iter_, self.coef_ = found.iterations, _by_lag(coefficients)
        total = energy_of(present * training.seen[lags:])
        self.relative_error_ = math.sqrt(energy_of(residual) / (total or 1))
        self.standard_errors_ = None
        if has_dynamics and count <= _MOST_WITH_ERRORS:
            # A filled entry has no residual, but it does add to the curvature.
            scaled = residual / training.seen.mean()
            self.standard_errors_ = _by_lag(standard_errors(scaled, past, coefficients, context))
        self._remember(data, series, lags)
        structures = [({ENTRIES: Part()}, recursion_of(each)) for each in refits]
        self._fit_forecasts(training, structures if has_dynamics else None)

        if not found.converged:
            return f"the error was still falling after {self.max_iter} sweeps. Raise max_iter."
        is_noisy = self.relative_error_ > _EXACT_RECURSION
        if not self.alpha_ and residual.size < _FEW_VALUES * count and is_noisy:
            return (
                f"{residual.size} values are few for {count} coefficients, so the fit follows the "
                "noise and its errors are too small. Use fewer lags, or a larger alpha."
            )
        if (growth := spectral_radius(recursion_of(found.blocks), shape)) > _EXPLOSIVE:
            remedy = "It has been damped." if is_auto else "Try alpha='auto', which damps it."
            return (
                f"the fit is not stationary: it grows by {growth - 1:.0%} a step, and the standard "
                f"errors do not hold. {remedy} For coef_, fit differences of the series."
            )
        errors = [each for lag in self.standard_errors_ or [] for each in lag]
        if not self.alpha_ and any(np.isinf(each).any() for each in errors):
            return (
                "some coefficients are not determined, because slices of the series are constant "
                "or combinations of others. Forecasts hold; for the coefficients, drop such slices."
            )
        return None

    def _given_penalty(self, steps: int, shape: tuple[int, ...], count: int) -> float:
        alpha: Any = self.alpha
        if isinstance(alpha, bool) or not isinstance(alpha, Real) or not float(alpha) >= 0:
            raise InvariantError(f"alpha must be a number from 0, or 'auto'; got {alpha!r}.")
        if not alpha and steps < (least := self.lags + 1 + math.ceil(count / math.prod(shape))):
            raise ShapeError(
                f"X has {steps} steps along axis 0, too few for the {count} coefficients of "
                f"lags={self.lags} on shape {shape}: at least {least} are needed. Use fewer lags, "
                "a longer series, or alpha='auto'."
            )
        return float(alpha)

    def _structure(self) -> Structure:
        return {ENTRIES: Part()}, recursion_of([np.stack(mode) for mode in zip(*self.coef_)])

    def _summary_rows(self) -> dict[str, Any]:
        alpha = getattr(self, "alpha_", 0.0)
        return {"lags": self.lags, "alpha": alpha, "relative error": self.relative_error_}

    def _result_columns(self) -> Columns:
        columns: Columns = {axis: {} for axis in range(1, self.mean_.ndim + 1)}
        for stem, by_lag in ("lag", self.coef_), ("error_lag", self.standard_errors_ or []):
            for lag, matrices in enumerate(by_lag, 1):
                for axis, matrix in enumerate(matrices, 1):
                    columns[axis][f"{stem}_{lag}_from"] = matrix
        return columns


def _by_lag(by_mode: list[Floats]) -> list[list[Floats]]:
    return [list(matrices) for matrices in zip(*by_mode)]
