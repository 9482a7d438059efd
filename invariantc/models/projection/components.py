"""Multiway principal components: rank-one directions of greatest variance, one after another.

The centred samples lie along mode 0 of one tensor. The sum of a direction's squared scores is the
square of that tensor's largest value over unit vectors of mode 0, so power iteration finds it.
Mode 0 is left free, since the scores of two components may be correlated. That sets this apart
from an orthogonal decomposition of the stacked samples.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.projection.significance import ComponentTest
from invariantc.runtime.context import Context
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import Components, column_products, signs_of, unit_columns
from invariantc.solvers.power import away_from, deflation, power_iteration
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.solvers.slicing import Constraint
from invariantc.solvers.spectral import mode_svd

_FIXED_STARTS = 3  # spectral ones, and as many random, at any n_init; each is a column to screen
_TESTING_STEPS = 50  # for a fit that is only tested or compared; those on noise would take long
_PARTING_STEPS = 10  # for two halves' fits to noise, which by then have parted and only wander
_LOOSE = 1e-3  # a move of a vector in such a fit; its variance then has about six digits
_TIED_WEIGHTS = 1e-6  # a relative difference that unfinished iterations can explain


@dataclass(frozen=True)
class PrincipalComponents:
    """Orthonormal columns for each mode of a sample, and how the search ended.

    ``is_significant`` says for each component whether noise would give it less variance.
    For a count that was given, that is white noise.
    """

    factors: list[Floats]
    is_significant: list[bool]
    iterations: int
    converged: bool

    @property
    def count(self) -> int:
        """The number of components."""
        return len(self.is_significant)


def principal_components(
    centred: Floats,
    count: int | None,
    context: Context,
    n_starts: int,
    max_iter: int,
    tol: float,
    rounding: float,
) -> PrincipalComponents:
    """The first ``count`` components; for ``None``, the significant ones, and at least one.

    There are fewer if no sum of squared scores above ``rounding`` is left.
    """
    stacked = ImplicitTensor.of(centred, context)
    most = count or min(centred.shape[1:])
    spectra = []
    for mode, size in enumerate(centred.shape[1:], 1):
        values, vectors = mode_svd(centred, mode, min(size, most + _FIXED_STARTS), context)
        spectra.append(vectors * values)

    test, n_random = ComponentTest(centred), n_starts + _FIXED_STARTS

    def is_significant(found: Sequence[Components]) -> bool:
        return (test.beats_white if count else test.beats_noise)(reduce(Components.joined, found))

    def orthogonal_to(found: Sequence[Components]) -> Constraint:
        return partial(away_from, _bases(found, centred.shape))

    def extended(found: list[Components], rough: Components) -> list[Components]:
        allowed = orthogonal_to(found)
        one = power_iteration(stacked, rough.factors, allowed, max_iter, tol, accelerate=True)
        # A direction that beats the last component was open to it too: its search had missed it.
        if found and one.strength > (1 + _TIED_WEIGHTS) * found[-1].strength:
            return extended(found[:-1], one)
        return [*found, one]

    def candidates(found: list[Components]) -> Iterator[Candidate[list[Components]]]:
        while len(found) < most:
            # A component that needs no test goes on to the accelerated iteration at once.
            allowed, steps = orthogonal_to(found), min(1 if count else _TESTING_STEPS, max_iter)
            guesses = _spectral_starts(len(centred), spectra, allowed)
            one = deflation(stacked, 1, context.random, n_random, guesses, allowed, steps, _LOOSE)
            is_accepted = not found or (
                one.strength**2 > rounding and bool(count or is_significant([*found, one]))
            )
            found = extended(found, one) if is_accepted else found
            yield Candidate(found, is_accepted)

    found = forward_selection([], candidates([]))
    return PrincipalComponents(
        [basis * signs_of(basis) for basis in _bases(found, centred.shape)[1:]],
        [is_significant(found[: k + 1]) for k in range(len(found))],
        max(each.iterations for each in found),
        all(each.converged for each in found),
    )


def _bases(found: Sequence[Components], shape: Sequence[int]) -> list[Floats]:
    """What a further component must be orthogonal to in each mode: nothing in mode 0."""
    return [
        np.hstack([np.empty((size, 0)), *(each.factors[mode] for each in found if mode)])
        for mode, size in enumerate(shape)
    ]


def _spectral_starts(
    n_samples: int, spectra: Sequence[Floats], allowed: Constraint
) -> list[Floats]:
    """What is left of each mode's singular vectors. The first step replaces those of mode 0."""
    width = min(_FIXED_STARTS, *map(len, spectra))
    lefts = (
        np.linalg.svd(allowed(k, own), full_matrices=False).U for k, own in enumerate(spectra, 1)
    )
    return [np.ones((n_samples, width)), *(left[:, :width] for left in lefts)]


def split_sample_shrinkage(
    centred: Floats, found: PrincipalComponents, context: Context
) -> list[Floats]:
    """For each mode and component, the cosine between the fitted vector and the true one.

    A unit vector that errs in many directions falls short along the true one, by that cosine.
    Two halves of the samples err independently, so the inner product of their vectors is the
    squared cosine of either. All the samples together have half the squared sine.

    Each half starts from the fit to all, so that tied components stay paired.
    """
    n_samples, count, factors = len(centred), found.count, found.factors
    if n_samples < 4:
        return [np.ones(count) for _ in factors]
    stacked = ImplicitTensor.of(centred, context)
    members = np.eye(2)[context.random.permutation(n_samples) % 2]
    earlier = [np.empty((2, len(factor), 0)) for factor in factors]

    def allowed(mode: int, columns: Floats) -> Floats:
        if mode == 0:
            means = column_products(members, columns) / members.sum(axis=0)
            return np.where(members, columns - means, 0)
        halves = zip(earlier[mode - 1], np.hsplit(columns, 2))
        return np.hstack([away_from([basis], 0, column) for basis, column in halves])

    agreement = np.empty((len(factors), count))
    for k in range(count):
        twice = (allowed(mode, factor[:, [k, k]]) for mode, factor in enumerate(factors, 1))
        start = [members, *map(unit_columns, twice)]
        steps = _TESTING_STEPS if found.is_significant[k] else _PARTING_STEPS
        pairs = power_iteration(stacked, start, allowed, steps, _LOOSE).factors[1:]
        earlier = [np.dstack([bases, pair.T]) for bases, pair in zip(earlier, pairs)]
        agreement[:, k] = [abs(pair[:, 0] @ pair[:, 1]) for pair in pairs]
    return list(np.sqrt((1 + agreement) / 2))
