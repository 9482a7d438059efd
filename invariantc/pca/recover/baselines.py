"""The recovery methods that the literature compares, each as its authors state it."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from invariantc.arrays import Floats, TensorLike
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import DataError
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Algebraic, Expression, Term, real_terms
from invariantc.graph.named import melon, tadpole
from invariantc.pca.cuts import TENSOR, starting_matrices, vector_name
from invariantc.pca.eigenvectors import LANCZOS_VECTORS, top_of_operator
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.solvers.outer_products import column_products
from invariantc.solvers.power import power_step

PLAIN_STEPS = 100  # of plain power iteration and of message passing: ample where they succeed
_HOMOTOPY_STEPS = 30  # levels of blur, with one power step at each


def from_graph(problem: SpikeProblem, graph: Algebraic) -> Sequence[Floats]:
    """The top eigenvectors of a graph's cuts, one mode after another."""
    matrices = starting_matrices(real_terms(graph), problem.order, problem.symmetric)
    spectra = {mode: problem.spectrum(matrix) for mode, matrix in matrices.items()}
    problem.reserve(spectrum.request for spectrum in spectra.values())
    operands: dict[str, TensorLike] = {TENSOR: problem.tensor}
    columns = {}
    for mode, spectrum in spectra.items():
        columns[mode] = spectrum.top(operands, problem.context.random).vectors
        if not columns[mode].size:
            raise DataError(
                f"the graph's matrix in mode {mode} is zero on this tensor, so it points nowhere. "
                "Use another graph."
            )
        operands[vector_name(mode)] = columns[mode][:, 0]
    return _for_all_modes(problem, [columns[mode] for mode in sorted(columns)])


def unfolding(problem: SpikeProblem) -> Sequence[Floats]:
    """The top singular vectors of the squarest unfolding, each then folded and split by mode.

    Richard and Montanari (2014).
    """
    shape, labels = problem.shape, tuple(f"i{mode}" for mode in range(problem.order))
    rows = np.cumprod(shape)
    half = 1 + int(np.argmin(rows[:-1] + rows[-1] // rows[:-1]))
    sides = [slice(half), slice(half, None)][:: 1 if rows[half - 1] ** 2 <= rows[-1] else -1]
    requests = []
    for given, wanted in sides, sides[::-1]:
        factors = Factor(TENSOR, labels), Factor("side", labels[given])
        specs = {TENSOR: TensorSpec(shape), "side": TensorSpec(shape[given])}
        requests.append((Expression([Term(Fraction(1), factors, labels[wanted])]), specs))
    short, long = (math.prod(shape[side]) for side in sides)
    there, back = problem.context.reserve(
        [*requests, *problem.requests(1)],
        ENTRY_BYTES * (3 * LANCZOS_VECTORS * short + 4 * long),
    )[:2]

    def across(side: Floats) -> Floats:
        return there.run({TENSOR: problem.tensor, "side": side.reshape(shape[sides[0]])})[0]

    def times(side: Floats) -> Floats:
        return back.run({TENSOR: problem.tensor, "side": across(side)})[0].ravel()

    top = top_of_operator(times, short, problem.context.random).vectors
    top = top if top.size else _random(short, problem)
    columns = {}
    for side, folded in zip(sides, [top.reshape(shape[sides[0]]), across(top)]):
        for axis, mode in enumerate(range(problem.order)[side]):
            matrix = np.moveaxis(folded, axis, 0).reshape(shape[mode], -1)
            columns[mode] = np.linalg.svd(matrix, full_matrices=False).U[:, :1]
    return _for_all_modes(problem, [columns[mode] for mode in sorted(columns)])


def homotopy(problem: SpikeProblem) -> Sequence[Floats]:
    """Follow the maximum of the fit as a Gaussian blur of it is taken away.

    Anandkumar, Deng, Ge and Mobahi (2017). The fully blurred maximum is the tadpole's vector, and
    blurring replaces pairs of the vector's copies by traces.
    """
    order, size = problem.order, problem.shape[0]
    gradients = []
    for pairs in range((order + 1) // 2):
        plain = [f"i{slot}" for slot in range(1, order - 2 * pairs)]
        traced = [f"t{pair}" for pair in range(pairs)] * 2
        factors = Factor(TENSOR, ("i", *plain, *traced)), *(Factor("v", (i,)) for i in plain)
        ways = math.perm(order - 1, 2 * pairs) // (2**pairs * math.factorial(pairs))
        gradients.append(Expression([Term(Fraction(ways), factors, ("i",))]))
    request = gradients, {TENSOR: TensorSpec(problem.shape), "v": TensorSpec([size])}
    problem.expect([request])

    vector = from_graph(problem, tadpole(order))[0]
    [program] = problem.context.reserve([request])
    for sharp in np.linspace(0, 1, _HOMOTOPY_STEPS + 1)[1:]:
        parts = program.run({TENSOR: problem.tensor, "v": sharp * vector[:, 0]})
        gradient = sum(part * ((1 - sharp**2) / size) ** pairs for pairs, part in enumerate(parts))
        vector = problem.unit(np.reshape(gradient, (-1, 1)))
    return [vector] * order


def power(problem: SpikeProblem) -> Sequence[Floats]:
    """Plain power iteration from one random start."""
    problem.reserve([])
    return iterated(problem, _random_start(problem))


def iterated(problem: SpikeProblem, columns: Sequence[Floats]) -> Sequence[Floats]:
    """The vectors after ``PLAIN_STEPS`` plain power iterations."""
    tensor = problem.implicit(problem.tensor)
    for _ in range(PLAIN_STEPS):
        columns = power_step(tensor, columns, problem.restart).factors
    return columns


def message_passing(problem: SpikeProblem) -> Sequence[Floats]:
    """Power iteration less the Onsager term, the reaction to the step before, from a random start.

    Richard and Montanari (2014). All modes move at once.
    """
    shape, order, tensor = problem.shape, problem.order, problem.tensor
    request = melon(order), {"T": TensorSpec(shape)}
    problem.reserve([request])
    [energy] = problem.context.reserve([request])[0].run({"T": tensor})
    variance = energy / problem.null_law.entries / (order if problem.symmetric else 1)

    implicit, columns = problem.implicit(tensor), _random_start(problem)
    before, reactions = columns, np.zeros(order)
    for _ in range(PLAIN_STEPS):
        cosines = np.array([column_products(old, new)[0] for old, new in zip(before, columns)])
        fields = []
        for mode in range(1 if problem.symmetric else order):
            others = [other for other in range(order) if other != mode]
            onsager = sum(reactions[m] * np.delete(cosines, [mode, m]).prod() for m in others)
            fields.append(implicit.apply(mode, columns) - variance * onsager * before[mode])
        before, fields = columns, list(_for_all_modes(problem, fields))
        columns = [problem.unit(field) for field in fields]
        reactions = np.array([len(f) / (np.linalg.norm(f) or math.inf) for f in fields])
    return columns


METHODS: dict[str, Callable[[SpikeProblem], Sequence[Floats]]] = {
    "unfolding": unfolding,
    "homotopy": homotopy,
    "power": power,
    "amp": message_passing,
}


def _random(size: int, problem: SpikeProblem) -> Floats:
    return problem.unit(np.zeros((size, 1)))


def _random_start(problem: SpikeProblem) -> Sequence[Floats]:
    return _for_all_modes(problem, [_random(size, problem) for size in problem.shape])


def _for_all_modes(problem: SpikeProblem, columns: Sequence[Floats]) -> Sequence[Floats]:
    return [columns[0]] * problem.order if problem.symmetric else columns
