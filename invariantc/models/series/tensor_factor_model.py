"""The factor model of Tucker form for a series of tensors."""

from typing import Self

from numpy.typing import ArrayLike

from invariantc.arrays import Floats
from invariantc.errors import InvariantError, one_of
from invariantc.models.base import RandomState
from invariantc.models.series.autocovariance import LaggedProducts
from invariantc.models.series.base import training_series
from invariantc.models.series.factor_series import FactorModel
from invariantc.models.validation import Rank, checked_ranks
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import multiplied


class TensorFactorModel(FactorModel):
    """Each step is the mean, plus a small tensor of factors times a matrix a mode, plus noise.

    The noise is white in time, but may be correlated within a step. The loadings are the leading
    directions of the lagged products of the series, which such noise does not enter.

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
    max_iter, tol
        Stop iterating when no subspace turns by more than ``tol``.
    random_state
        Seeds the tests of the rank.

    Attributes
    ----------
    loadings_ : list of arrays
        Orthonormal columns for each mode.
    factors_ : array of shape (steps, *rank_)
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
        max_iter: int = 200,
        tol: float = 1e-6,
        random_state: RandomState = None,
    ) -> None:
        self.rank = rank
        self.method = method
        self.iterate = iterate
        self.lags = lags
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to equally spaced steps along axis 0. ``y`` is ignored."""
        one_of(self.method, "method", ["tipup", "topup"])
        if self.iterate not in (True, False):
            raise InvariantError(f"iterate must be True or False; got {self.iterate!r}.")
        context = self._fit_context()
        data, lags = training_series(X, self.lags)
        series, ranks = data.deviations, checked_ranks(self.rank, data.mean.shape)

        products = LaggedProducts(self.method == "topup", lags, context)
        ranks = ranks or products.ranks(series)
        found = products.loadings(series, ranks, self.max_iter if self.iterate else 0, self.tol)
        self.rank_, self.loadings_, self.n_iter_ = ranks, found.bases, found.iterations
        self._fit_factors(data, lags)
        self.programs_ = context.programs

        if weak := products.insignificant_modes(series, found.bases):
            other = "" if products.outer else ", or method='topup' in case autocovariances cancel"
            self._warn(
                f"the last loading of {self._mode_name(weak[0])} is no more autocorrelated than "
                f"noise, so it may be arbitrary. Try a lower rank or more lags{other}. For steps "
                "that are independent, use Tucker or MultiwayPCA."
            )
        elif not found.converged:
            self._warn(
                f"the loadings were still turning after {self.max_iter} sweeps. Raise max_iter, or "
                "lower the rank."
            )
        return self

    def _states(self, deviations: Floats) -> Floats:
        return multiplied(deviations, [None, *self.loadings_], Context(), "factors")

    def _deviations(self, states: Floats) -> Floats:
        return multiplied(states, [None, *self.loadings_], Context(), "steps", expand=True)
