"""The top eigenvalues of a graph's cuts as a statistic, whose null law is found by drawing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, repeat

import numpy as np

from invariantc.arrays import Floats, Source, TensorLike
from invariantc.arrays.reductions import check_finite
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import LimitError
from invariantc.graph.canonical import Symmetry
from invariantc.graph.distinct import distinct
from invariantc.graph.expression import Expression, Term
from invariantc.graph.named import melon, pillow
from invariantc.pca.cuts import TENSOR, cut_matrices, has_odd_degree
from invariantc.pca.detect.calibration import (
    MOST_DRAWS,
    Evidence,
    TailProbability,
    evidence_of,
    simulated_tail,
)
from invariantc.pca.detect.families import assignments, spec_of
from invariantc.pca.detect.known_noise import gaussian_preprocessing
from invariantc.pca.eigenvectors import LANCZOS_VECTORS, CutSpectrum
from invariantc.pca.inputs import formed
from invariantc.pca.noise.flips import flips
from invariantc.pca.noise.preprocessing import Preprocessing, recognise
from invariantc.pca.noise.scales import noise_scales
from invariantc.runtime.context import Context
from invariantc.theory.kac_rice import kac_rice_law
from invariantc.theory.noise import gaussian_noise

_PILOT = 20  # draws that set the eigenvalues' weights, whose error does not affect the level
_EIGENVALUE_DRAWS = 199  # with the data that makes 200: twice what an alpha of 1% needs
_STEADY = 1e-4  # of an eigenvalue: the least spread that is not Lanczos' tolerance
_OVERWHELMING = 1e6  # times sigma; larger entries are scaled down, and still beat every draw


def eigenvalue_test(
    data: Source,
    named: Sequence[Term] | None,
    sigma: float | None,
    alpha: float,
    context: Context,
) -> tuple[Evidence, int]:
    """The evidence, and the number of missing entries."""
    if alpha * (MOST_DRAWS + 1) < 1:
        raise LimitError(
            f"the eigenvalue's p-value comes from at most {MOST_DRAWS} draws, so it cannot reach "
            f"alpha = {alpha:g}. Use the default statistic."
        )
    terms, order = tuple(named or ()), data.ndim

    def usable_cuts(preprocessing: Preprocessing) -> list[Expression]:
        shape, symmetry, apart = preprocessing.shape, preprocessing.symmetry, tuple(range(order))
        if not terms:
            safe = _pillow_cuts(shape, symmetry, preprocessing.correlated)
            return safe or _pillow_cuts(shape, symmetry)
        cuts = [
            distinct(cut) if all(term.is_graph for term in cut.terms) else cut
            for cut in _named_cuts(terms, symmetry)
            if any(assignments(term, shape, apart) for term in cut.terms)
        ]
        return cuts if sum(size > 1 for size in shape) > 1 else []

    draws: Iterator[TensorLike]
    if sigma is None:
        tensor, preprocessing, cuts = recognise(data, terms, usable_cuts, context)
        symmetry, centred, missing = (
            preprocessing.symmetry,
            preprocessing.centred,
            preprocessing.missing,
        )
        tensor = _evened(preprocessing.apply(tensor, False, context), symmetry, context)
        draws, what, copies = flips(tensor, symmetry, context), "random sign flips", 0
    else:
        tensor, scale, symmetry, centred = gaussian_preprocessing(data, terms, context)
        tensor, context = formed(tensor, context)
        unit = (
            max(sigma / scale, check_finite(tensor, context.scan_bytes)[0] / _OVERWHELMING) or 1.0
        )
        tensor, missing = context.map(lambda values: values / unit, tensor), 0
        cuts = [] if terms else _pillow_cuts(tensor.shape, symmetry)
        cuts = cuts or _named_cuts(terms or melon(order).terms, symmetry)
        draws = (gaussian_noise(shape, symmetry, context.random) for shape in repeat(tensor.shape))
        what, copies = "simulated noise tensors", 3

    specs = {TENSOR: spec_of(tensor.shape, symmetry)}
    spectra = [CutSpectrum(matrix, specs, context, has_odd_degree(matrix)) for matrix in cuts]
    own = copies * tensor.size + 3 * LANCZOS_VECTORS * max(tensor.shape)
    context.reserve((spectrum.request for spectrum in spectra), ENTRY_BYTES * own)
    tail = _calibrated(spectra, tensor, draws, alpha, what, context)
    names = tuple(term.einsum for cut in cuts for term in cut.terms if term.is_graph)
    return evidence_of(tail, names, symmetry, centred), missing


def _named_cuts(terms: Sequence[Term], symmetry: Symmetry) -> list[Expression]:
    cuts = cut_matrices(terms, len(symmetry), one_vector=False)
    return [cut for mode, cut in cuts.items() if len(cuts) == 1 or symmetry[mode] == mode]


def _pillow_cuts(
    shape: tuple[int, ...], symmetry: Symmetry, without: Sequence[int] = ()
) -> list[Expression]:
    """For each mode, its diagonal-deleted Gram matrix with that of each other mode in between.

    The inner matrix favours the spike's direction, as a step of power iteration would. So these
    see as much as the tetrahedron's cut, at a few times the cost of the melon's.
    """
    order, cuts = len(shape), []
    modes = [mode for mode, size in enumerate(shape) if size > 1]
    for mode in (mode for mode in modes if symmetry[mode] == mode):
        terms = []
        for colour in (other for other in modes if other != mode and other not in without):
            [term] = cut_matrices(pillow(colour, order).terms, order, False)[mode].terms
            inner = sorted({factor.labels[colour] for factor in term.factors})
            terms += _unequal(_unequal([term], *inner), *term.out)
        cuts += [Expression(terms)] if terms else []
    return cuts


def _unequal(terms: list[Term], first: str, second: str) -> list[Term]:
    merged = (replace(term, coefficient=-term.coefficient) for term in terms)
    return terms + [term.renamed({second: first}) for term in merged]


def _evened(tensor: Source, symmetry: Symmetry, context: Context) -> Source:
    """So that no noisy slice owns the top eigenvalue. No sign enters, so flips stay exact."""
    largest, _ = check_finite(tensor, context.scan_bytes)
    noise = noise_scales(tensor, kac_rice_law(tensor.shape, symmetry), largest, context)
    return context.map(
        lambda values: values / (noise.sigma or 1), noise.winsorised(tensor, context)
    )


def _calibrated(
    spectra: Sequence[CutSpectrum],
    tensor: Source,
    draws: Iterator[TensorLike],
    alpha: float,
    what: str,
    context: Context,
) -> TailProbability:
    """Each eigenvalue counts in its own null deviations, which some first draws estimate."""

    def tops(tensor: TensorLike) -> Floats:
        random = np.random.default_rng(0)
        return np.array([each.top({TENSOR: tensor}, random).values.sum() for each in spectra])

    pilot = np.array(list(map(tops, islice(draws, _PILOT))))
    mean, spread = pilot.mean(0), pilot.std(0, ddof=1)
    # An eigenvalue that no draw changes must not win or lose a tie by its rounding.
    weights = 1 / np.maximum(spread, _STEADY * np.abs(pilot).max() or 1)
    weights /= max(float(np.std(pilot @ weights, ddof=1)), 1)

    def z_score(tensor: TensorLike) -> float:
        return float((tops(tensor) - mean) @ weights)

    return simulated_tail(
        z_score(tensor), map(z_score, draws), alpha, 1.0, what, context, _EIGENVALUE_DRAWS
    )
