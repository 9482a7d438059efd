"""How far fitted principal subspaces are from the true ones, by balanced half-sampling."""

import numpy as np
from scipy.linalg import subspace_angles

from invariantc.arrays import Floats
from invariantc.models.projection.blocks import BlockedSamples
from invariantc.models.projection.subspace_ranks import arbitrary_cuts
from invariantc.models.projection.subspaces import SubspaceFit, deciding_matrices, refitted

_QUARTERS = 4  # of the samples, which pair off into halves in three ways
_STRETCHES = 4  # of neighbours in each quarter, at most; few, so that a series' halves differ


def angle_errors(fit: SubspaceFit, principal: BlockedSamples) -> Floats:
    """For each mode, an estimate of the largest principal angle to the truth; NaN below 4 samples.

    A subspace that is cut from a smooth spectrum may be that of correlated noise, in any number of
    samples. If the mode's ``principal`` vectors have a clear gap, the distance to them counts too.
    """
    angles = _sampling_errors(fit)
    for mode in fit.blocks.proper_modes:
        cut = fit.blocks.ranks[mode], fit.blocks.shape[mode]
        turn = min(_turn(matrix, *cut) for matrix in deciding_matrices(fit, mode))
        angles[mode] = np.maximum(angles[mode], turn)
    for mode in set(arbitrary_cuts(fit.blocks)).difference(arbitrary_cuts(principal)):
        distance = subspace_angles(fit.blocks.factors[mode], principal.factors[mode])[0]
        angles[mode] = np.maximum(angles[mode], distance)
    return angles


def _turn(matrix: Floats, rank: int, size: int) -> float:
    """How far noise with this spectrum outside the subspace turns it, if the two are unrelated.

    Noise with eigenvalues λ_j about a mean m couples a generic unit vector to direction j by
    (λ_j − m)/√size. To first order that turns it by this over its own gap to λ_j.
    """
    weakest = np.linalg.eigvalsh(matrix[:rank, :rank])[0]
    tail = np.pad(np.linalg.eigvalsh(matrix[rank:, rank:]), (size - len(matrix), 0))
    if weakest <= tail[-1]:
        return np.pi / 2
    return float(np.arctan(np.sqrt(np.mean(((tail - tail.mean()) / (weakest - tail)) ** 2))))


def _sampling_errors(fit: SubspaceFit) -> Floats:
    """From the three ways of pairing quarters of the samples.

    Two halves of the samples err independently, so the cosine between their subspaces is the
    squared cosine of either's error. The squared tangent of an error falls as one over the degrees
    of freedom. Nothing is assumed of the law of the terms or of the noise.
    """
    n_samples, modes = len(fit.blocks.rotated), fit.blocks.proper_modes
    angles = np.zeros(len(fit.blocks.ranks))
    if n_samples < _QUARTERS:
        angles[modes] = np.nan
        return angles
    stretches = _QUARTERS * min(max(fit.blocks.freedom // _QUARTERS, 1), _STRETCHES)
    quarters, between = np.arange(n_samples) * stretches // n_samples % _QUARTERS, []
    for partner in range(1, _QUARTERS):
        half = np.isin(quarters, (0, partner))
        first, second = refitted(fit, half), refitted(fit, ~half)
        between.append([subspace_angles(first[mode], second[mode])[0] for mode in modes])
    sines = np.mean(2 * np.sin(np.divide(between, 2)) ** 2, axis=0)  # squared, of a half's error
    share = (n_samples / 2 - 1) / (n_samples - 1)
    angles[modes] = np.arctan2(np.sqrt(share * sines), np.sqrt(np.maximum(1 - sines, 0)))
    return angles
