"""The factor model of CP form for a series of tensors."""

from dataclasses import replace
from typing import Any

import numpy as np

from invariantc.arrays import Floats, energy_of
from invariantc.errors import ShapeError
from invariantc.models.base import RandomState
from invariantc.models.series.autocovariance import LaggedProducts
from invariantc.models.series.base import Training
from invariantc.models.series.combination import Part
from invariantc.models.series.factor_series import NO_FACTORS, FactorModel
from invariantc.models.series.instruments import factors_of, flat_core, rank_one_loadings
from invariantc.models.validation import checked_rank
from invariantc.runtime.context import Context
from invariantc.solvers.cp.restarts import ALSOptions
from invariantc.solvers.multilinear import summed_outer_products
from invariantc.solvers.outer_products import CANCELLING, signs_of
from invariantc.summaries.tables import Table

_ROUNDS_IN_A_FOLD = 5  # for loadings that only serve to weigh forecasts, and need not have settled
_PARALLEL_LOADINGS = 0.99  # the cosine, 8 degrees, from which two count as the same direction


class CPFactorModel(FactorModel):
    """Each step is the mean, plus a few factors times fixed outer products, plus noise.

    The noise is white in time, but may be correlated within a step. Unlike those of
    :class:`TensorFactorModel`, the loadings are not free to rotate, so each factor has a meaning.
    Forecasts also allow for trends, and for a remainder that is not white.

    Parameters
    ----------
    rank
        The number of factors. ``"auto"`` counts those that a test finds serially dependent, and
        takes fewer if so many would cancel each other.
    lags
        Use the serial dependence at all lags from 1 to this.
    combine
        Forecast by a weighted mean of the factors' vector autoregression and of autoregressions of
        each factor, remainder and entry, in levels and in differences. If false, by the first
        alone, which takes the remainder for white noise and allows no trend.
    max_iter, tol
        Stop when no entry of a loading moves by more than ``tol``.
    random_state
        Seeds the starts, and the tests of the rank.

    Attributes
    ----------
    loadings_ : list of arrays
        For each mode, a unit column for each factor.
    factors_ : array of shape (steps, rank_)
        By falling variance.
    weights_ : dict
        The weight of each member in a forecast of one step, chosen by rolling validation.
    mean_ : array
    rank_, n_iter_ : int
    relative_error_ : float
        The norm of the residual over that of the centred series.

    Examples
    --------
    >>> X, time = np.zeros((100, 3, 4)), np.arange(100)
    >>> X[:, 0, 0] = 3 * np.sin(time / 3)
    >>> X[:, :2, 1] = np.outer(np.cos(time / 2), [0.6, 0.8])
    >>> model = CPFactorModel().fit(X)
    >>> model.rank_, abs(model.loadings_[0].T).round(6).tolist()
    (2, [[1.0, 0.0, 0.0], [0.6, 0.8, 0.0]])
    """

    rank_: int

    def __init__(
        self,
        rank: int | str = "auto",
        lags: int = 1,
        *,
        combine: bool = True,
        max_iter: int = 100,
        tol: float = 1e-5,
        random_state: RandomState = None,
    ) -> None:
        self.rank = rank
        self.lags = lags
        self.combine = combine
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit_filled(self, training: Training) -> str | None:
        rank, context = checked_rank(self.rank), training.context
        options = ALSOptions(max_iter=self.max_iter, tol=self.tol)
        series = training.data.deviations
        most = series.size // max(series.shape)
        if series.ndim < 3:
            raise ShapeError(
                f"X has shape {series.shape}, but the steps must be matrices or higher: loadings "
                "of vectors are free to rotate. Use TensorFactorModel."
            )
        if rank and rank > (most := min(most, len(series) - 1)):
            raise ShapeError(
                f"rank {rank} is above {most}, the most that a series of shape {series.shape} can "
                "tell apart. Lower the rank."
            )

        products = LaggedProducts(True, training.lags, context)
        if rank is None and (ranks := products.ranks(series)):
            rank = min(max(products.count(flat_core(series, ranks, products), 0), 1), most)
        found = rank_one_loadings(series, rank or 1, products, options)
        while self.rank == "auto" and rank and rank > 1 and _cancel(series, found.bases):
            found = rank_one_loadings(series, rank := rank - 1, products, options)
        order = np.argsort(-factors_of(series, found.bases, context).var(axis=0))
        self.loadings_ = [(each * signs_of(each))[:, order] for each in found.bases]
        self.rank_, self.n_iter_ = len(order), found.iterations

        def refit(start: Floats) -> list[Floats]:
            rough = replace(options, max_iter=_ROUNDS_IN_A_FOLD, n_init=1)
            own = replace(products, context=training.fold_context())
            return rank_one_loadings(start, min(self.rank_, len(start) - 1), own, rough).bases

        self._fit_factors(training, refit if rank else None)

        if not rank:
            return NO_FACTORS.format("", "CP")
        if self.rank_ < rank:
            return f"{self.rank_} factors fit exactly, so rank_ is that. Lower the rank."
        if (diagnostic := self._diagnostic(series, products)) or found.converged:
            return diagnostic
        return (
            f"the loadings were still moving after {self.max_iter} rounds. Raise max_iter, or "
            "lower the rank."
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _diagnostic(self, series: Floats, products: LaggedProducts) -> str | None:
        cosines = [np.triu(np.abs(each.T @ each), 1) for each in self.loadings_]
        apart = np.sum([each < _PARALLEL_LOADINGS for each in cosines], axis=0)
        if apart.min() < 2 or _cancel(series, self.loadings_):
            return (
                "some loadings are nearly parallel, so their factors cannot be told apart. Try a "
                "lower rank, or TensorFactorModel."
            )
        flat = flat_core(series, [min(self.rank_, size) for size in series.shape[1:]], products)
        # The core of pure noise was chosen for its autocorrelation, so the series is tested too.
        is_white = products.is_white(series)
        if is_white or (self.rank != "auto" and not products.is_significant(flat, 0, self.rank_)):
            return (
                "the last factor is no more autocorrelated than noise, so its loadings may be "
                "arbitrary. Try a lower rank or more lags. For steps that are independent, use CP."
            )
        return None

    def _projection(self, loadings: list[Floats]) -> Part:
        return Part(
            lambda steps: factors_of(steps, loadings, Context()),
            lambda factors: summed_outer_products([factors, *loadings], Context()),
        )

    def _component_columns(self) -> dict[str, Any]:
        return self._outer_product_columns([self.factors_, *self.loadings_])

    def _summary_tables(self) -> list[Table]:
        return [*super()._summary_tables(), *self._peak_tables(self.loadings_, 1)]


def _cancel(series: Floats, loadings: list[Floats]) -> bool:
    """Whether the factors are far larger than the series that they add up to."""
    return energy_of(factors_of(series, loadings, Context())) > CANCELLING * energy_of(series)
