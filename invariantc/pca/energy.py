"""The melon against Gaussian noise of a given size: a chi-square test, in one pass.

Symmetry and centring only take degrees of freedom away, so a few sampled entries settle them.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from invariantc.compiler.spec import TensorSpec
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.expression import Term
from invariantc.graph.named import melon
from invariantc.pca.calibration import Evidence
from invariantc.pca.centring import CENTRED, Fibres, check_not_standardised, fibres_and_slices
from invariantc.pca.symmetry import sampled_symmetry
from invariantc.pca.workspace import Workspace
from invariantc.runtime.arrays import Source, blocks, read, survey

_SAFE = 1e-200, 1e200
_FIBRES = 16
_NEGLIGIBLE = 8  # fibres longer than this times the root of the size cost under 0.1 deviations


def is_melon(terms: Sequence[Term], order: int) -> bool:
    """Whether this is a positive multiple of the sum of the squared entries."""
    factors = terms[0].factors
    is_square = len(factors) == 2 and factors[0] == factors[1]
    is_single = len(terms) == 1 and terms[0].coefficient > 0 and not terms[0].out
    return is_single and is_square and len(set(factors[0].labels)) == order


def energy_test(data: Source, sigma: float, space: Workspace) -> Evidence:
    """Only data that are not finite, or whose squares leave float64, are read again."""
    graph, tensor, scale = melon(len(data.shape)), data, 1.0
    [program] = space.compile([(graph, {"T": TensorSpec(data.shape)})])
    with np.errstate(all="ignore"):
        energy = float(program.run({"T": data})[0])
    if not _SAFE[0] < energy < _SAFE[1]:
        tensor, scale = space.rescaled(data, survey(data, space.scan_bytes)[0])
        energy = float(program.run({"T": tensor})[0])

    random = np.random.default_rng(0)
    symmetry = sampled_symmetry(tensor, data.dtype, random)
    freedom, centred = _freedom(tensor, symmetry, random, space)
    norm = min(math.sqrt(energy) * scale / sigma, 1e150)
    return Evidence(
        z_score=(norm**2 - freedom) / math.sqrt(2 * freedom),
        p_value=float(chdtrc(freedom, norm**2)),
        calibration=f"the chi-square law with {freedom} degrees of freedom",
        null_skewness=math.sqrt(8 / freedom),
        null_scores=(),
        graphs=(graph.einsum,),
        symmetric_modes=mode_groups(symmetry),
        centred_modes=centred,
    )


def _freedom(
    tensor: Source, symmetry: Symmetry, random: np.random.Generator, space: Workspace
) -> tuple[int, tuple[int, ...]]:
    """The dimension in which the noise lies, and the centred modes."""
    shape = tensor.shape
    found: list[tuple[int, ...]] = []
    for summed in fibres_and_slices(len(shape)):
        length = math.prod(shape[mode] for mode in summed)
        is_new = not any(set(other) <= set(summed) for other in found)
        if is_new and 1 < length <= _NEGLIGIBLE * math.sqrt(math.prod(shape)):
            fibres = _sampled(tensor, summed, random, space)
            if fibres.are_centred(CENTRED, 1e-6):
                check_not_standardised(max(summed, key=shape.__getitem__), fibres)
                found.append(summed)
    sizes = [size - ((mode,) in found) for mode, size in enumerate(shape)]
    freedom = math.prod(math.comb(sizes[c] + k - 1, k) for c, k in Counter(symmetry).items())
    # A centred slice loses its mean, and those of all modes share the grand mean.
    kept = {symmetry[min(set(range(len(shape))) - set(s))] for s in found if len(s) > 1}
    freedom -= sum(shape[name] - 1 for name in kept) + bool(kept)
    return max(freedom, 1), tuple(sorted({max(s, key=shape.__getitem__) for s in found}))


def _sampled(
    tensor: Source, summed: tuple[int, ...], random: np.random.Generator, space: Workspace
) -> Fibres:
    shape = tensor.shape
    one = [size if mode in summed else 1 for mode, size in enumerate(shape)]
    places = [size // length for size, length in zip(shape, one)]
    chosen = random.choice(math.prod(places), min(_FIBRES, math.prod(places)), replace=False)
    sums, norms = np.zeros((2, len(chosen)))
    for fibre, place in enumerate(zip(*np.unravel_index(chosen, places))):
        for cuts in blocks(one, space.scan_bytes):
            values = read(
                tensor, tuple(slice(c.start + p, c.stop + p) for c, p in zip(cuts, place))
            )
            sums[fibre] += values.sum()
            norms[fibre] += np.square(values).sum()
    if not norms.any():
        return Fibres(math.prod(one), 1.0, 0.0, 0)
    shares = norms / norms.sum()
    ratio = sums @ sums / norms.sum()
    return Fibres(math.prod(one), ratio, 1 / (shares @ shares), int(np.count_nonzero(norms)))
