"""EM for a mixture of spherical Gaussians, on centred samples."""

from collections import deque
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from invariantc.arrays import Floats
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.runtime.program import Program
from invariantc.solvers.alternating import alternate
from invariantc.solvers.outer_products import column_products

_LEAST_VARIANCE = 1e-13  # below which distances are rounding
_LEAST_VARIANCE_RATIO = 1e-6  # to the pooled variance, so that equal samples make no infinite peak
_LEAST_OWN_SAMPLES = 3  # for a variance of a component's own
_LEAST_MASS = 1e-10
_LEAST_EXPONENT = -200.0  # far smaller shares would be subnormal numbers, which are slow

s, i, r = indices("s i r")
_X, _R, _U = (Tensor(2, name=name) for name in "XRU")
_PROJECTIONS = contract(_X[s, i] * _U[i, r], out=(r, s))
_WEIGHTED_SUMS = contract(_X[s, i] * _R[r, s], out=(i, r))


@dataclass(frozen=True)
class Mixture:
    """Weights, a column of ``means`` for each component, and its variance in every direction.

    Means that were truncated have ``ranks``, and a ``penalty`` in log-likelihood for those.
    """

    weights: Floats
    means: Floats
    variances: Floats
    ranks: tuple[tuple[int, ...], ...] = ()
    penalty: float = 0.0


@dataclass(frozen=True)
class Fit:
    """A mixture, the ``shares`` of each sample (a column) among its components, and their worth."""

    mixture: Mixture
    shares: Floats
    log_likelihood: float
    is_shared: bool
    iterations: int = 1
    converged: bool = False

    @property
    def count(self) -> int:
        """The number of components."""
        return len(self.shares)

    @property
    def merit(self) -> float:
        """What EM raises: the log-likelihood less the mixture's penalty."""
        return self.log_likelihood - self.mixture.penalty

    @property
    def parameters(self) -> int:
        """The number of free parameters, if the means are free."""
        return self.mixture.means.size + self.count - 1 + (1 if self.is_shared else self.count)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion: lower is better."""
        return float(self.parameters * np.log(self.shares.shape[1]) - 2 * self.log_likelihood)


class SphericalEM:
    """Samples, and the steps of EM on them for any number of components."""

    def __init__(self, samples: Floats, context: Context) -> None:
        self.samples, self.context = samples, context
        self.length, self.size = samples.shape
        self.squares = column_products(samples.T, samples.T)
        self._compiled: dict[tuple[str, int], Program] = {}

    def _run(self, title: str, what: Expression, count: int, **operands: Floats) -> Floats:
        operands["X"] = self.samples
        if (title, count) not in self._compiled:
            shapes = {name: operand.shape for name, operand in operands.items()}
            self._compiled[title, count] = self.context.compile(title, what, shapes)
        return self._compiled[title, count].run(operands)[0]

    def projections(self, columns: Floats) -> Floats:
        """A row for each column, with its inner product with each sample."""
        return self._run("E-step", _PROJECTIONS, columns.shape[1], U=columns)

    def weighted_sums(self, weights: Floats) -> Floats:
        """A column for each row of weights."""
        return self._run("M-step", _WEIGHTED_SUMS, len(weights), R=weights)

    def closeness(self, means: Floats) -> Floats:
        """Minus half the squared distance, with a row for each mean."""
        halves = np.ascontiguousarray(self.projections(means))
        halves -= self.squares / 2
        halves -= column_products(means, means)[:, None] / 2
        return halves

    def expectation(self, mixture: Mixture) -> tuple[Floats, Floats]:
        """The posterior shares of each sample, and its log-density."""
        weights, variances = mixture.weights, mixture.variances
        logs = self.closeness(mixture.means)
        logs /= variances[:, None]
        logs += (np.log(weights) - self.size * np.log(2 * np.pi * variances) / 2)[:, None]
        logs -= (peaks := logs.max(axis=0))
        shares = np.exp(np.maximum(logs, _LEAST_EXPONENT, out=logs), out=logs)
        shares /= (totals := shares.sum(axis=0))
        return shares, peaks + np.log(totals)

    def averages(self, shares: Floats) -> tuple[Floats, Floats]:
        """How many samples each component has, and their mean as a column."""
        masses = np.maximum(shares.sum(axis=1), _LEAST_MASS)
        return masses, self.weighted_sums(shares) / masses

    def maximisation(self, shares: Floats, is_shared: bool) -> Mixture:
        """The likeliest mixture for these shares. The samples' mean square must be about 1."""
        masses, means = self.averages(shares)
        variances = (shares @ self.squares / masses - column_products(means, means)) / self.size
        pooled = max(float(variances @ masses) / self.length, _LEAST_VARIANCE)
        variances = np.maximum(variances, max(_LEAST_VARIANCE_RATIO * pooled, _LEAST_VARIANCE))
        variances[is_shared | (masses < _LEAST_OWN_SAMPLES)] = pooled
        return Mixture(masses / masses.sum(), means, variances)

    def judged(self, mixture: Mixture, is_shared: bool) -> Fit:
        """The mixture, with its shares and its likelihood."""
        shares, densities = self.expectation(mixture)
        return Fit(mixture, shares, float(densities.sum()), is_shared)

    def em(self, shares: Floats, is_shared: bool, max_iter: int, tol: float) -> Fit:
        """Alternate the two steps until the merit gains less than ``tol`` a sample."""
        recent: deque[Fit] = deque(maxlen=2)  # a step that changes ranks can lose merit

        def sweep(blocks: list[Floats]) -> tuple[list[Floats], float]:
            recent.append(self.judged(self.maximisation(blocks[0], is_shared), is_shared))
            return [recent[-1].shares], -recent[-1].merit

        found = alternate(sweep, [shares], max_iter, tol=0, floor=tol * self.length)
        best = max(reversed(recent), key=attrgetter("merit"))
        return replace(best, iterations=found.iterations, converged=found.converged)
