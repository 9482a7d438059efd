"""Principal components of samples of tensors, with standard errors and intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, zero_filled
from invariantc.errors import DataError, ShapeError, number_between
from invariantc.models.base import RandomState
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.figures.projections import MultiwayPCAFigures
from invariantc.models.influence import InfluenceMixin
from invariantc.models.named_data import with_nan
from invariantc.models.projection.components import (
    PrincipalComponents,
    principal_components,
    split_sample_shrinkage,
)
from invariantc.models.projection.gaps import imputed, observed_scores
from invariantc.models.projection.jackknife import jackknife_errors
from invariantc.models.projection.noise_bias import noise_bias
from invariantc.models.repeats import past_repeats, taken
from invariantc.models.reports import Columns
from invariantc.models.samples import Centred, SampleProjection, samples_with_gaps
from invariantc.models.validation import checked_rank, rescaled
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import mttkrp, named, summed_outer_products
from invariantc.solvers.outer_products import unit_columns
from invariantc.summaries.tables import Table
from invariantc.summaries.text import Share

# The squared error of a vector that is 13° off. Below it, even a weak one is well determined.
_DETERMINED = 0.05


class MultiwayPCA(InfluenceMixin, MultiwayPCAFigures, SampleProjection):
    """Rank-one directions of greatest variance, each orthogonal to the earlier ones in every mode.

    Parameters
    ----------
    n_components
        At most the smallest dimension of a sample. ``"auto"`` takes those that have more variance
        than noise would give them, be it white, uneven or correlated along the modes.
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
        Shaped like ``factors_``. They hold in any noise, and for samples that are a series.
    corrected_factors_ : list of arrays
        ``factors_`` without their bias towards zero, which two halves of the samples measure.
    explained_variance_, explained_variance_ratio_ : array
        The sample variance of each component's scores, and its share of the total.
    noise_variance_ : float
        The mean variance of all other directions.
    mean_ : array
        NaN at an entry that is missing in every sample.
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
    _bias: Sequence[Floats] = ()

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
        """Fit to samples along axis 0, in which NaN and masked entries are missing."""
        count, samples = checked_rank(self.n_components, "n_components"), samples_with_gaps(X)
        shape, context = samples.shape[1:], self._fit_context()
        if count and count > min(shape):
            raise ShapeError(
                f"n_components={count} is above the smallest dimension of a sample, whose shape is "
                f"{shape}. Components are orthogonal in every mode, so use at most {min(shape)}."
            )

        is_missing = np.isnan(samples)
        if is_missing.any():
            _check_observed(samples, samples.ndim)
            safe, unit = rescaled(zero_filled(samples), "X")
            filled = imputed(
                np.where(is_missing, np.nan, safe),
                lambda complete: self._components(Centred.of(complete), count, context).factors,
                bool(count),
                self.max_iter,
                context.unlisted(),
            )
            data, varied = (
                Centred.of(each * unit) for each in (filled.for_errors, filled.for_variances)
            )
            count = count or filled.count
        else:
            data = varied = Centred.of(samples)
        centred, found = data.deviations, self._components(data, count, context)
        if count and found.count < count:
            raise DataError(
                f"n_components={count} is more than the data has: after {found.count}, no "
                f"orthogonal direction has any variance. Use n_components={found.count} or 'auto'."
            )
        self.factors_, self.n_samples_ = found.factors, len(centred)
        self.n_components_, self.n_iter_ = found.count, found.iterations
        scores = self._coordinates(centred, context)
        self._set_variances(varied, scores * (data.unit / varied.unit))
        self.mean_ = np.where(is_missing.all(axis=0), np.nan, self.mean_)
        self._bias = noise_bias(centred, found.factors, scores.var(axis=0, ddof=1))
        self._score_correlations = unit_columns(scores).T @ unit_columns(scores)
        self.standard_errors_ = jackknife_errors(centred, found.factors, scores, context)
        self._shrinkage = split_sample_shrinkage(centred, found, context)
        self.corrected_factors_ = [u / cosine for u, cosine in zip(found.factors, self._shrinkage)]
        self.programs_ = context.programs

        squared_errors = np.max([(e**2).sum(axis=0) for e in self.standard_errors_], axis=0)
        is_open = (squared_errors > _DETERMINED) | (count is None and found.count == 1)
        doubtful = np.flatnonzero(~np.array(found.is_significant) & is_open)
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

    def _components(
        self, data: Centred, count: int | None, context: Context
    ) -> PrincipalComponents:
        centred, options = data.deviations, (self.n_init, self.max_iter, self.tol, data.rounding)
        if not count and (takes := past_repeats(centred, range(1, centred.ndim), context)):
            distinct = taken(centred, takes, context)
            tested = principal_components(distinct, None, context.unlisted(), *options)
            found = principal_components(centred, tested.count, context, *options)
            return replace(found, is_significant=tested.is_significant[: found.count])
        return principal_components(centred, count, context, *options)

    def confidence_intervals(
        self, level: float = 0.95, joint: bool = False
    ) -> tuple[list[Floats], list[Floats]]:
        """Lower and upper bounds for each entry, shaped like ``factors_``, corrected for bias.

        They hold entry by entry, or if ``joint`` for all entries at once. Correlated or uneven
        noise turns the directions of greatest variance from the signal's, and they then hold for
        both. A vector's sign is arbitrary: they are for the true vector on the side of the fit.
        """
        check_is_fitted(self)
        count = sum(factor.size for factor in self.factors_) if joint else 1
        tail = (1 - number_between(level, "level", 0, 1)) / (2 * count)
        quantile, lower, upper = -stdtrit(self.n_samples_ - 1, tail), [], []
        biases = self._bias or [np.zeros_like(factor) for factor in self.factors_]
        for u, error, cosine, bias in zip(
            self.corrected_factors_, self.standard_errors_, self._shrinkage, biases
        ):
            width, signal = (
                quantile * error / cosine,
                (u - bias) / np.hypot(1, np.linalg.norm(bias, axis=0)),
            )
            lower.append((np.minimum(u, signal) - width).clip(-1, 1))
            upper.append((np.maximum(u, signal) + width).clip(-1, 1))
        return lower, upper

    def _usable(self, X: Any) -> Any:
        return super()._usable(with_nan(X))

    def _observed(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """The centred samples with zeros for what is missing, and ones where nothing is."""
        check_is_fitted(self)
        deviations = samples_with_gaps(X, self.mean_.shape, type(self).__name__) - self.mean_
        _check_observed(deviations, 1)
        return zero_filled(deviations), 1.0 * ~np.isnan(deviations)

    def transform(self, X: ArrayLike) -> Floats:
        """The coordinates of each centred sample, as a row, from its observed entries."""
        return self._scores(*self._observed(X))

    def _scores(self, deviations: Floats, observed: Floats) -> Floats:
        if observed.all():
            return self._coordinates(deviations)
        return observed_scores(deviations, observed, self.factors_, Context())[0].blocks[0]

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-density of each sample's observed entries, were scores and noise Gaussian."""
        deviations, observed = self._observed(X)
        if observed.all():
            return super().score_samples(X)
        deviations = deviations / self._noise_scale
        roots = np.sqrt(self._relative_variances - 1)
        normal = observed_scores(deviations, observed, self.factors_, Context())[1]
        precision = np.eye(len(roots)) + normal * np.outer(roots, roots)
        products = self._coordinates(deviations) * roots
        solved = np.linalg.solve(precision, products[..., np.newaxis])[..., 0]
        squares, counts = (
            each.reshape(len(each), -1).sum(axis=1) for each in (deviations**2, observed)
        )
        volumes = counts * (np.log(2 * np.pi) + 2 * np.log(self._noise_scale))
        distances = squares - np.vecdot(products, solved)
        return np.asarray(-(distances + volumes + np.linalg.slogdet(precision)[1]) / 2)

    def _scores_and_errors(self, X: Any) -> tuple[Floats, Floats, Floats]:
        deviations, observed = self._observed(X)
        squares = np.square(
            deviations - self._deviations(scores := self._scores(deviations, observed))
        )
        errors, counts = (
            each.reshape(len(each), -1).sum(axis=1) for each in (squares * observed, observed)
        )
        return scores, errors, counts

    def _score_products(self) -> Floats:
        lengths = np.sqrt((self.n_samples_ - 1) * self.explained_variance_)
        correlations = getattr(self, "_score_correlations", np.eye(len(lengths)))
        return np.asarray(correlations * np.outer(lengths, lengths))

    def _mean_square_error(self) -> float:
        return self.noise_variance_

    def _for_samples(self) -> Self:
        twin: Self = clone(self).set_params(n_components=self.n_components_)
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _coordinates(self, deviations: Floats, context: Context | None = None) -> Floats:
        operands = named([None, *self.factors_])
        scores: Floats = (context or Context()).evaluate(
            "scores", mttkrp(deviations.ndim, 0), T=deviations, **operands
        )
        return scores

    def _deviations(self, coordinates: Floats) -> Floats:
        return summed_outer_products([coordinates, *self.factors_], Context())

    def _summary_rows(self) -> dict[str, Any]:
        return {"components": self.n_components_, "noise variance": self.noise_variance_}

    def _component_columns(self) -> dict[str, Any]:
        shares = list(map(Share, self.explained_variance_ratio_))
        return {"variance": self.explained_variance_, "explained": shares}

    def _summary_tables(self) -> list[Table]:
        errors = {axis: each.max(axis=0) for axis, each in enumerate(self.standard_errors_, 1)}
        largest = self._by_mode("largest standard errors", errors)
        return [*super()._summary_tables(), *largest, *self._peak_tables(self.factors_, 1)]

    def _result_columns(self) -> Columns:
        return {
            axis: {"component": factor, "error": errors}
            for axis, (factor, errors) in enumerate(zip(self.factors_, self.standard_errors_), 1)
        }


def _check_observed(samples: Floats, modes: int) -> None:
    """Refuse a slice of so many first axes that has no observed entry."""
    if (is_missing := np.isnan(samples)).any():
        DecompositionProblem(samples, 1.0 * ~is_missing, 0, Context()).check_slices(range(modes))
