"""Principal components of samples of tensors, with standard errors and intervals."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats
from invariantc.errors import DataError, ShapeError, number_between
from invariantc.models.base import RandomState
from invariantc.models.projection.components import principal_components, split_sample_shrinkage
from invariantc.models.projection.jackknife import jackknife_errors
from invariantc.models.repeats import past_repeats, taken
from invariantc.models.reports import Columns, component_columns
from invariantc.models.samples import Centred, SampleProjection, checked_samples
from invariantc.models.validation import checked_rank
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import mttkrp, named, summed_outer_products

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure

# The squared error of a vector that is 13° off. Below it, even a weak one is well determined.
_DETERMINED = 0.05


class MultiwayPCA(SampleProjection):
    """Rank-one directions of greatest variance, each orthogonal to the earlier ones in every mode.

    Parameters
    ----------
    n_components
        At most the smallest dimension of a sample. ``"auto"`` takes those that have more variance
        than white noise would give them.
    n_init
        Random starts for each component, beside three spectral and three random ones.
    max_iter, tol
        Each component gets up to ``max_iter`` sweeps, until no vector moves by ``tol``.
    random_state
        Seeds the starts and the split of the samples.

    Attributes
    ----------
    factors_ : list of arrays
        For each mode of a sample, an orthonormal column for each component.
    standard_errors_ : list of arrays
        Shaped like ``factors_``. They assume only that the samples are independent.
    corrected_factors_ : list of arrays
        ``factors_`` without their bias towards zero, which two halves of the samples measure.
    explained_variance_, explained_variance_ratio_ : array
        The sample variance of each component's scores, and its share of the total.
    noise_variance_ : float
        The mean variance of all other directions.
    mean_ : array
    n_components_, n_iter_ : int

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((500, 4, 5, 6))
    >>> X[:, 0, 1, 2] *= 3
    >>> pca = MultiwayPCA().fit(X)
    >>> pca.n_components_, [int(factor.argmax()) for factor in pca.factors_]
    (1, [0, 1, 2])
    >>> pca.transform(X).shape, pca.standard_errors_[2].shape
    ((500, 1), (6, 1))
    """

    _stored = (
        *SampleProjection._stored,
        *("n_components_", "standard_errors_", "corrected_factors_", "n_samples_", "_shrinkage"),
    )

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_init: int = 8,
        max_iter: int = 2000,
        tol: float = 1e-7,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to samples along axis 0. ``y`` is ignored."""
        count = checked_rank(self.n_components, "n_components")
        data = Centred.of(checked_samples(X))
        centred, shape = data.deviations, data.mean.shape
        if count and count > min(shape):
            raise ShapeError(
                f"n_components={count} is above the smallest dimension of a sample, whose shape is "
                f"{shape}. Components are orthogonal in every mode, so use at most {min(shape)}."
            )

        context, wanted = self._fit_context(), count
        options = self.n_init, self.max_iter, self.tol, data.rounding
        if not count and (takes := past_repeats(centred, range(1, centred.ndim), context)):
            distinct = taken(centred, takes, context)
            wanted = principal_components(distinct, None, context.unlisted(), *options).count
        found = principal_components(centred, wanted, context, *options)
        if count and found.count < count:
            raise DataError(
                f"n_components={count} is more than the data has: after {found.count}, no "
                f"orthogonal direction has any variance. Use n_components={found.count} or 'auto'."
            )
        self.factors_, self.n_samples_ = found.factors, len(centred)
        self.n_components_, self.n_iter_ = found.count, found.iterations
        scores = self._coordinates(centred, context)
        self._set_variances(data, scores)
        self.standard_errors_ = jackknife_errors(centred, found.factors, scores, context)
        self._shrinkage = split_sample_shrinkage(centred, found.factors, context)
        self.corrected_factors_ = [u / cosine for u, cosine in zip(found.factors, self._shrinkage)]
        self.programs_ = context.programs

        squared_errors = np.max([(e**2).sum(axis=0) for e in self.standard_errors_], axis=0)
        doubtful = np.flatnonzero(~np.array(found.is_significant) & (squared_errors > _DETERMINED))
        if doubtful.size:
            self._warn(
                f"components {doubtful.tolist()} have no more variance than noise would give "
                "them, so neither they nor their errors can be trusted. Use fewer components or "
                "more samples."
            )
        elif not found.converged:
            self._warn(
                f"a component was still moving after {self.max_iter} sweeps. Raise max_iter."
            )
        return self

    def confidence_intervals(self, level: float = 0.95) -> tuple[list[Floats], list[Floats]]:
        """Lower and upper bounds for each entry, shaped like ``factors_``, corrected for bias.

        A vector's sign is arbitrary: the bounds are for the true vector on the side of the fit.
        """
        check_is_fitted(self)
        quantile = stdtrit(self.n_samples_ - 1, (1 + number_between(level, "level", 0, 1)) / 2)
        widths = [quantile * e / cos for e, cos in zip(self.standard_errors_, self._shrinkage)]
        lower, upper = (
            [(u + side * width).clip(-1, 1) for u, width in zip(self.corrected_factors_, widths)]
            for side in (-1, 1)
        )
        return lower, upper

    def plot(self) -> "Figure":
        """The factors of each mode, in bands of two standard errors."""
        check_is_fitted(self)
        return self._figure(self.factors_, errors=[2 * each for each in self.standard_errors_])

    def _coordinates(self, deviations: Floats, context: Context | None = None) -> Floats:
        operands = named([None, *self.factors_])
        scores: Floats = (context or Context()).evaluate(
            "scores", mttkrp(deviations.ndim, 0), T=deviations, **operands
        )
        return scores

    def _deviations(self, coordinates: Floats) -> Floats:
        return summed_outer_products([coordinates, *self.factors_], Context())

    def _summary_rows(self) -> dict[str, Any]:
        return {
            "components": self.n_components_,
            "shares of variance": self.explained_variance_ratio_,
            "noise variance": self.noise_variance_,
        }

    def _result_columns(self, X: Any) -> Columns:
        return component_columns([self.transform(X), *self.factors_])
