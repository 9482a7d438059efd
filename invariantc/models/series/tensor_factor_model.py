"""The factor model of Tucker form for a series of tensors."""

from dataclasses import replace
from functools import partial

from invariantc.arrays import Floats
from invariantc.errors import InvariantError, one_of
from invariantc.models.base import RandomState
from invariantc.models.series.autocovariance import LaggedProducts
from invariantc.models.series.base import Training
from invariantc.models.series.combination import Part
from invariantc.models.series.factor_series import NO_FACTORS, FactorModel
from invariantc.models.validation import Rank, checked_ranks
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import multiplied
from invariantc.summaries.tables import Table


class TensorFactorModel(FactorModel):
    """Each step is the mean, plus a small tensor of factors times a matrix a mode, plus noise.

    The noise is white in time, but may be correlated within a step. The loadings are the leading
    directions of the lagged products of the series, which such noise does not enter. Forecasts
    assume less: they allow for trends, and for a remainder that is not white.

    Parameters
    ----------
    rank
        The number of loadings: one number, or one for each mode. ``"auto"`` counts the directions
        that a test finds serially dependent.
    method
        ``"tipup"`` takes inner products of unfoldings, and ``"topup"`` outer ones. TOPUP costs
        more, but also sees factors whose autocovariances cancel.
    iterate
        Find each mode's loadings again, with the other modes projected on theirs.
    lags
        Use the products at all lags from 1 to this.
    combine
        Forecast by a weighted mean of the factors' vector autoregression and of autoregressions of
        each factor, remainder and entry, in levels and in differences. If false, by the first
        alone, which takes the remainder for white noise and allows no trend.
    max_iter, tol
        Stop iterating when no subspace turns by more than ``tol``.
    random_state
        Seeds the tests of the rank.

    Attributes
    ----------
    loadings_ : list of arrays
        Orthonormal columns for each mode.
    factors_ : array of shape (steps, *rank_)
    weights_ : dict
        The weight of each member in a forecast of one step, chosen by rolling validation.
    mean_ : array
    rank_ : tuple of int
    relative_error_ : float
        The norm of the residual over that of the centred series.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> wave = np.sin(np.arange(203) / 3)[:, None, None] * np.ones((4, 5))
    >>> X = 10 + wave + 0.1 * np.random.default_rng(0).standard_normal(wave.shape)
    >>> model = TensorFactorModel().fit(X[:200])
    >>> model.rank_, bool(abs(model.forecast(3) - 10 - wave[200:]).max() < 0.2)
    ((1, 1), True)
    """

    def __init__(
        self,
        rank: Rank = "auto",
        method: str = "tipup",
        iterate: bool = True,
        lags: int = 1,
        *,
        combine: bool = True,
        max_iter: int = 200,
        tol: float = 1e-6,
        random_state: RandomState = None,
    ) -> None:
        self.rank = rank
        self.method = method
        self.iterate = iterate
        self.lags = lags
        self.combine = combine
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit_filled(self, training: Training) -> str | None:
        one_of(self.method, "method", ["tipup", "topup"])
        if self.iterate not in (True, False):
            raise InvariantError(f"iterate must be True or False; got {self.iterate!r}.")
        series = training.data.deviations
        products = LaggedProducts(self.method == "topup", training.lags, training.context)
        counted = checked_ranks(self.rank, series.shape[1:]) or products.ranks(series)
        ranks = counted or (1,) * (series.ndim - 1)
        found = products.loadings(series, ranks, self.max_iter if self.iterate else 0, self.tol)
        self.rank_, self.loadings_, self.n_iter_ = ranks, found.bases, found.iterations
        refit = partial(
            replace(products, context=training.fold_context()).rough_loadings, ranks=ranks
        )
        self._fit_factors(training, refit if counted else None)

        other = "" if products.outer else ", or method='topup' in case autocovariances cancel"
        if not counted:
            return NO_FACTORS.format(other, "Tucker or MultiwayPCA")
        if weak := products.insignificant_modes(series, found.bases):
            return (
                f"the last loading of {self._mode_name(weak[0])} is no more autocorrelated than "
                f"noise, so it may be arbitrary. Try a lower rank or more lags{other}. For steps "
                "that are independent, use Tucker or MultiwayPCA."
            )
        if not found.converged:
            return (
                f"the loadings were still turning after {self.max_iter} sweeps. Raise max_iter, or "
                "lower the rank."
            )
        return None

    def _summary_tables(self) -> list[Table]:
        columns = self._tucker_tables(self.factors_, [None, *self.loadings_])
        return [*columns, *super()._summary_tables()]

    def _projection(self, loadings: list[Floats]) -> Part:
        return Part(
            lambda steps: multiplied(steps, [None, *loadings], Context(), "factors"),
            lambda factors: multiplied(factors, [None, *loadings], Context(), "steps", expand=True),
        )
