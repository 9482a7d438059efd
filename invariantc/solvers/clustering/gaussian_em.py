"""EM for mixtures whose covariances are spherical, diagonal or full, and shared or not."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dtrtri

from invariantc.arrays import FIT_ROUNDING, STEP_ROUNDING, Floats
from invariantc.runtime.jit import compiled
from invariantc.solvers.clustering.covariances import (
    SHARED,
    SHARINGS,
    Axes,
    blurred_distances,
    expected_deviances,
    likeliest_covariances,
    row_sums,
    sample_moments,
)
from invariantc.solvers.clustering.densities import (
    ROUND,
    likeliest_degrees,
    normalised_densities,
    resolution,
    robust_weights,
    squared_distances,
    sum_of_logs,
)
from invariantc.solvers.clustering.gaps import are_all_apart
from invariantc.solvers.clustering.spherical_em import MixtureFit, SphericalMixture

_CLEAR_SINE = 1e-4  # of a column to the earlier ones; Cholesky's factor then has eight digits
_SCREENED = 2000  # values of a feature, among which a point mass of 0.3% shows as a tie
_GAIN_AHEAD = 20  # times its last step's: what EM has left if its gains fall by 5% a step


class Form(NamedTuple):
    """Which entries of a covariance are free, and what the components have in common."""

    structure: Literal["spherical", "diagonal", "full"]
    sharing: Literal["shared", "proportional", "separate"]

    def shape_parameters(self, count: int, size: int) -> int:
        """The number of free parameters of the shapes of ``count`` components."""
        each = {"spherical": 1, "diagonal": size, "full": size * (size + 1) // 2}[self.structure]
        return (each - 1) * (count if self.sharing == "separate" else 1)

    def parameters(self, count: int, size: int) -> int:
        """The same for the whole of a mixture of Gaussians."""
        variances = 1 if self.sharing == "shared" else count
        return count * (size + 1) - 1 + variances + self.shape_parameters(count, size)


@dataclass(frozen=True, kw_only=True)
class EllipticalMixture(SphericalMixture):
    """A mixture whose covariances were fitted in one ``form``."""

    form: Form

    @property
    def shape_parameters(self) -> int:
        """The number of free parameters of the covariances, besides their sizes."""
        return self.form.shape_parameters(*self.means.T.shape) + math.isfinite(self.degrees)

    def separations(self) -> Floats:
        """The squared distance between each two means, where the components are round."""
        one_way = squared_distances(self.means.copy(), self.means.T.copy(), self.whiteners)
        return (one_way + one_way.T) / 2


@dataclass(frozen=True, kw_only=True)
class EllipticalFit(MixtureFit):
    """A fit from which EM can go on.

    Attributes
    ----------
    columns
        The samples.
    distances
        Squared, from each mean to each sample, where that component is round.
    counted
        The responsibilities as they count in the next means and covariances.
    gain
        That of the last step, in log-likelihood.
    """

    mixture: EllipticalMixture
    columns: Floats
    distances: Floats
    counted: Floats
    gain: float

    @property
    def form(self) -> Form:
        """That of the covariances."""
        return self.mixture.form

    @cached_property
    def are_apart(self) -> bool:
        """By :func:`are_all_apart`."""
        return are_all_apart(self.columns, self)


class GaussianEM:
    """EM for any form of covariance, and the choice among forms.

    Parameters
    ----------
    columns
        A centred sample in each. For full covariances the rows must be linearly independent.
    may_have_tails
        Whether the components are Student's t where that lowers the BIC.
    may_have_ties
        Whether a feature with tied values is taken to be spread evenly over its resolution. The
        likelihood is then a bound on that of the discrete data, so sitting on ties gains nothing.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 2)) @ [[1, 1], [0, 0.2]]
    >>> em = GaussianEM((X - X.mean(axis=0)).T)
    >>> forms = Form("diagonal", "shared"), Form("full", "shared")
    >>> em.best_form(np.ones((1, 200)), forms).structure
    'full'
    """

    def __init__(
        self, columns: Floats, may_have_tails: bool = False, may_have_ties: bool = False
    ) -> None:
        self.columns = np.ascontiguousarray(columns)
        self.size, self.length = columns.shape
        self.may_have_tails = may_have_tails
        self.variances: Floats = np.vecdot(self.columns, self.columns) / self.length
        self._blur = np.zeros(self.size)
        self._axes: dict[str, Axes] = {}
        if may_have_ties:
            screened = np.sort(self.columns[:, :: max(self.length // _SCREENED, 1)])
            for j in np.flatnonzero((screened[:, 1:] == screened[:, :-1]).any(axis=1)):
                self._blur[j] = resolution(np.sort(self.columns[j])) ** 2 / 12

    @property
    def has_ties(self) -> bool:
        """Whether any feature is spread over its resolution."""
        return bool(self._blur.any())

    def plain(self) -> "GaussianEM":
        """For Gaussians that ignore ties. It shares what has been computed from the samples."""
        plain = copy(self)
        plain.may_have_tails, plain._blur = False, np.zeros(self.size)
        plain._axes = {}
        return plain

    def subset(self, places: NDArray[np.intp]) -> "GaussianEM":
        """For some of the samples, centred anew, with the resolutions of all."""
        columns = self.columns.take(places, axis=1)
        subset = GaussianEM(columns - columns.mean(axis=1, keepdims=True), self.may_have_tails)
        subset._blur = self._blur
        return subset

    @cached_property
    def covariance(self) -> Floats:
        """Of all the samples."""
        covariance: Floats = self.columns @ self.columns.T / self.length
        return covariance

    @cached_property
    def _triangle(self) -> Floats:
        return gram_root(self.columns, self.covariance)

    @cached_property
    def has_full_rank(self) -> bool:
        """Whether the features are linearly independent, as full covariances need."""
        if self.length <= self.size:
            return False
        return bool((self._triangle.diagonal() ** 2 > FIT_ROUNDING**2 * self.variances).all())

    @cached_property
    def mean_squares(self) -> Floats:
        """Of each sample."""
        squares: Floats = squared_distances(self.columns, np.zeros((1, self.size)), ROUND)[0]
        squares /= self.size
        return squares

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats]:
        """The triangular map of a row to white axes, which keeps volumes, and its inverse."""
        backward = self._triangle / math.exp(np.log(np.abs(self._triangle.diagonal())).mean())
        return dtrtri(backward)[0], backward

    def axes(self, structure: str) -> Axes:
        """The samples for that structure of covariance. A full one is best conditioned in white."""
        if structure not in self._axes:
            columns, floors, blur = self.columns, STEP_ROUNDING * self.variances, self._blur[None]
            if structure == "spherical":
                squares, floors = self.mean_squares[None], floors.max(keepdims=True)
                blur = blur.mean(keepdims=True)
            elif structure == "diagonal":
                squares = np.square(columns)
            else:
                (forward, backward), squares = self._whitening, np.empty((0, 0))
                columns, blur = forward.T @ columns, forward.T * blur @ forward
                floors = STEP_ROUNDING * np.square(self._triangle.diagonal() / backward.diagonal())
            self._axes[structure] = Axes(columns, squares, floors, blur[None])
        return self._axes[structure]

    def run(
        self,
        start: Floats | EllipticalFit,
        form: Form,
        max_iter: int,
        tol: float,
        bic: float = math.inf,
    ) -> EllipticalFit:
        """EM from responsibilities or from a fit, until it gains less than ``tol`` a sample.

        It gives up once it is too slow to get below ``bic``.
        """
        if isinstance(start, EllipticalFit):
            weights, counted = start.responsibilities, start.counted
            last = start.objective if start.form == form else -math.inf
        else:
            weights = counted = np.ascontiguousarray(start)
            last = -math.inf
        price, least = math.log(self.length) / 2, float(tol * self.length)
        to_beat = form.parameters(len(weights), self.size) * price - bic / 2
        model = self.axes(form.structure), SHARINGS.index(form.sharing), self.may_have_tails
        parameters, (found, counted, distances), likelihood, steps, gain = (
            _expectation_maximisation(*model, weights, counted, last, int(max_iter), least, to_beat)
        )
        weights, means, variances, whiteners, degrees = parameters
        if form.structure == "full":
            forward, backward = self._whitening
            means, whiteners = means @ backward, forward @ whiteners
        mixture = EllipticalMixture(
            *(weights, means.T, variances),
            penalty=math.isfinite(degrees) * price,
            form=form,
            whiteners=whiteners,
            degrees=degrees,
        )
        return EllipticalFit(
            mixture=mixture,
            responsibilities=found,
            log_likelihood=likelihood,
            is_shared=form.sharing == "shared",
            iterations=steps,
            converged=gain <= least,
            columns=self.columns,
            distances=distances,
            counted=counted,
            gain=gain,
        )

    def best_form(self, weights: Floats, forms: Sequence[Form]) -> Form:
        """That of least BIC after one M-step with these responsibilities, as in structural EM."""
        return forms[0] if len(forms) == 1 else min(self.step_bics(weights, forms))[1]

    def step_bics(self, weights: Floats, forms: Sequence[Form]) -> Iterator[tuple[float, Form]]:
        """The expected BIC after one M-step, less a constant, and the form that has it."""
        weights, price = np.ascontiguousarray(weights), math.log(self.length)
        for structure, alike in groupby(forms, attrgetter("structure")):
            own = list(alike)
            sharings = np.array([SHARINGS.index(form.sharing) for form in own])
            for form, deviance in zip(
                own, expected_deviances(self.axes(structure), weights, sharings).tolist()
            ):
                yield deviance + form.parameters(len(weights), self.size) * price, form


def gram_root(rows: Floats, gram: Floats) -> Floats:
    """The upper triangular root of the rows' Gram matrix over their length, which is ``gram``.

    Cholesky's method is the quicker, and QR the more exact where a row nearly depends on others.
    """
    root, failure = dpotrf(gram)
    if failure or (root.diagonal() ** 2 < _CLEAR_SINE**2 * gram.diagonal()).any():
        root = np.asarray(np.linalg.qr(rows.T, mode="r")) / math.sqrt(rows.shape[1])
    return np.asarray(root)


@compiled
def _expectation_maximisation(
    axes: Axes,
    sharing: int,
    may_have_tails: bool,
    responsibilities: Floats,
    counted: Floats,
    last: float,
    max_iter: int,
    least_gain: float,
    to_beat: float,
) -> tuple[
    tuple[Floats, Floats, Floats, Floats, float], tuple[Floats, Floats, Floats], float, int, float
]:
    """The parameters; the last E-step's arrays and likelihood; the steps; the last one's gain."""
    size, length = axes.columns.shape
    degrees, steps = math.inf, 0
    while True:
        masses, means, scatters = sample_moments(axes, counted, sharing)
        weights = row_sums(responsibilities) if may_have_tails else masses
        # Under a t, a lone sample counts as many, and would be given a variance of its own.
        masses = masses if sharing == SHARED else weights
        variances, whiteners = likeliest_covariances(axes, masses, scatters, sharing)
        total = weights.sum()
        for k in range(len(weights)):
            weights[k] /= total

        distances = blurred_distances(axes, means, whiteners)
        if may_have_tails:
            degrees = likeliest_degrees(distances, variances, responsibilities, size)
        responsibilities, peaks, totals = normalised_densities(
            distances, weights, variances, size, degrees
        )
        counted = robust_weights(distances, variances, responsibilities, size, degrees)

        likelihood = peaks.sum() + sum_of_logs(totals, 1.0, 0.0)
        objective = likelihood - math.isfinite(degrees) * math.log(length) / 2
        gain, last, steps = objective - last, objective, steps + 1
        if steps >= max_iter or not gain > max(least_gain, (to_beat - likelihood) / _GAIN_AHEAD):
            parameters = weights, means, variances, whiteners, degrees
            return parameters, (responsibilities, counted, distances), likelihood, steps, gain
