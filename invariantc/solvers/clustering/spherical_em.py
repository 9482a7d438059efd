"""EM for a mixture of spherical Gaussians, on centred samples."""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np

from invariantc.arrays import Floats
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.runtime.program import Program
from invariantc.solvers.alternating import alternate
from invariantc.solvers.clustering.covariances import LEAST_MASS, guarded_variances
from invariantc.solvers.clustering.densities import ROUND, posterior, squared_distances
from invariantc.solvers.outer_products import column_products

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
    whiteners
        The linear maps after which the components are spherical. These keep volumes. Along axis 0
        is one for each component, or one for all: a matrix, a row of factors, or the number 1.
    degrees
        Of freedom, if the components are Student's t. Gaussians have infinitely many.
    """

    weights: Floats
    means: Floats
    variances: Floats
    ranks: tuple[tuple[int, ...], ...] = ()
    penalty: float = 0.0
    whiteners: Floats = field(default_factory=ROUND.copy)
    degrees: float = math.inf

    @property
    def shape_parameters(self) -> int:
        """The number of free parameters of the covariances, besides their sizes."""
        return 0

    def posterior(self, columns: Floats) -> tuple[Floats, Floats]:
        """The responsibilities for samples that are columns, and their log-densities."""
        columns, means = np.ascontiguousarray(columns), self.means.T.copy()
        distances = squared_distances(columns, means, self.whiteners)
        return posterior(distances, self.weights, self.variances, len(columns), self.degrees)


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
        return self.parameters * math.log(n_samples) - 2 * self.log_likelihood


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
        distances = -2 * self.log_kernel(mixture.means)
        return posterior(distances, mixture.weights, mixture.variances, self.size, math.inf)

    def averages(self, responsibilities: Floats) -> tuple[Floats, Floats]:
        """How many samples each component has, and their mean as a column."""
        masses = np.maximum(responsibilities.sum(axis=1), LEAST_MASS)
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
        recent: deque[MixtureFit] = deque(maxlen=2)  # a change of ranks can lower the objective

        def sweep(blocks: list[Floats]) -> tuple[list[Floats], float]:
            recent.append(self.evaluated(self.maximisation(blocks[0], is_shared), is_shared))
            return [recent[-1].responsibilities], -recent[-1].objective

        found = alternate(sweep, [start], max_iter, tol=0, floor=tol * self.length)
        best = max(reversed(recent), key=attrgetter("objective"))
        return replace(best, iterations=found.iterations, converged=found.converged)
