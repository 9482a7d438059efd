"""The orthogonal decomposition: a sum of outer products that are orthogonal in every mode."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import comb
from typing import Any, Self

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, TensorLike, source_of
from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.models.base import RandomState
from invariantc.models.decomposition.base import Decomposition
from invariantc.models.decomposition.component_fit import ComponentFit, component_fit
from invariantc.models.decomposition.component_ranks import ComponentPath
from invariantc.models.decomposition.outer_products import OuterProducts
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.decomposition.ranks import Solve
from invariantc.models.state import optional
from invariantc.models.validation import checked_rank
from invariantc.pca.noise.symmetry import symmetrized
from invariantc.runtime.context import Context
from invariantc.solvers.alternating import alternate
from invariantc.solvers.cp.least_squares import least_squares_cp
from invariantc.solvers.cp.restarts import ALSOptions
from invariantc.solvers.descents.low_rank import CPForm
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.outer_products import Components
from invariantc.solvers.power import deflation, nearest_orthonormal, orthogonal_iteration
from invariantc.solvers.spectral import Compression, compress, mode_svd, range_finder, with_spare
from invariantc.theory.edge import noise_edge

_DEFLATION_SETTLED = 1e-4  # a move of a column; orthogonal iteration refines what deflation finds
_ORTHOGONAL = 1e-5  # of a cosine; columns that were kept in single precision still pass
_CP_SWEEPS = 200  # of the CP fit to the observed entries, which is only a start


class ODECO(OuterProducts):
    """The best approximation of a tensor by outer products of orthonormal vectors.

    Components are found one at a time by power iteration, from random slices and singular vectors,
    and then refined together. Unlike a matrix's, they are determined even if weights are equal.

    Parameters
    ----------
    rank
        The number of components, at most the least dimension, or ``"auto"``.
    symmetric
        ``True`` asks for the same vectors in all modes, and ``None`` does if the tensor is
        symmetric.
    heavy_tails
        Start from Gram matrices without their diagonals, and cap isolated huge entries. ``None``
        does so if least squares finds only outliers; ``heavy_tails_`` tells.
    n_init
        The number of random slices tried for each component.
    max_iter, tol
        Stop when no column moves by ``tol``, weighed against the strongest.
    random_state
        The seed of the slices.

    Attributes
    ----------
    factors_ : list of arrays
        Orthonormal columns for each mode.
    weights_ : array
        From the largest magnitude down. Only a symmetric fit of even order has negative ones.
    rank_ : int
    symmetric_ : bool
    relative_error_ : float
        The norm of the residual over that of the tensor.
    noise_ : float
        The standard deviation of the noise, from the residual; before any symmetrising.
    perturbation_ : float
        The spectral norm of such noise, which bounds the error of each weight.
    angle_bounds_ : array
        That over each weight, which bounds the sine of its columns' angles to the true ones.
    angle_errors_ : array of shape (order, rank)
        The sines to be expected.
    weighted_ : bool
        Whether least squares found only noise, so that the fit allows for the noise's covariance.
    heavy_tails_ : bool
        Whether huge entries were capped.
    n_iter_, converged_
        The iterations that were done, and whether the fit settled within ``max_iter``.

    Examples
    --------
    >>> X = np.zeros((4, 4, 4))
    >>> X[0, 0, 0] = X[2, 2, 2] = 3
    >>> model = ODECO().fit(X)
    >>> model.weights_.round(9), model.symmetric_
    (array([3., 3.]), True)
    """

    _stored = (
        *OuterProducts._stored,
        "symmetric_",
        *Decomposition._stored,
        *optional("perturbation_", "angle_bounds_"),
    )

    def __init__(
        self,
        rank: int | str = "auto",
        *,
        symmetric: bool | None = None,
        heavy_tails: bool | None = None,
        n_init: int = 8,
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_state: RandomState = None,
    ) -> None:
        self.rank = rank
        self.symmetric = symmetric
        self.heavy_tails = heavy_tails
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _checked_rank(self, problem: DecompositionProblem) -> int | None:
        shape, rank = problem.shape, checked_rank(self.rank)
        if rank and rank > min(shape):
            raise ShapeError(
                f"rank {rank} is above the dimension {min(shape)} of mode {np.argmin(shape)}, "
                "which has no more orthogonal vectors. Lower the rank, or use CP."
            )
        if not isinstance(self.symmetric, bool | np.bool_ | None):
            raise InvariantError(f"symmetric must be True, False or None; got {self.symmetric!r}.")
        if self.symmetric and len(set(shape)) > 1:
            raise ShapeError(f"a symmetric fit needs equal dimensions, but the shape is {shape}.")
        return rank

    def _path(self, solve: Solve[ComponentFit], problem: DecompositionProblem) -> ComponentPath:
        return ComponentPath(solve, problem, min(problem.shape), symmetric=self.symmetric)

    def _solve(
        self,
        problem: DecompositionProblem,
        rank: int,
        start: Sequence[Floats] | None = None,
        delete_diagonal: bool = False,
    ) -> ComponentFit:
        shape, order, context = problem.shape, len(problem.shape), problem.context
        was_symmetric = self.symmetric in (True, None) and not any(problem.symmetry)
        symmetric = bool(self.symmetric or was_symmetric)
        if problem.observed is not None:
            found = self._by_imputation(problem, rank, symmetric, start)
        else:
            tensor = _symmetric_part(problem.tensor, symmetric, context)
            start = start or _deflated(
                tensor, symmetric, delete_diagonal, self.n_init, context, rank
            )
            whole, columns = (
                ImplicitTensor.of(tensor, context, symmetric),
                _orthonormal(start, symmetric),
            )
            found = orthogonal_iteration(whole, columns, self.max_iter, self.tol)
        turns = [rank * size - rank * (rank + 1) // 2 for size in shape]
        parameters = rank + (turns[0] if symmetric else sum(turns))
        if was_symmetric:  # noise is then the average of entries, which are copies of each other
            distinct = comb(shape[0] + order - 1, order) / problem.tensor.size
            parameters += round(problem.count * (1 - distinct))
        freedoms = [(size - 1) / (order if symmetric else 1) for size in shape]
        loss = problem.energy - found.energy if problem.observed is None else np.nan
        return component_fit(found, problem, parameters, freedoms, symmetric, loss=loss)

    def _by_imputation(
        self,
        problem: DecompositionProblem,
        rank: int,
        symmetric: bool,
        start: Sequence[Floats] | None,
    ) -> Components:
        """From the CP fit, by steps on the tensor with its gaps filled by the last fit (EM)."""
        tensor, observed, context = problem.tensor, problem.observed, problem.context
        options = ALSOptions(max_iter=_CP_SWEEPS, exact=problem.exact)
        start = start or least_squares_cp(tensor, rank, context, options, observed).blocks

        def form(weights: Floats, factors: Sequence[Floats]) -> CPForm:
            return CPForm([factors[0] * weights, *factors[1:]], context)

        def sweep(blocks: list[Floats]) -> tuple[list[Floats], float]:
            weights, factors = blocks[0], _orthonormal(blocks[1:], symmetric)
            residual = _symmetric_part(
                form(weights, factors).residual(tensor, observed), symmetric, context
            )
            filled = ImplicitTensor.of(residual, context, symmetric).less(-weights, factors)
            found = orthogonal_iteration(filled, factors, 1)
            loss = form(found.weights, found.factors).squared_error(tensor, observed)
            return [found.weights, *found.factors], loss

        first = Components.of(start)
        columns = _orthonormal(start, symmetric)
        cosines = np.prod([(own * its).sum(axis=0) for own, its in zip(columns, first.factors)], 0)
        blocks, floor = [first.weights * cosines, *columns], SUM_ROUNDING**2 * problem.energy
        found = alternate(sweep, blocks, self.max_iter, self.tol, floor, accelerate=True)
        return Components(found.blocks[0], found.blocks[1:], found.iterations, found.converged)

    def _set_attributes(self, fit: ComponentFit) -> list[str]:
        self.symmetric_ = _are_alike(fit.factors) and self.symmetric is not False
        sizes, norm = np.abs(fit.weights), fit.deviation * noise_edge(fit.freedoms)
        norm = max([norm, *(part.level for part in fit.parts)])
        self.perturbation_ = norm * fit.problem.unit
        self.angle_bounds_ = np.divide(norm, sizes, out=np.ones_like(sizes), where=sizes > norm)
        return super()._set_attributes(fit)

    @classmethod
    def from_tensorly(cls, decomposition: Any) -> Self:
        """A fitted model from ``(weights, factors)``, whose columns must be orthogonal."""
        model = super().from_tensorly(decomposition)
        for mode, factor in enumerate(model.factors_):
            if not np.allclose(factor.T @ factor, np.eye(model.rank_), atol=_ORTHOGONAL):
                raise DataError(f"the columns of mode {mode} are not orthogonal. Use CP.")
        model.symmetric_ = _are_alike(model.factors_)
        return model


def _are_alike(factors: Sequence[Floats]) -> bool:
    return all(np.array_equal(*pair) for pair in pairwise(factors))


def _symmetric_part(tensor: TensorLike, symmetric: bool, context: Context) -> TensorLike:
    if not symmetric:
        return tensor
    part = symmetrized(source_of(tensor), (0,) * tensor.ndim, context)
    return part if part.is_sparse else part.to_array()


def _orthonormal(factors: Sequence[Floats], symmetric: bool) -> list[Floats]:
    if symmetric:
        return [nearest_orthonormal(factors[0])] * len(factors)
    return list(map(nearest_orthonormal, factors))


def _deflated(
    tensor: TensorLike,
    symmetric: bool,
    delete_diagonal: bool,
    n_init: int,
    context: Context,
    rank: int,
) -> list[Floats]:
    """Orthogonal components by deflation, on a compressed copy if the tensor is an array."""
    sizes = [with_spare(rank, size) for size in tensor.shape]
    if not isinstance(tensor, np.ndarray):
        guesses = [range_finder(tensor, mode, rank, context) for mode in range(tensor.ndim)]
        whole = ImplicitTensor.of(tensor, context, symmetric)
        return deflation(
            whole, rank, context.random, n_init, guesses, tol=_DEFLATION_SETTLED
        ).factors
    if symmetric:
        bases: list[Floats | None] = [mode_svd(tensor, 0, sizes[0], context, delete_diagonal)[1]]
        bases *= tensor.ndim
        small = Compression(multiplied(tensor, bases, context, "compress all modes"), bases)
    else:
        small = compress(tensor, sizes, context, delete_diagonal)
    core = ImplicitTensor.of(small.core, context, symmetric, "power iteration on the core")
    singular_vectors = [np.eye(size, rank) for size in sizes]
    found = deflation(core, rank, context.random, n_init, singular_vectors, tol=_DEFLATION_SETTLED)
    return small.expanded(found.factors)
