"""The test against Gaussian noise of a given size, on exact moments."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from math import prod
from operator import mul

import numpy as np

from invariantc.compiler.machine import ENTRY_BYTES
from invariantc.errors import DataError
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.expression import Expression, Term, common_classes, operand_orders
from invariantc.pca.calibration import Evidence, polynomial_tail, simulated_p_value
from invariantc.pca.centring import differenced, find_centring, whole_classes
from invariantc.pca.families import gaussian_combination, spec_of
from invariantc.pca.symmetry import exact_symmetry
from invariantc.pca.workspace import Workspace
from invariantc.runtime.arrays import Source, survey
from invariantc.theory.law import Law, laws, upper_tail
from invariantc.theory.model import Model, degree_of
from invariantc.theory.noise import gaussian_noise

# With sigma nothing is missing, so centring leaves sums that are zero but for rounding.
_CENTRED = 1e-3
_MELON_SHARE = 1e-9


def gaussian_test(
    data: Source,
    named: Sequence[Term] | None,
    sigma: float,
    alpha: float,
    random: np.random.Generator,
    space: Workspace,
) -> Evidence:
    """Compare a statistic of ``data / sigma`` with its law under standard Gaussian noise."""
    largest, _ = survey(data, space.scan_bytes)
    tensor, scale = space.rescaled(data, largest)
    symmetry = exact_symmetry(data, largest, space)
    centred = whole_classes(_centred_modes(tensor, space), common_classes(named or (), symmetry))
    tensor = differenced(tensor, centred, space)

    shape = tensor.shape
    terms = tuple(named or gaussian_combination(shape, symmetry))
    law = _null_law(terms, shape, symmetry)
    [name] = operand_orders(terms)
    varying = [term for term in terms if term.factors]
    graphs = [Expression([Term(Fraction(1), term.factors)]) for term in varying]
    weights = [Fraction(str(term.coefficient)) for term in terms]
    simulates = not law.fits_gamma
    [program] = space.compile(
        [(graphs, {name: spec_of(shape, symmetry)})],
        own_bytes=simulates * 3 * ENTRY_BYTES * prod(shape),
    )

    def measure(tensor: Source, unit: Fraction) -> list[Fraction]:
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
        p_value, calibration = simulated_p_value(
            z,
            lambda: z_score(measure(gaussian_noise(shape, symmetry, random), Fraction(1))),
            alpha,
            polynomial_tail(z, degree_of(terms)),
            "simulated noise tensors",
        )
    else:
        p_value = upper_tail(z, law.skewness or 0)
        calibration = "a shifted gamma with the exact mean, variance and skewness"
    if not named:
        # In noise far above sigma the terms of degree 4 drown the melon's, with either sign. So
        # the melon, the first term, also gets a sliver of alpha to itself.
        energy = _null_law(graphs[0].terms, shape, symmetry)
        alone = upper_tail(energy.z_score(parts[0]), energy.skewness or 0) / _MELON_SHARE
        if alone < p_value:
            z, p_value, calibration = energy.z_score(parts[0]), alone, "the melon's excess alone"
    names = tuple(term.einsum for term in varying)
    return Evidence(z, p_value, calibration, names, mode_groups(symmetry), centred)


def _centred_modes(tensor: Source, space: Workspace) -> list[int]:
    centred = find_centring(tensor, _CENTRED, space)
    for mode, fibres in centred.items():
        if fibres.have_one_norm:
            raise DataError(
                f"the tensor was standardised along mode {mode}, so its noise no longer has a "
                "known size. Call detect without sigma."
            )
    return list(centred)


@lru_cache(maxsize=256)
def _null_law(terms: tuple[Term, ...], shape: tuple[int, ...], symmetry: Symmetry) -> Law:
    return laws(Model([terms], shape, symmetry, spike=False), terms)(0)
