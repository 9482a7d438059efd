"""``recover``: the vectors of the strongest spike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from invariantc.compiler.machine import ENTRY_BYTES
from invariantc.compiler.spec import TensorSpec, statistic_shape
from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.graph.expression import (
    Algebraic,
    Expression,
    Term,
    operand_orders,
    terms_of,
)
from invariantc.graph.named import melon
from invariantc.pca import cuts
from invariantc.pca.eigenvectors import LANCZOS_VECTORS, cheaper, top_eigenvector
from invariantc.pca.power import Fit, alternate, ascend, unit
from invariantc.pca.randomness import Seed, side_generator
from invariantc.pca.symmetry import exact_symmetry, symmetrized
from invariantc.pca.workspace import Workspace, data_tensor
from invariantc.runtime.arrays import Floats, Source, survey
from invariantc.runtime.operators import PROBE, applied


@dataclass(frozen=True, eq=False)
class Recovery:
    """The result of :func:`recover`.

    Attributes
    ----------
    vectors : tuple of numpy.ndarray
        A unit vector for each mode. Each has its largest entry positive, except where the sign of
        ``beta`` needs otherwise.
    beta : float
        The tensor contracted with the vectors. It is negative only for a symmetric spike of even
        order, whose sign no choice of vector can absorb.
    converged : bool
        False if power iteration ran out of steps before it settled.
    iterations : int
        The steps of power iteration; 0 without ``refine``.
    symmetric : bool
        Whether one vector was fitted for all modes.
    """

    vectors: tuple[Floats, ...]
    beta: float
    converged: bool
    iterations: int
    symmetric: bool


def recover(
    X: ArrayLike,
    graph: Algebraic | None = None,
    refine: bool = True,
    symmetric: bool | None = None,
    rng: Seed = None,
    memory_limit: float | None = None,
) -> Recovery:
    """Estimate the spike in a tensor of order 3 or more, from the top eigenvectors of edge cuts.

    Parameters
    ----------
    graph
        A closed graph, which is cut once for each mode, or one cut, from whose vector the other
        modes follow by contraction. The default is the melon. A graph that mixes colours, such as
        the tadpole, is cut once.
    refine
        Continue by power iteration, to the nearest best rank-one fit.
    symmetric
        Fit one vector for all modes, to the symmetrised tensor. ``None`` does so if the tensor is
        symmetric.
    rng
        A seed or a NumPy ``Generator``, for the nudge off a saddle and for Lanczos' start.
    memory_limit
        Working memory in bytes beside the input.

    Examples
    --------
    >>> import invariantc as ic
    >>> X, planted = ic.spiked_tensor((20, 30, 40), beta=60, rng=1)
    >>> found = ic.recover(X)
    >>> [round(float(abs(u @ v)), 1) for u, v in zip(planted, found.vectors)]
    [1.0, 1.0, 1.0]
    """
    data = data_tensor(X, "recover")
    space, random, order = Workspace(memory_limit), side_generator(rng), len(data.shape)
    terms = terms_of(melon(order) if graph is None else graph)
    legs = statistic_shape(terms, data.shape)
    if len(legs) == 2 and legs[0] != legs[1]:
        raise ShapeError("the two legs of the cut must have the same size.")
    if symmetric not in (None, True, False):
        raise InvariantError(f"symmetric must be True, False or None; got {symmetric!r}.")
    if symmetric and len(set(data.shape)) > 1:
        raise ShapeError(f"one vector for all modes needs equal dimensions; got {data.shape}.")

    largest, _ = survey(data, space.scan_bytes)
    if not largest:
        raise DataError("every entry of the tensor is zero, so it has no spike to recover.")
    tensor, scale = space.rescaled(data, largest)
    if symmetric is None or symmetric:
        is_so = not any(exact_symmetry(data, largest, space))
        if symmetric and not is_so:
            tensor = symmetrized(tensor, (0,) * order, space)
        symmetric = symmetric or is_so

    solver = _Solver(tensor, cuts.starting_matrices(terms, order, symmetric), space, random)
    start = solver.start()
    if symmetric:
        start *= order
    fit = Fit(start, float(solver.image(0, start) @ start[0]), True, 0)
    if refine and symmetric:
        # At odd order the start's own sign is as good as any; at even order it may mislead.
        signs = [-1.0 if fit.value < 0 else 1.0] if order % 2 else [1.0, -1.0]
        fits = [ascend(solver.image, start[0], order, sign, random) for sign in signs]
        fit = max(fits, key=lambda fit: abs(fit.value))
    elif refine:
        fit = alternate(solver.image, start, random)
    vectors, value = _fix_signs(fit, symmetric)
    if not np.isfinite(value * scale):
        raise DataError("the spike is too large for float64. Scale the data down.")
    return Recovery(vectors, value * scale, fit.converged, fit.iterations, bool(symmetric))


def _fix_signs(fit: Fit, symmetric: bool) -> tuple[tuple[Floats, ...], float]:
    # The first entry that is nearly the largest, so that rounding does not decide between ties.
    signs = [np.sign(v[np.argmax(np.abs(v) > 0.999 * np.abs(v).max())]) for v in fit.vectors]
    if fit.value * np.prod(signs) < 0 and not (symmetric and len(signs) % 2 == 0):
        signs = [-sign for sign in signs] if symmetric else [*signs[:-1], -signs[-1]]
    return tuple(s * v for s, v in zip(signs, fit.vectors)), fit.value * float(np.prod(signs))


class _Solver:
    """The compiled programs of one recovery: a matrix and a power step for each mode fitted."""

    def __init__(
        self,
        tensor: Source,
        matrices: Mapping[int, Expression],
        space: Workspace,
        random: np.random.Generator,
    ) -> None:
        self._tensor, self._matrices, self._random = tensor, matrices, random
        shape, order = tensor.shape, len(tensor.shape)
        specs = {cuts.vector_name(mode): TensorSpec([size]) for mode, size in enumerate(shape)}
        specs[cuts.TENSOR] = TensorSpec(shape)

        def request(expression: Expression, mode: int) -> tuple[Expression, dict[str, TensorSpec]]:
            known = specs | {PROBE: TensorSpec([shape[mode]])}
            return expression, {name: known[name] for name in operand_orders(expression.terms)}

        requests = []
        for mode, matrix in matrices.items():
            is_small = shape[mode] <= LANCZOS_VECTORS
            requests.append(
                request(matrix if is_small else applied((matrix + matrix.T).terms), mode)
            )
        for mode in range(len(matrices)):
            factors = cuts.contracted(order, (other for other in range(order) if other != mode))
            requests.append(request(Expression([Term(Fraction(1), factors, (f"i{mode}",))]), mode))
        programs = space.compile(requests, own_bytes=3 * LANCZOS_VECTORS * ENTRY_BYTES * max(shape))
        self._steps = programs[len(matrices) :]
        self._cuts = {
            mode: cheaper(program, request(matrices[mode], mode), space)
            for mode, program in zip(matrices, programs)
        }

    def start(self) -> list[Floats]:
        """The top eigenvector of each matrix, in the order of the modes."""
        operands: dict[str, Source] = {cuts.TENSOR: self._tensor}
        vectors = {}
        for mode in self._matrices:
            vectors[mode] = operands[cuts.vector_name(mode)] = self._eigenvector(mode, operands)
        return [vectors[mode] for mode in sorted(vectors)]

    def image(self, mode: int, vectors: Sequence[Floats]) -> Floats:
        """The tensor contracted with the vectors of all modes but one."""
        operands: dict[str, Source] = {cuts.vector_name(m): v for m, v in enumerate(vectors)}
        return self._steps[mode].run({**operands, cuts.TENSOR: self._tensor})[0]

    def _eigenvector(self, mode: int, operands: Mapping[str, Source]) -> Floats:
        """Noise adds a multiple of the identity to a cut on average, which moves no eigenvector.

        At odd degree that multiple is zero, and the spike's eigenvalue may have either sign.
        """
        is_odd = all(
            sum(factor.name == cuts.TENSOR for factor in term.factors) % 2
            for term in self._matrices[mode].terms
        )
        vector = top_eigenvector(self._cuts[mode], operands, is_odd, self._random, f"mode {mode}")
        return unit(vector, self._random)
