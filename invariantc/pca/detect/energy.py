"""The melon against Gaussian noise of a given size: a chi-square test, in one pass.

Symmetry and centring only take degrees of freedom away, so a few sampled entries settle them.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import chdtrc

from invariantc.arrays import Source
from invariantc.arrays.reductions import check_finite
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.expression import Term
from invariantc.graph.named import melon
from invariantc.pca.detect.calibration import Evidence
from invariantc.pca.inputs import in_safe_scale
from invariantc.pca.noise.centring import CENTRED, check_not_standardised
from invariantc.pca.noise.sampling import SpotCheck, spot_check
from invariantc.pca.noise.symmetry import exact_symmetry
from invariantc.runtime.context import Context
from invariantc.theory.kac_rice import independent_entries

_SAFE_ENERGY = 1e-200, 1e200  # within these, no square that counts has left float64


def is_melon(terms: Sequence[Term], order: int) -> bool:
    """Whether this is a positive multiple of the sum of the squared entries."""
    factors = terms[0].factors
    is_square = len(factors) == 2 and factors[0] == factors[1]
    is_single = len(terms) == 1 and terms[0].coefficient > 0 and not terms[0].out
    return is_single and is_square and len(set(factors[0].labels)) == order


def energy_test(data: Source, sigma: float, context: Context) -> Evidence:
    """Only data that are not finite, or whose squares leave float64, are read again."""
    scale = 1.0
    sample, energy = _read(data, context)
    if not _SAFE_ENERGY[0] < energy < _SAFE_ENERGY[1]:
        tensor, scale = in_safe_scale(data, check_finite(data, context.scan_bytes)[0], context)
        sample, energy = _read(tensor, context)

    if data.is_sparse:
        symmetry = exact_symmetry(data, check_finite(data, context.scan_bytes)[0], context)
    else:
        symmetry = sample.symmetry(data.dtype)
    found = sample.centring(CENTRED)
    centred = {max(summed, key=data.shape.__getitem__): each for summed, each in found.items()}
    for mode, fibres in centred.items():
        check_not_standardised(mode, fibres)
    freedom = _freedom(data.shape, symmetry, found)
    norm = min(math.sqrt(energy) * scale / sigma, 1e150)
    return Evidence(
        z_score=(norm**2 - freedom) / math.sqrt(2 * freedom),
        p_value=float(chdtrc(freedom, norm**2)),
        calibration=f"the chi-square law with {freedom} degrees of freedom",
        null_skewness=math.sqrt(8 / freedom),
        null_scores=(),
        graphs=(melon(data.ndim).einsum,),
        symmetric_modes=mode_groups(symmetry),
        centred_modes=tuple(sorted(centred)),
    )


def _read(tensor: Source, context: Context) -> tuple[SpotCheck, float]:
    """A sample and the sum of squares, in one pass."""
    with np.errstate(all="ignore"):
        sample = spot_check(tensor, context, with_entries=True)
        if sample.energy is not None:
            return sample, sample.energy
        [program] = context.reserve([(melon(tensor.ndim), {"T": TensorSpec(tensor.shape)})])
        return sample, float(program.run({"T": tensor})[0])


def _freedom(shape: tuple[int, ...], symmetry: Symmetry, found: Collection[tuple[int, ...]]) -> int:
    """The dimension in which the noise lies, once the means over these sets of modes are gone."""
    sizes = [size - ((mode,) in found) for mode, size in enumerate(shape)]
    freedom = independent_entries(sizes, symmetry)
    # A centred slice loses its mean, and those of all modes share the grand mean.
    kept = {symmetry[min(set(range(len(shape))) - set(s))] for s in found if len(s) > 1}
    freedom -= sum(shape[name] - 1 for name in kept) + bool(kept)
    return max(freedom, 1)
