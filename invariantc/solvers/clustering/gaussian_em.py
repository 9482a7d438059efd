"""EM for Gaussian mixtures whose covariances are spherical, diagonal or full, and shared or not.

A covariance is a variance times a shape of determinant 1, as in Banfield and Raftery's models.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from invariantc.arrays import FIT_ROUNDING, STEP_ROUNDING, Floats
from invariantc.arrays.views import block_product
from invariantc.solvers.clustering.densities import (
    likeliest_degrees,
    log_kernel,
    resolution,
    sample_weights,
)
from invariantc.solvers.clustering.spherical_em import (
    MixtureFit,
    SphericalEM,
    SphericalMixture,
    guarded_variances,
    iterated,
    posterior,
)

_SHAPE_ROUNDS = 2  # between variances and their common shape; a third changes next to nothing
# The least variance over the squared resolution. A Gaussian of it, summed over a grid of that step,
# is within 0.3% of its integral wherever its mean is. So sitting on ties gains it next to nothing.
_FLOOR = 1 / 3
_LEAST_RESPONSIBILITY = 1e-12  # a responsibility that is left out of a covariance, to save time
_PRIOR_SAMPLES = 2  # of the common shape in each covariance; too few to bias, but none is singular


class Form(NamedTuple):
    """Which entries of a covariance are free, and what the components have in common."""

    structure: Literal["spherical", "diagonal", "full"]
    sharing: Literal["shared", "proportional", "separate"]

    def shape_parameters(self, count: int, size: int) -> int:
        """The number of free parameters of the shapes of ``count`` components."""
        each = {"spherical": 1, "diagonal": size, "full": size * (size + 1) // 2}[self.structure]
        return (each - 1) * (count if self.sharing == "separate" else 1)


@dataclass(frozen=True, kw_only=True)
class EllipticalMixture(SphericalMixture):
    """A mixture whose components are spherical after a linear map that keeps volumes.

    Attributes
    ----------
    whiteners
        Along axis 0, the map of each component, or one for all. A matrix multiplies a row from the
        right, and a vector entry by entry.
    degrees
        Of freedom, of all components. Gaussians have infinitely many.
    """

    form: Form
    whiteners: Floats
    degrees: float

    @property
    def shape_parameters(self) -> int:
        """The number of free parameters of the covariances, besides their sizes."""
        return self.form.shape_parameters(*self.means.T.shape) + math.isfinite(self.degrees)

    def separations(self) -> Floats:
        """The squared distance between each two means, where the components are round."""
        one_way = squared_distances(self.means.T, self.means, self.whiteners)
        return (one_way + one_way.T) / 2


@dataclass(frozen=True, kw_only=True)
class EllipticalFit(MixtureFit):
    """``damping`` multiplies the responsibilities in the next means and covariances."""

    damping: Floats | float


def squared_distances(rows: Floats, means: Floats, whiteners: Floats) -> Floats:
    """From each mean (a column) to each row, after that mean's whitener. A row for each mean."""
    if whiteners.ndim == 2:
        precisions = np.square(whiteners)
        distances: Floats = -2 * (means.T * precisions) @ rows.T
        distances += precisions @ np.square(rows).T
        distances += (np.square(means.T) * precisions).sum(axis=1, keepdims=True)
        return distances
    if len(whiteners) == 1:
        white = rows @ whiteners[0]
        return squared_distances(white, whiteners[0].T @ means, np.ones((1, len(means))))
    offsets = ((rows - mean) @ own for mean, own in zip(means.T, whiteners))
    return np.array([np.vecdot(each, each) for each in offsets])


def expectation(
    distances: Floats, mixture: SphericalMixture, degrees: float
) -> tuple[Floats, Floats]:
    """The E-step, from squared distances over variances: responsibilities and log-densities."""
    logs = log_kernel(distances, size := len(mixture.means), degrees)
    logs += (np.log(mixture.weights) - size * np.log(mixture.variances) / 2)[:, None]
    return posterior(logs)


class GaussianEM:
    """EM for any form of covariance, and the choice among forms.

    Parameters
    ----------
    spherical
        Holds the samples. For full covariances their columns must be linearly independent.
    may_have_tails
        Whether the components are Student's t where that lowers the BIC.

    Examples
    --------
    >>> from invariantc.runtime.context import Context
    >>> X = np.random.default_rng(0).standard_normal((200, 2)) @ [[1, 1], [0, 0.2]]
    >>> em = GaussianEM(SphericalEM(X - X.mean(axis=0), Context()))
    >>> forms = Form("diagonal", "shared"), Form("full", "shared")
    >>> em.best_form(np.ones((1, 200)), forms).structure
    'full'
    """

    def __init__(self, spherical: SphericalEM, may_have_tails: bool = False) -> None:
        self._may_have_tails = may_have_tails
        self.spherical, self.samples = spherical, spherical.samples
        self.length, self.size = self.samples.shape
        self._squares = np.square(self.samples)
        floors = _FLOOR * np.array([resolution(column) for column in self.samples.T]) ** 2
        self._floors = np.maximum(floors, STEP_ROUNDING * self._squares.mean(axis=0))

    @cached_property
    def has_full_rank(self) -> bool:
        """Whether the columns are linearly independent, as full covariances need."""
        if self.length <= self.size:
            return False
        sines = np.abs(np.diagonal(self._triangle)) / np.linalg.norm(self._triangle, axis=0)
        return bool(sines.min() > FIT_ROUNDING)

    @cached_property
    def _triangle(self) -> Floats:
        triangle: Floats = np.linalg.qr(self.samples, mode="r") / np.sqrt(self.length)
        return triangle

    @cached_property
    def basis(self) -> tuple[Floats, Floats, Floats]:
        """White samples, in which full covariances are well conditioned; the map; its inverse."""
        forward = np.asarray(np.linalg.inv(self._triangle), float)
        return self.samples @ forward, forward, self._triangle

    def run(
        self, start: Floats, form: Form, max_iter: int, tol: float, damping: Floats | float = 1.0
    ) -> EllipticalFit:
        """EM from the responsibilities ``start``, until it gains less than ``tol`` a sample."""

        def step(last: Floats) -> EllipticalFit:
            nonlocal damping
            masses, means = self.spherical.averages(counted := self._counted(last, damping))
            scatters = self._scatters(counted, masses, means, form)
            variances, whiteners, _ = self._covariances(scatters, masses, form)
            if form.structure == "spherical":
                distances = -2 * self.spherical.log_kernel(means)
            else:
                distances = squared_distances(self.samples, means, whiteners)
            distances = np.maximum(distances, 0) / variances[:, None]

            degrees = math.inf
            if self._may_have_tails:
                degrees = likeliest_degrees((last * distances).sum(axis=0), self.size)
            damping = sample_weights(distances, self.size, degrees)
            mixture = EllipticalMixture(
                last.sum(axis=1) / last.sum() + sys.float_info.min,  # an empty one has a logarithm
                means,
                variances,
                penalty=math.isfinite(degrees) * math.log(self.length) / 2,
                form=form,
                whiteners=whiteners,
                degrees=degrees,
            )
            found, densities = expectation(distances, mixture, degrees)
            is_shared = form.sharing == "shared"
            return EllipticalFit(mixture, found, float(densities.sum()), is_shared, damping=damping)

        return iterated(step, start, max_iter, tol)

    def _counted(self, responsibilities: Floats, damping: Floats | float) -> Floats:
        """Scaled to the same total, which makes EM for Student's t settle sooner."""
        counted: Floats = responsibilities * damping
        counted *= self.length / counted.sum()
        return counted

    def best_form(
        self, responsibilities: Floats, forms: Sequence[Form], damping: Floats | float = 1.0
    ) -> Form:
        """That of least BIC after one M-step, as in structural EM."""
        masses, means = self.spherical.averages(counted := self._counted(responsibilities, damping))
        scatters = {
            structure: self._scatters(counted, masses, means, Form(structure, "separate"))
            for structure in {form.structure for form in forms}
        }

        def bic(form: Form) -> float:
            free = form.shape_parameters(len(masses), self.size)
            free += 1 if form.sharing == "shared" else len(masses)
            deviance = self._covariances(scatters[form.structure], masses, form)[2]
            return float(deviance + free * np.log(self.length))

        return min(forms, key=bic)

    def _scatters(self, weights: Floats, masses: Floats, means: Floats, form: Form) -> Floats:
        """Each component's sample covariance: a number, a diagonal, or a matrix in white axes."""
        if form.structure == "spherical":
            squares = weights @ self.spherical.squares / masses - np.square(means).sum(axis=0)
            return np.asarray(squares / self.size)
        if form.structure == "diagonal":
            return np.maximum(weights @ self._squares / masses[:, None] - np.square(means.T), 0)
        white, forward, _ = self.basis
        centres = means.T @ forward
        scatters = np.empty((len(masses), self.size, self.size))
        if form.sharing == "shared":  # only the pooled one matters, which is total less between
            total = white.T * weights.sum(axis=0) @ white
            scatters[:] = (total - centres.T * masses @ centres) / self.length
            return scatters
        for k, own in enumerate(weights):
            near = np.flatnonzero(own > _LEAST_RESPONSIBILITY)
            offsets = white[near] - centres[k]
            offsets *= np.sqrt(own[near] / masses[k])[:, None]
            scatters[k] = offsets.T @ offsets
        return scatters

    def _covariances(
        self, scatters: Floats, masses: Floats, form: Form
    ) -> tuple[Floats, Floats, float]:
        """The variances, the whiteners, and minus twice the expected log-likelihood."""
        if form.structure == "spherical":
            variances = guarded_variances(scatters, masses, form.sharing == "shared")
            variances = np.maximum(variances, self._floors.max())
            deviance = self.size * masses @ (np.log(variances) + scatters / variances)
            return variances, np.ones((1, self.size)), float(deviance)

        def pooled(scales: Floats) -> Floats:
            return self._floored(
                block_product(scatters, {0: (masses / scales / self.length)[np.newaxis]})
            )

        shapes = pooled(scales := np.ones(len(masses)))
        for _ in range(0 if form.sharing == "shared" else _SHAPE_ROUNDS):
            scales = guarded_variances(_traces(_inverse_roots(shapes), scatters), masses)
            shapes = pooled(scales)
        if form.sharing == "separate":
            own = masses / (masses + _PRIOR_SAMPLES)
            shapes = (own * scatters.T + (1 - own) * scales * shapes.T).T
            shapes, scales = self._floored(shapes), np.ones(len(masses))

        whiteners = _inverse_roots(shapes)
        traces = _traces(whiteners, scatters)
        if form.structure == "full":
            whiteners = self.basis[1] @ whiteners  # both are upper triangular
        diagonals = whiteners if whiteners.ndim == 2 else np.diagonal(whiteners, 0, 1, 2)
        sizes = np.exp(np.log(np.abs(diagonals)).mean(axis=1))
        variances = np.maximum(scales / sizes**2, np.exp(np.log(self._floors).mean()))
        deviance = self.size * masses @ (np.log(variances) + traces / (variances * sizes**2))
        return variances, (whiteners.T / sizes).T, float(deviance)

    def _floored(self, covariances: Floats) -> Floats:
        """With no feature's variance below its floor."""
        if covariances.ndim == 2:
            return np.asarray(np.maximum(covariances, self._floors))
        _, forward, backward = self.basis
        lacking = np.maximum(self._floors - (covariances @ backward * backward).sum(axis=1), 0)
        if lacking.any():
            covariances = covariances + forward.T * lacking[:, None] @ forward
        ridges = STEP_ROUNDING * np.maximum(np.trace(covariances, 0, 1, 2), self.size)
        return np.asarray(covariances + ridges[:, None, None] * np.eye(self.size))


def _inverse_roots(covariances: Floats) -> Floats:
    if covariances.ndim == 2:
        return np.asarray(covariances**-0.5)
    return np.array([dtrtri(root)[0] for root in np.linalg.cholesky(covariances, upper=True)])


def _traces(whiteners: Floats, scatters: Floats) -> Floats:
    """The mean variance of each component after whitening."""
    if whiteners.ndim == 2:
        return np.asarray((np.square(whiteners) * scatters).mean(axis=1))
    return np.asarray((whiteners @ whiteners.swapaxes(1, 2) * scatters).sum(axis=2).mean(axis=1))
