"""Spikes that the spectra of a streamed tensor do not show, sought in a few dozen passes.

To say that there is none, ``recover_all`` reads a tensor thousands of times. The tests here are
the same, but the starts do most of their climbing on a compressed copy.
"""

from math import inf
from typing import Any

import numpy as np

from invariantc.arrays import Floats, Source
from invariantc.arrays.streamed import Streamed
from invariantc.arrays.views import lazy
from invariantc.pca.power import Fit, explore, sweep, unit
from invariantc.pca.recover.problem import Problem
from invariantc.pca.recover.significance import Significance, judge, less, rescaled
from invariantc.pca.recover.spikes import MOST_FOUND
from invariantc.pca.steps import Steps
from invariantc.runtime.context import Context
from invariantc.solvers.spectral import compress
from invariantc.solvers.streamed_spectra import most_values

_DIRECTIONS = 16
_STARTS = 16
_STEPS_ON_THE_COPY = 20
_STEPS = 10


def hidden_spikes(
    tensor: Any, limit: int, random: np.random.Generator, context: Context
) -> list[Floats] | None:
    """Their vectors as a matrix for each mode, or ``None`` if the tests never come to an end."""
    problem = Problem(tensor, None, random, limit)
    found = Fit([np.zeros((size, 0)) for size in problem.shape], np.zeros(0))
    with problem.context.in_use():
        for earlier in range(MOST_FOUND):
            rest = less(problem.tensor, found, problem.context) if earlier else problem.tensor
            if not (verdict := _strongest(problem, rest, earlier, context)).is_significant:
                return found.columns
            columns = list(map(np.hstack, zip(found.columns, verdict.fit.columns)))
            found = Fit(columns, np.append(found.weights, verdict.fit.weights))
    return None


def _strongest(problem: Problem, tensor: Source, earlier: int, context: Context) -> Significance:
    first = judge(problem, tensor, _best_fit(problem, tensor, context), earlier=earlier)
    if first.is_dominant or first.noise.is_plain:
        return first
    tamed = first.noise.tamed(tensor, problem.context)
    fit, _ = rescaled(_best_fit(problem, tamed, context), first.noise, 1)
    return judge(problem, tensor, fit, True, earlier)


def _best_fit(problem: Problem, source: Source, context: Context) -> Fit:
    tensor, random = Streamed(lazy(source), context.limit), problem.random
    widths = [min(_DIRECTIONS, most_values(tensor, mode)) for mode in range(tensor.ndim)]
    small = compress(tensor, tensor.narrowed(widths, [1] * tensor.ndim), context)
    count = min(max(tensor.room // (2 * sum(tensor.shape)), 1), _STARTS)

    columns = [unit(random.standard_normal((size, count)), random) for size in small.core.shape]
    image = Steps(small.core.shape, False, count, Context(problem.context.limit)).on(small.core)
    for _ in range(_STEPS_ON_THE_COPY):
        columns = list(sweep(image, columns, False, random))
    columns = small.expanded(columns)
    del small, image
    return explore(problem.steps(count, apart=True).on(source), columns, False, _STEPS, inf, random)
