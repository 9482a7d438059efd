"""What ``MomentMixture`` and ``LowRankMixture`` share: the use of a fitted mixture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin

from invariantc.arrays import Floats
from invariantc.errors import DataError
from invariantc.models.base import ContractionEstimator
from invariantc.models.mixture.outliers import MOST_TRIMMED, far_outliers
from invariantc.models.samples import weighted_mean
from invariantc.models.state import Declarations, optional
from invariantc.solvers.clustering.densities import highest_rows
from invariantc.solvers.clustering.spherical_em import MixtureFit, SphericalMixture
from invariantc.summaries.tables import Positions

_TRIMMING_ROUNDS = 5  # each is a whole fit, and shows the outliers that farther ones masked


class Outcome(NamedTuple):
    """Of one fit: what :func:`far_outliers` needs, by falling weight, and what may be wrong."""

    distances: Floats
    degrees: float
    diagnostic: str | None


class MixtureEstimator(DensityMixin, ContractionEstimator, ABC):  # type: ignore[misc]
    """A mixture of Gaussians, whatever found it."""

    labels_: NDArray[np.intp]
    _first_axis = "sample"
    _stored: Declarations = (
        *("n_components_", "weights_", "means_", "labels_", "n_iter_", "converged_"),
        *("n_features_in_", "_centre", "_unit", "_scaled_means", "_scaled_variances"),
        *optional("outliers_"),
    )

    @abstractmethod
    def _new_samples(self, X: ArrayLike) -> Floats:
        """Checked against those of the fit."""

    @abstractmethod
    def _fitted_entries(self, samples: Floats) -> Floats:
        """As rows, without the entries that others determine."""

    def _fit_inliers(
        self, samples: Floats, fit: Callable[[Floats], Outcome], count: int | None, may_trim: bool
    ) -> None:
        """Fit, and with ``may_trim`` again without the far outliers. Warn of these either way."""
        kept, rest = np.arange(len(samples)), samples
        for rounds_left in reversed(range(_TRIMMING_ROUNDS if may_trim else 1)):
            distances, degrees, diagnostic = fit(rest)
            is_far = far_outliers(distances, self.labels_, len(self._centre), degrees)
            if not (rounds_left and is_far.any()):
                break
            rest, needed = samples[fewer := kept[~is_far]], max(count or 0, 2)
            is_few = len(samples) - len(rest) <= MOST_TRIMMED * len(samples)
            if not is_few or supported_count(rest, None, needed) < needed:
                break
            kept = fewer

        self.outliers_ = np.delete(np.arange(len(samples)), kept)
        if len(self.outliers_):
            labels = np.empty(len(samples), np.intp)
            labels[kept] = self.labels_
            found = self._expectation(self._fitted_entries(samples[self.outliers_]))[0]
            labels[self.outliers_], self.labels_ = found.argmax(axis=1), labels
            self._warn(
                f"{len(self.outliers_)} of the {len(samples)} samples lie far from every cluster, "
                "and were left out of the fit. outliers_ lists them."
            )
        if is_far.any():
            self._warn(
                f"the fit includes {is_far.sum()} far outliers, such as sample {kept[is_far][0]}, "
                "which may take components or distort them. Correct or remove them."
            )
        if diagnostic:
            self._warn(diagnostic)

    def _set_mixture(self, fit: MixtureFit, centre: Floats, unit: float) -> NDArray[np.intp]:
        """Keep a fit to (rows − centre) / unit. Returns its components' order, heaviest first."""
        found = fit.mixture
        order = np.argsort(-found.weights, kind="stable")
        self._scaled_means, self._scaled_variances = found.means[:, order], found.variances[order]
        self._centre, self._unit = centre, unit
        self.weights_ = found.weights[order]
        self.labels_ = order.argsort()[highest_rows(fit.responsibilities)]
        self.n_components_, self.n_iter_, self.converged_ = fit.count, fit.iterations, fit.converged
        return order

    @abstractmethod
    def _posterior(self, rows: Floats, mixture: SphericalMixture) -> tuple[Floats, Floats]:
        """The E-step, for centred rows in the unit of the fit."""

    def _expectation(self, rows: Floats) -> tuple[Floats, Floats]:
        mixture = SphericalMixture(self.weights_, self._scaled_means, self._scaled_variances)
        with np.errstate(all="ignore"):
            rows = rows - self._centre
            rows /= self._unit
            responsibilities, densities = self._posterior(rows, mixture)
        return responsibilities.T, densities - len(self._centre) * np.log(self._unit)

    def _checked_expectation(self, X: ArrayLike) -> tuple[Floats, Floats]:
        responsibilities, densities = self._expectation(self._fitted_entries(self._new_samples(X)))
        if not np.isfinite(densities).all():
            raise DataError("X is too far from the training data for float64. Check its units.")
        return responsibilities, densities

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """The likeliest component of each sample."""
        labels: NDArray[np.intp] = self.predict_proba(X).argmax(axis=1)
        return labels

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The posterior probability of each component, a row for each sample."""
        return self._checked_expectation(X)[0]

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-density of each sample, in the features that were fitted."""
        return self._checked_expectation(X)[1]

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean of :meth:`score_samples`. On held-out samples it compares settings."""
        return weighted_mean(self.score_samples(X), sample_weight)

    def _summary_rows(self) -> dict[str, Any]:
        return {"components": self.n_components_}

    def _component_columns(self) -> dict[str, Any]:
        return {"weight": self.weights_}

    def _other_parameters(self) -> list[Positions]:
        means = self._sample_entries("means", self.means_, "component")
        return [*super()._other_parameters(), means]


def supported_count(samples: Floats, count: int | None, enough: int) -> int:
    """How many samples differ, counted up to ``count`` or ``enough``. Refuses too few for it."""
    seen: set[bytes] = set()
    for sample in samples:
        seen.add((sample + 0.0).tobytes())  # the sum turns -0.0 into 0.0
        if len(seen) == (count or enough):
            break
    if count and len(seen) < count:
        raise DataError(
            f"n_components={count} is more than the data has: X holds only {len(seen)} different "
            "samples. Use fewer, or 'auto'."
        )
    return len(seen)
