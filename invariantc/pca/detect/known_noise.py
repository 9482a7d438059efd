"""The test against Gaussian noise of a given size, on exact moments."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import count
from math import prod
from operator import mul

from invariantc.arrays import Source, TensorLike
from invariantc.arrays.reductions import check_finite
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.graph.canonical import Symmetry
from invariantc.graph.expression import Expression, Term, common_classes, degree_of, operand_orders
from invariantc.pca.detect.calibration import (
    Evidence,
    evidence_of,
    gamma_tail,
    polynomial_tail,
    simulated_tail,
)
from invariantc.pca.detect.families import gaussian_combination, spec_of
from invariantc.pca.inputs import formed, in_safe_scale
from invariantc.pca.noise.centring import (
    CENTRED,
    check_not_standardised,
    find_centring,
    whole_classes,
)
from invariantc.pca.noise.differences import differenced
from invariantc.pca.noise.symmetry import exact_symmetry
from invariantc.runtime.context import Context
from invariantc.theory.ensembles import Ensemble
from invariantc.theory.law import ThreeCumulantLaw
from invariantc.theory.noise import gaussian_noise

_MELON_SHARE = 1e-9  # of alpha; so little that the main test keeps its level


def gaussian_test(
    data: Source,
    named: Sequence[Term] | None,
    sigma: float,
    alpha: float,
    context: Context,
) -> Evidence:
    """Compare a statistic of ``data / sigma`` with its law under standard Gaussian noise."""
    tensor, scale, symmetry, centred = gaussian_preprocessing(data, named or (), context)
    shape = tensor.shape
    terms = tuple(named or gaussian_combination(shape, symmetry))
    law = _null_law(terms, shape, symmetry)
    [name] = operand_orders(terms)
    varying = [term for term in terms if term.factors]
    graphs = [Expression([Term(Fraction(1), term.factors)]) for term in varying]
    weights = [Fraction(str(term.coefficient)) for term in terms]
    simulates = not law.fits_gamma
    if simulates:
        tensor, context = formed(tensor, context)
    [program] = context.reserve(
        [(graphs, {name: spec_of(shape, symmetry)})],
        own_bytes=simulates * 3 * ENTRY_BYTES * prod(shape),
    )

    def measure(tensor: TensorLike, unit: Fraction) -> list[Fraction]:
        # Exact arithmetic from here, so that no ratio of the data to sigma overflows.
        values = iter(program.run({name: tensor}))
        return [
            Fraction(float(next(values)) if term.factors else 1) * unit ** len(term.factors)
            for term in terms
        ]

    def z_score(parts: Sequence[Fraction]) -> float:
        return law.z_score(sum(map(mul, weights, parts), Fraction(0)))

    parts = measure(tensor, Fraction(scale) / Fraction(sigma))
    z = z_score(parts)
    if simulates:
        noises = (gaussian_noise(shape, symmetry, context.random) for _ in count())
        draws = (z_score(measure(noise, Fraction(1))) for noise in noises)
        bound = polynomial_tail(z, degree_of(terms))
        tail = simulated_tail(z, draws, alpha, bound, "simulated noise tensors", context)
    else:
        calibration = "a shifted gamma with the exact mean, variance and skewness"
        tail = gamma_tail(z, law.skewness or 0, calibration)
    if not named:
        # In noise far above sigma the terms of degree 4 drown the melon's, with either sign. So
        # the melon, the first term, also gets a sliver of alpha to itself.
        energy = _null_law(graphs[0].terms, shape, symmetry)
        alone = gamma_tail(
            energy.z_score(parts[0]), energy.skewness or 0, "the melon's excess alone"
        )
        if alone.p_value / _MELON_SHARE < tail.p_value:
            tail = replace(alone, p_value=alone.p_value / _MELON_SHARE)
    names = tuple(term.einsum for term in varying)
    return evidence_of(tail, names, symmetry, centred)


def gaussian_preprocessing(
    data: Source, graphs: Sequence[Term], context: Context
) -> tuple[Source, float, Symmetry, tuple[int, ...]]:
    """The tensor with any centring undone, its scale, its symmetry and its centred modes."""
    largest, _ = check_finite(data, context.scan_bytes)
    tensor, scale = in_safe_scale(data, largest, context)
    symmetry = exact_symmetry(data, largest, context)
    found = find_centring(tensor, CENTRED, context)
    for mode, fibres in found.items():
        check_not_standardised(mode, fibres)
    centred = whole_classes(found, common_classes(graphs, symmetry))
    context.reads(tensor := differenced(tensor, centred, context))
    return tensor, scale, symmetry, centred


@lru_cache(maxsize=256)
def _null_law(
    terms: tuple[Term, ...], shape: tuple[int, ...], symmetry: Symmetry
) -> ThreeCumulantLaw:
    from invariantc.theory.model import SpikedModel  # only now, since it loads SymPy
    from invariantc.theory.power import laws

    return laws(SpikedModel([terms], shape, Ensemble(symmetry)), terms)(0)
