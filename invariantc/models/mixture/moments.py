"""A mixture of spherical Gaussians from its second and third moments.

The covariance is that of the k means plus the noise variance in every direction. So its top k − 1
eigenvectors span the centred means, and the other eigenvalues are the variance. In that span,
scaled to make the means' covariance the identity, and with a 1 appended, the means times the roots
of their weights are orthonormal, at whatever angles they were. The third moment, less the noise's
part, is then an orthogonal tensor with those eigenvectors and the eigenvalues 1/√weight.

Appending the 1 makes the result independent of the origin: a mean may be zero, or opposite another.
"""

from dataclasses import dataclass

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, Given
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import contract
from invariantc.runtime.bound import BoundProgram
from invariantc.runtime.moments import MomentTensor
from invariantc.runtime.program import Shape
from invariantc.solvers.clustering.spherical_em import SphericalEM, SphericalMixture
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import column_products
from invariantc.solvers.power import deflation, orthogonal_iteration
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.solvers.spectral import mode_svd
from invariantc.theory.edge import noise_edge

_MOMENT_STEPS = 50  # of power iteration, which takes far fewer where the model holds
_MOMENT_TOLERANCE = 1e-3  # a move of a column; EM removes that with the sampling error

i, j, k, r = indices("i j k r")
_N, _U, _m = Tensor(2, name="N"), Tensor(2, name="U"), Tensor(1, name="m")
_THIRD = Tensor(3, name="M")[i, j, k] - _m[i] * _N[j, k] - _m[j] * _N[i, k] - _m[k] * _N[i, j]
_MTTKRP = contract(_THIRD * _U[j, r] * _U[k, r], out=(i, r))


@dataclass(frozen=True)
class CovarianceSpectrum:
    """The eigenvalues of the samples' covariance in falling order, and the eigenvectors."""

    values: Floats
    vectors: Floats
    length: int

    @classmethod
    def of(cls, em: SphericalEM) -> "CovarianceSpectrum":
        """Eigenvalues past the number of samples are zero, and are left out."""
        roots, vectors = mode_svd(em.samples, 1, min(em.samples.shape), em.context)
        return cls(roots**2 / em.length, vectors, em.length)

    @property
    def rank(self) -> int:
        """The number of eigenvalues above rounding."""
        return int(np.count_nonzero(self.values > FIT_ROUNDING * self.values[0]))

    def noise(self, signals: int) -> float:
        """The mean variance outside the leading directions."""
        return float(self.values[signals:].sum()) / (len(self.vectors) - signals)

    def count_signals(self) -> int:
        """The eigenvalues that stand above the Marchenko–Pastur edge of those after them."""
        edge = noise_edge([self.length, len(self.vectors)], deviations=2) ** 2 / self.length
        floor = FIT_ROUNDING * self.values[0]
        tests = (value > edge * self.noise(k) + floor for k, value in enumerate(self.values))
        return forward_selection(0, (Candidate(*each) for each in enumerate(tests, 1)))


def moment_mixture(
    em: SphericalEM, spectrum: CovarianceSpectrum, count: int
) -> SphericalMixture | None:
    """The mixture that has the samples' moments, or ``None`` where they cannot determine it."""
    signals = count - 1
    if not 0 < signals < len(spectrum.values):
        return None
    noise = max(spectrum.noise(signals), FIT_ROUNDING)
    between, axes = spectrum.values[:signals] - noise, spectrum.vectors[:, :signals]
    if between[-1] <= FIT_ROUNDING * between[0]:
        return None
    coordinates = em.projections(axes)
    lifted = np.column_stack([coordinates.T / np.sqrt(between), np.ones(em.length)])
    # Outside the span there is only noise, whose size tells each sample's own variance.
    outside = em.squares - column_products(coordinates, coordinates)
    third = MomentTensor(lifted, 3)
    operands: dict[str, Given] = {
        "M": third,
        "m": outside @ lifted / (em.length * (em.size - signals)),
        "N": np.diag(np.append(1 / between, 0)),
    }
    shapes: dict[str, Shape] = {"M": third.spec, "m": (count,), "N": (count, count)}
    held: dict[int, BoundProgram] = {}

    def mttkrp(columns: Floats) -> Floats:
        if (width := columns.shape[1]) not in held:
            program = em.context.compile("third moment", _MTTKRP, shapes | {"U": columns.shape})
            held[width] = program.bind(None, copy=False, **operands)
        result: Floats = held[width](U=columns)
        return result

    tensor, random = ImplicitTensor.from_symmetric(mttkrp, count, order=3), em.context.random
    one_by_one = deflation(tensor, count, random, max_iter=_MOMENT_STEPS, tol=_MOMENT_TOLERANCE)
    found = orthogonal_iteration(tensor, one_by_one.factors, _MOMENT_STEPS, _MOMENT_TOLERANCE)
    # No weight is above 1, so no true eigenvalue is below it.
    values = np.copysign(np.maximum(np.abs(found.weights), 1), found.weights)
    means = axes * np.sqrt(between) @ (found.factors[0] * values)[:-1]
    return SphericalMixture(values**-2 / (values**-2).sum(), means, np.full(count, noise))
