"""Multiway principal components: rank-one directions of greatest variance, one after another.

The centred samples lie along mode 0 of one tensor. The sum of a direction's squared scores is the
square of that tensor's largest value over unit vectors of mode 0, so power iteration finds it.
Mode 0 is left free, since the scores of two components may be correlated. That sets this apart
from an orthogonal decomposition of the stacked samples.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.runtime.context import Context
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import Components, column_products, signs_of, unit_columns
from invariantc.solvers.power import away_from, power_iteration
from invariantc.solvers.slicing import Constraint, random_slicing_starts
from invariantc.solvers.spectral import mode_svd
from invariantc.theory.kac_rice import kac_rice_law

_SPECTRAL_STARTS = 3
_TRIAL_STEPS = 15
_ROUGH_STEPS = 50
_LOOSE = 1e-3
_TIE = 1e-6
_FALSE_ALARMS = 0.01


@dataclass(frozen=True)
class PrincipalComponents:
    """Orthonormal columns for each mode of a sample, and how the search ended.

    ``stands_out`` says for each component whether white noise would give it less variance.
    """

    factors: list[Floats]
    stands_out: list[bool]
    iterations: int
    converged: bool


def principal_components(
    centred: Floats,
    count: int | None,
    context: Context,
    random: np.random.Generator,
    n_starts: int,
    max_iter: int,
    tol: float,
    rounding: float,
) -> PrincipalComponents:
    """The first ``count`` components; for ``None``, those that stand out, and at least one.

    There are fewer if no sum of squared scores above ``rounding`` is left.
    """
    stacked = ImplicitTensor.of(centred, context)
    most, total = count or min(centred.shape[1:]), float(np.vdot(centred, centred))
    spectra = []
    for mode, size in enumerate(centred.shape[1:], 1):
        values, vectors = mode_svd(centred, mode, min(size, most + _SPECTRAL_STARTS), context)
        spectra.append(vectors * values)

    found: list[Components] = []
    varying = int(np.count_nonzero(centred.any(axis=0)))

    def is_clear(one: Components, earlier: Sequence[Components]) -> bool:
        energies = [float(each.weights[0]) ** 2 for each in (*earlier, one)]
        return _stands_out(energies, total, centred.shape, varying)

    while len(found) < most:
        allowed = partial(away_from, _bases(found, centred.shape))
        starts = _starts(stacked, spectra, allowed, n_starts, random)
        trials = power_iteration(stacked, starts, allowed, _TRIAL_STEPS, _LOOSE)
        best = [factor[:, [trials.weights.argmax()]] for factor in trials.factors]
        one = power_iteration(stacked, best, allowed, min(_ROUGH_STEPS, max_iter), _LOOSE)
        if found and (one.weights[0] ** 2 <= rounding or not (count or is_clear(one, found))):
            break
        one = power_iteration(stacked, one.factors, allowed, max_iter, tol)
        # A direction that beats the last component was open to it too: its search had missed it.
        while found and one.weights[0] > (1 + _TIE) * found[-1].weights[0]:
            found.pop()
            allowed = partial(away_from, _bases(found, centred.shape))
            one = power_iteration(stacked, one.factors, allowed, max_iter, tol)
        found.append(one)
    return PrincipalComponents(
        [basis * signs_of(basis) for basis in _bases(found, centred.shape)[1:]],
        [is_clear(one, found[:k]) for k, one in enumerate(found)],
        max(each.iterations for each in found),
        all(each.converged for each in found),
    )


def _bases(found: Sequence[Components], shape: Sequence[int]) -> list[Floats]:
    """What a further component must be orthogonal to in each mode: nothing in mode 0."""
    return [
        np.hstack([np.empty((size, 0)), *(each.factors[mode] for each in found if mode)])
        for mode, size in enumerate(shape)
    ]


def _starts(
    stacked: ImplicitTensor,
    spectra: Sequence[Floats],
    allowed: Constraint,
    count: int,
    random: np.random.Generator,
) -> list[Floats]:
    """Random slices, the first few replaced by what is left of each mode's singular vectors."""
    starts = random_slicing_starts(stacked, count + _SPECTRAL_STARTS, random, allowed)
    for mode, spectrum in enumerate(spectra, 1):
        leading = np.linalg.svd(allowed(mode, spectrum), full_matrices=False)[0]
        leading = allowed(mode, leading[:, :_SPECTRAL_STARTS])
        width = leading.shape[1]
        guesses = unit_columns(leading, starts[mode][:, :width])
        starts[mode] = np.hstack([guesses, starts[mode][:, width:]])
    return starts


def _stands_out(
    energies: Sequence[float], total: float, shape: Sequence[int], varying: int
) -> bool:
    """Whether the last sum of squares is more than noise would give, with the others taken out.

    The noise lies in the ``varying`` entries of a sample: constant ones have none.
    """
    n_samples, *sizes = shape
    free = (varying - len(energies)) * (n_samples - 1)
    if free < 1:
        return False
    noise = max(total - sum(energies), STEP_ROUNDING * total) / free
    # A mode with no room left counts as 2, since the noise is measured outside that room as well.
    room = tuple(max(size, 2) for size in (n_samples - 1, *(d - len(energies) + 1 for d in sizes)))
    ceiling = kac_rice_law(room, tuple(range(len(room))))
    return ceiling.p_value(math.sqrt(energies[-1] / noise)) < _FALSE_ALARMS


def split_sample_shrinkage(
    centred: Floats, factors: Sequence[Floats], context: Context, random: np.random.Generator
) -> list[Floats]:
    """For each mode and component, the cosine between the fitted vector and the true one.

    A unit vector that errs in many directions falls short along the true one, by that cosine.
    Two halves of the samples err independently, so the inner product of their vectors is the
    squared cosine of either. All the samples together have half the squared sine.

    Each half starts from the fit to all, so that tied components stay paired.
    """
    n_samples, count = len(centred), factors[0].shape[1]
    if n_samples < 4:
        return [np.ones(count) for _ in factors]
    stacked = ImplicitTensor.of(centred, context)
    members = np.eye(2)[random.permutation(n_samples) % 2]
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
        pairs = power_iteration(stacked, start, allowed, _ROUGH_STEPS, _LOOSE).factors[1:]
        earlier = [np.dstack([bases, pair.T]) for bases, pair in zip(earlier, pairs)]
        agreement[:, k] = [abs(pair[:, 0] @ pair[:, 1]) for pair in pairs]
    return list(np.sqrt((1 + agreement) / 2))
