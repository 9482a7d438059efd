"""Spikes that the spectra of a large tensor do not show, sought in a few dozen passes.

To say that there is none, ``recover_all`` reads a tensor thousands of times. The tests here are
the same, but the starts do most of their power iteration on a compressed copy.
"""

import math

from invariantc.arrays import Source
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.search import OVERRELAXATION
from invariantc.pca.recover.significance import Significance, rescaled, significance_of
from invariantc.pca.recover.whitening import WhitenedProblem
from invariantc.runtime.context import Context
from invariantc.solvers.outer_products import Components
from invariantc.solvers.power import explore, power_step
from invariantc.solvers.spectral import compress, narrowed
from invariantc.solvers.streamed_spectra import most_values

_DIRECTIONS = 16  # of each mode in the copy; a spike below these has left little in any
_STARTS = 16  # that share each pass, if there is room for their vectors
_STEPS_ON_THE_COPY = 20  # these read nothing, so they can run until the starts have settled
_STEPS_ON_THE_TENSOR = 10  # enough to win back what the copy lost of a spike


def compressed_spikes(whitened: WhitenedProblem, most: int, context: Context) -> list[Significance]:
    """The significant ones, by deflation. Their tests keep to a limit within the context's."""
    problem, spikes = whitened.working, list[Significance]()
    found = Components.empty(problem.shape)
    with problem.context.running():
        while found.rank < most:
            test = _strongest(
                problem, rest := problem.less(problem.tensor, found), found.rank, context
            )
            if not test.is_significant:
                break
            found = found.joined(test.fit)
            spikes.append(whitened.in_data(test, rest))
    return spikes


def _strongest(
    problem: SpikeProblem, tensor: Source, earlier: int, context: Context
) -> Significance:
    first = significance_of(problem, tensor, _best_fit(problem, tensor, context), earlier=earlier)
    if first.is_dominant or first.noise.is_plain:
        return first
    winsorised = first.noise.winsorised(tensor, problem.context)
    fit, _ = rescaled(_best_fit(problem, winsorised, context), first.noise, 1)
    return significance_of(problem, tensor, fit, True, earlier)


def _best_fit(problem: SpikeProblem, tensor: Source, context: Context) -> Components:
    shape, random = tensor.shape, problem.context.random
    widths = [min(_DIRECTIONS, most_values(tensor, mode, context)) for mode in range(tensor.ndim)]
    widths = narrowed(shape, widths, [1] * len(shape), context)
    if tensor.is_native and problem.context.can_copy(shape):
        # The model of noise has left its Gram matrices in the problem's context.
        small = compress(tensor.to_array(), widths, problem.context)
    else:
        small = compress(tensor.streamed(), widths, context)
    count = min(max(context.room // (2 * sum(shape)), 1), _STARTS)
    factors = [problem.unit(random.standard_normal((size, count))) for size in small.core.shape]
    core = problem.implicit(small.core, apart=True)
    for _ in range(_STEPS_ON_THE_COPY):
        factors = power_step(core, factors, problem.restart).factors
    factors = small.expanded(factors)
    del small, core
    whole = problem.implicit(tensor, apart=True, is_rough=True)
    return explore(
        whole, factors, _STEPS_ON_THE_TENSOR, math.inf, problem.restart, OVERRELAXATION / 2
    )
