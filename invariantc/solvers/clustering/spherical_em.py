"""EM for a mixture of spherical Gaussians, on centred samples."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TypeVar

import numpy as np
from scipy.spatial.distance import cdist

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.runtime.program import Program
from invariantc.solvers.alternating import alternate
from invariantc.solvers.outer_products import column_products

_LEAST_VARIANCE_RATIO = 1e-6  # to the pooled variance, so that equal samples make no infinite peak
_LEAST_OWN_SAMPLES = 3  # for a variance of a component's own: two lie equally far from their mean
_LEAST_MASS = 1e-10  # in samples; any tiny value keeps an empty component's log-weight finite
_LEAST_EXPONENT = -200.0  # far lower ones would lead to subnormal numbers, which are slow

s, i, r = indices("s i r")
_X, _R, _U = (Tensor(2, name=name) for name in "XRU")
_PROJECTIONS = contract(_X[s, i] * _U[i, r], out=(r, s))
_WEIGHTED_SUMS = contract(_X[s, i] * _R[r, s], out=(i, r))


@dataclass(frozen=True)
class SphericalMixture:
    """The parameters of a mixture of spherical Gaussians.

    Attributes
    ----------
    weights, variances
        Of each component. A variance is that in every direction.
    means
        A column for each component.
    ranks, penalty
        Where the means were truncated, the ranks of each, and their cost in log-likelihood.
    """

    weights: Floats
    means: Floats
    variances: Floats
    ranks: tuple[tuple[int, ...], ...] = ()
    penalty: float = 0.0

    @property
    def shape_parameters(self) -> int:
        """The number of free parameters of the covariances, besides their sizes."""
        return 0

    def separations(self) -> Floats:
        """The squared distance between each two means, where the components are round."""
        distances: Floats = cdist(self.means.T, self.means.T, "sqeuclidean")
        return distances


@dataclass(frozen=True)
class MixtureFit:
    """A mixture, its likelihood on the samples, and how EM ended.

    Attributes
    ----------
    responsibilities
        The posterior probability of each component (a row) for each sample (a column).
    is_shared
        Whether all components have one variance.
    """

    mixture: SphericalMixture
    responsibilities: Floats
    log_likelihood: float
    is_shared: bool
    iterations: int = 1
    converged: bool = False

    @property
    def count(self) -> int:
        """The number of components."""
        return len(self.responsibilities)

    @property
    def objective(self) -> float:
        """What EM raises: the log-likelihood less the mixture's penalty."""
        return self.log_likelihood - self.mixture.penalty

    @property
    def parameters(self) -> int:
        """The number of free parameters, if the means are free."""
        covariances = self.mixture.shape_parameters + (1 if self.is_shared else self.count)
        return self.mixture.means.size + self.count - 1 + covariances

    @property
    def bic(self) -> float:
        """The Bayesian information criterion: lower is better."""
        n_samples = self.responsibilities.shape[1]
        return float(self.parameters * np.log(n_samples) - 2 * self.log_likelihood)


Fit = TypeVar("Fit", bound=MixtureFit)


class SphericalEM:
    """The EM algorithm for mixtures of spherical Gaussians, with any number of components.

    Parameters
    ----------
    samples
        A row for each. They should be centred, with a mean square of about 1: distances are
        computed from inner products, and variances are kept above 1e-13.

    Examples
    --------
    >>> em = SphericalEM(np.array([[-1.1], [-0.9], [0.9], [1.1]]), Context())
    >>> fit = em.run(np.array([[1.0, 0, 0, 0], [0, 1, 1, 1]]))
    >>> fit.mixture.means.round(2), fit.mixture.variances.round(2)
    (array([[-1.,  1.]]), array([0.01, 0.01]))
    """

    def __init__(self, samples: Floats, context: Context) -> None:
        self.samples, self.context = samples, context
        self.length, self.size = samples.shape
        self.squares = column_products(samples.T, samples.T)
        self._compiled: dict[tuple[str, int], Program] = {}

    def _product(self, title: str, what: Expression, count: int, **operands: Floats) -> Floats:
        operands["X"] = self.samples
        if (title, count) not in self._compiled:
            shapes = {name: operand.shape for name, operand in operands.items()}
            self._compiled[title, count] = self.context.compile(title, what, shapes)
        return self._compiled[title, count].run(operands)[0]

    def projections(self, columns: Floats) -> Floats:
        """A row for each column, with its inner product with each sample."""
        return self._product("E-step", _PROJECTIONS, columns.shape[1], U=columns)

    def weighted_sums(self, weights: Floats) -> Floats:
        """A column for each row of weights."""
        return self._product("M-step", _WEIGHTED_SUMS, len(weights), R=weights)

    def log_kernel(self, means: Floats) -> Floats:
        """Minus half the squared distance, with a row for each mean."""
        halves = np.ascontiguousarray(self.projections(means))
        halves -= self.squares / 2
        halves -= column_products(means, means)[:, None] / 2
        return halves

    def expectation(self, mixture: SphericalMixture) -> tuple[Floats, Floats]:
        """The E-step: the responsibilities, a column for each sample, and its log-density."""
        weights, variances = mixture.weights, mixture.variances
        logs = self.log_kernel(mixture.means)
        logs /= variances[:, None]
        logs += (np.log(weights) - self.size * np.log(2 * np.pi * variances) / 2)[:, None]
        return posterior(logs)

    def averages(self, responsibilities: Floats) -> tuple[Floats, Floats]:
        """How many samples each component has, and their mean as a column."""
        masses = np.maximum(responsibilities.sum(axis=1), _LEAST_MASS)
        return masses, self.weighted_sums(responsibilities) / masses

    def maximisation(self, responsibilities: Floats, is_shared: bool) -> SphericalMixture:
        """The M-step: the likeliest mixture for these responsibilities."""
        masses, means = self.averages(responsibilities)
        mean_squares = responsibilities @ self.squares / masses
        variances = (mean_squares - column_products(means, means)) / self.size
        variances = guarded_variances(variances, masses, is_shared)
        return SphericalMixture(masses / masses.sum(), means, variances)

    def evaluated(self, mixture: SphericalMixture, is_shared: bool) -> MixtureFit:
        """The mixture, with its responsibilities and its likelihood."""
        responsibilities, densities = self.expectation(mixture)
        return MixtureFit(mixture, responsibilities, float(densities.sum()), is_shared)

    def run(
        self, start: Floats, is_shared: bool = True, max_iter: int = 300, tol: float = 1e-6
    ) -> MixtureFit:
        """EM from the responsibilities ``start``, until it gains less than ``tol`` a sample.

        With ``is_shared`` all components have one variance.
        """
        return iterated(
            lambda last: self.evaluated(self.maximisation(last, is_shared), is_shared),
            start,
            max_iter,
            tol,
        )


def posterior(logs: Floats) -> tuple[Floats, Floats]:
    """Responsibilities and log-densities, from each component's joint ones. Edits ``logs``."""
    logs -= (peaks := logs.max(axis=0))
    responsibilities = np.exp(np.maximum(logs, _LEAST_EXPONENT, out=logs), out=logs)
    responsibilities /= (totals := responsibilities.sum(axis=0))
    return responsibilities, peaks + np.log(totals)


def guarded_variances(variances: Floats, masses: Floats, is_shared: bool = False) -> Floats:
    """The components' variances, with the pooled one for those that cannot have their own."""
    pooled = max(float(variances @ masses / masses.sum()), STEP_ROUNDING)
    variances = np.maximum(variances, max(_LEAST_VARIANCE_RATIO * pooled, STEP_ROUNDING))
    variances[is_shared | (masses < _LEAST_OWN_SAMPLES)] = pooled
    return variances


def iterated(step: Callable[[Floats], Fit], start: Floats, max_iter: int, tol: float) -> Fit:
    """Steps of EM from the responsibilities ``start``, until one gains under ``tol`` a sample."""
    # A step that changes ranks, or shrinks a covariance, can lower the objective.
    recent: deque[Fit] = deque(maxlen=2)

    def sweep(blocks: list[Floats]) -> tuple[list[Floats], float]:
        recent.append(step(blocks[0]))
        return [recent[-1].responsibilities], -recent[-1].objective

    found = alternate(sweep, [start], max_iter, tol=0, floor=tol * start.shape[1])
    best = max(reversed(recent), key=attrgetter("objective"))
    return replace(best, iterations=found.iterations, converged=found.converged)
