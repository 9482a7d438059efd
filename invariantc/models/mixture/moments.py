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

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.graph.dsl import Tensor, indices
from invariantc.graph.expression import contract
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.gaussian_em import GaussianEM
from invariantc.solvers.clustering.spherical_em import SphericalMixture
from invariantc.solvers.eigenpairs import lobpcg_eigenpairs
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.power import orthogonal_iteration
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.solvers.spectral import mode_svd
from invariantc.theory.edge import noise_edge

_MOMENT_STEPS = 10  # of power iteration, which takes far fewer where the model holds
_MOMENT_TOLERANCE = 0.05  # a move of a column; EM removes that with the sampling error

_MOST_BY_MOMENTS = 50  # components; the third moment of more is slow to form, and mostly error
_ITERATED_FROM = 25  # features for each eigenvector, from which iterating costs less than all do
_SPAN_TOLERANCE = 1e-2  # a rise in an eigenvalue, which is about its sampling error
_SAMPLES_AT_ONCE = 2048  # whose pairwise products then stay in the cache

i, j, k, s = indices("i j k s")
_Y = Tensor(2, name="Y")
_THIRD = contract(_Y[i, s] * _Y[j, s] * _Y[k, s], out=(i, j, k))


@dataclass(frozen=True)
class CovarianceSpectrum:
    """The eigenvalues of the samples' covariance in falling order, and the eigenvectors."""

    values: Floats
    vectors: Floats
    length: int
    remainder: float = 0.0
    """The sum of the eigenvalues that are not listed."""

    @classmethod
    def of(cls, em: GaussianEM, context: Context, count: int | None = None) -> "CovarianceSpectrum":
        """Eigenvalues past the number of samples are zero, and are left out.

        So may those be that a mixture of ``count`` components does not need.
        """
        if count and _ITERATED_FROM * (count + 1) < min(em.size, em.length):
            values, vectors = lobpcg_eigenpairs(
                lambda basis: em.columns @ (basis.T @ em.columns).T / em.length,
                em.size,
                count - 1,
                count + 1,
                _SPAN_TOLERANCE,
            )
            return cls(values, vectors, em.length, max(em.variances.sum() - values.sum(), 0))
        if em.length >= em.size:
            values, vectors = np.linalg.eigh(em.covariance)
            return cls(np.maximum(values[::-1], 0), vectors[:, ::-1], em.length)
        roots, vectors = mode_svd(em.columns, 0, em.length, context)
        return cls(roots**2 / em.length, vectors, em.length)

    @property
    def rank(self) -> int:
        """The number of eigenvalues above rounding."""
        return int(np.count_nonzero(self.values > FIT_ROUNDING * self.values[0]))

    def noise(self, signals: int) -> float:
        """The mean variance outside the leading directions."""
        return float(self.values[signals:].sum() + self.remainder) / (len(self.vectors) - signals)

    def count_signals(self) -> int:
        """The eigenvalues that stand above the Marchenko–Pastur edge of those after them."""
        edge = noise_edge([self.length, len(self.vectors)], deviations=2) ** 2 / self.length
        floor = FIT_ROUNDING * self.values[0]
        tests = (value > edge * self.noise(k) + floor for k, value in enumerate(self.values))
        return forward_selection(0, (Candidate(*each) for each in enumerate(tests, 1)))


def moment_mixture(
    em: GaussianEM, spectrum: CovarianceSpectrum, count: int, context: Context
) -> SphericalMixture | None:
    """The mixture that has the samples' moments, or ``None`` where they cannot determine it."""
    signals = count - 1
    if not 0 < signals < min(em.size, em.length, _MOST_BY_MOMENTS):
        return None
    noise = max(spectrum.noise(signals), FIT_ROUNDING)
    between, axes = spectrum.values[:signals] - noise, spectrum.vectors[:, :signals]
    if between[-1] <= FIT_ROUNDING * between[0]:
        return None
    lifted = np.ones((count, em.length))
    np.matmul((axes / np.sqrt(between)).T, em.columns, out=lifted[:-1])
    # Outside the span there is only noise, whose size tells each sample's own variance.
    outside = em.size * em.mean_squares - between @ np.square(lifted[:-1])
    scaled = lifted @ outside / (em.size - signals)
    bias = scaled[:, None, None] * np.diag(np.append(1 / between, 0))
    third = _third_sum(lifted, context) - bias - bias.swapaxes(0, 1) - bias.swapaxes(0, 2)
    third /= em.length

    # Any slice has the same eigenvectors (Jennrich), but for sampling error.
    start = np.linalg.eigh(third @ context.random.standard_normal(count))[1]
    tensor = ImplicitTensor.from_symmetric(lambda U: (third @ U * U).sum(axis=1), count, order=3)
    found = orthogonal_iteration(tensor, [start] * 3, _MOMENT_STEPS, _MOMENT_TOLERANCE)
    # No weight is above 1, so no true eigenvalue is below it.
    values = np.copysign(np.maximum(np.abs(found.weights), 1), found.weights)
    means = axes * np.sqrt(between) @ (found.factors[0] * values)[:-1]
    return SphericalMixture(values**-2 / (values**-2).sum(), means, np.full(count, noise))


def _third_sum(columns: Floats, context: Context) -> Floats:
    """Of the columns' outer cubes. Blocks are padded with zeros, so that few programs do."""
    step = min(1 << columns.shape[1].bit_length(), _SAMPLES_AT_ONCE)
    block = np.empty((len(columns), step))
    program = context.compile("third moment", _THIRD, {"Y": block.shape})
    total = np.zeros((len(columns),) * 3)
    for start in range(0, columns.shape[1], step):
        width = (own := columns[:, start : start + step]).shape[1]
        block[:, :width], block[:, width:] = own, 0
        total += program.run({"Y": block})[0]
    return total
