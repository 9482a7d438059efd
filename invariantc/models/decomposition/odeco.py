"""The orthogonal decomposition: a sum of outer products that are orthogonal in every mode."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import comb, sqrt
from typing import Any, Self

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of, source_of
from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.models.base import RandomState
from invariantc.models.decomposition.base import Decomposition
from invariantc.models.decomposition.fits import DecompositionProblem
from invariantc.models.decomposition.outer_products import (
    ComponentFit,
    OuterProducts,
    component_fit,
)
from invariantc.models.decomposition.ranks import component_level, counted_components
from invariantc.models.decomposition.spectra import MOST_NOTABLE, least_notable, spectral_ranks
from invariantc.models.state import optional
from invariantc.models.validation import checked_rank
from invariantc.pca.noise.symmetry import exact_symmetry, symmetrized
from invariantc.runtime.context import Context
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.outer_products import Components
from invariantc.solvers.power import deflation, nearest_orthonormal, orthogonal_iteration
from invariantc.solvers.spectral import Compression, compress, mode_svd, with_spare
from invariantc.theory.edge import noise_edge

_DEFLATION_SETTLED = 1e-4  # a move of a column; orthogonal iteration refines what deflation finds
_FILLING = 10  # a residual below a tenth of the weakest component cannot hide a like one
_ORTHOGONAL = 1e-5  # of a cosine; columns that were kept in single precision still pass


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

    def _solve(self, problem: DecompositionProblem, delete_diagonal: bool) -> ComponentFit:
        tensor, context = problem.tensor, problem.context
        shape, order, rank = tensor.shape, tensor.ndim, checked_rank(problem.rank)
        if rank and rank > min(shape):
            raise ShapeError(
                f"rank {rank} is above the dimension {min(shape)} of mode {np.argmin(shape)}, "
                "which has no more orthogonal vectors. Lower the rank, or use CP."
            )
        if not isinstance(self.symmetric, bool | np.bool_ | None):
            raise InvariantError(f"symmetric must be True, False or None; got {self.symmetric!r}.")
        if self.symmetric and len(set(shape)) > 1:
            raise ShapeError(f"a symmetric fit needs equal dimensions, but the shape is {shape}.")
        was_symmetric = self.symmetric in (True, None) and _is_symmetric(tensor, context)
        self.symmetric_ = symmetric = bool(self.symmetric or was_symmetric)
        tensor = (
            symmetrized(source_of(tensor), (0,) * order, context).to_array()
            if symmetric
            else tensor
        )
        find = partial(_deflated, tensor, symmetric, delete_diagonal, self.n_init, context)
        starts = []
        if rank is None:
            evidence = spectral_ranks(tensor, problem.exact, context)
            rank, spikes = counted_components(tensor, evidence, symmetric, context)
            rank = min(rank or _notable(tensor, find(min(MOST_NOTABLE, *shape))), *shape)
            if evidence.beyond == "noise" and order > 2:
                rank = _unmasked(tensor, rank, find)
            spikes = spikes if spikes and spikes[0].shape[1] >= rank else None
            starts += [[nearest_orthonormal(each[:, :rank]) for each in spikes]] if spikes else []
        starts.append(find(rank).factors)
        whole = ImplicitTensor.of(tensor, context, symmetric)
        fits = [orthogonal_iteration(whole, start, self.max_iter, self.tol) for start in starts]
        found = max(fits, key=lambda fit: float(fit.weights @ fit.weights))

        if problem.rank == "auto":  # oblique components can be more than orthogonal ones can be
            kept = np.abs(found.weights) > problem.exact * sqrt(problem.energy)
            kept[np.abs(found.weights).argmax()] = True
            found, rank = found.taken(np.flatnonzero(kept).tolist()), int(kept.sum())

        turns = [rank * size - rank * (rank + 1) // 2 for size in shape]
        parameters = rank + (turns[0] if symmetric else sum(turns))
        if was_symmetric:  # noise is then the average of entries, which are copies of each other
            parameters += tensor.size - comb(shape[0] + order - 1, order)
        freedoms = [(size - 1) / (order if symmetric else 1) for size in shape]
        return component_fit(found, problem, parameters, freedoms, symmetric)

    def _set_attributes(
        self, fit: ComponentFit, problem: DecompositionProblem, noise: float, unit: float
    ) -> list[str]:
        norm, sizes = noise * noise_edge(fit.freedoms), np.abs(fit.weights)
        self.perturbation_ = norm * unit
        self.angle_bounds_ = np.divide(norm, sizes, out=np.ones_like(sizes), where=sizes > norm)
        return super()._set_attributes(fit, problem, noise, unit)

    @classmethod
    def from_tensorly(cls, decomposition: Any) -> Self:
        """A fitted model from ``(weights, factors)``, whose columns must be orthogonal."""
        model = super().from_tensorly(decomposition)
        for mode, factor in enumerate(model.factors_):
            if not np.allclose(factor.T @ factor, np.eye(model.rank_), atol=_ORTHOGONAL):
                raise DataError(f"the columns of mode {mode} are not orthogonal. Use CP.")
        model.symmetric_ = all(np.array_equal(*pair) for pair in pairwise(model.factors_))
        return model


def _is_symmetric(tensor: Floats, context: Context) -> bool:
    if len(set(tensor.shape)) > 1 or tensor.size == 1:
        return tensor.size == 1
    return not any(exact_symmetry(source_of(tensor), max(tensor.max(), -tensor.min()), context))


def _notable(tensor: Floats, found: Components) -> int:
    squares = found.weights**2
    return max(int(np.count_nonzero(squares > least_notable(energy_of(tensor), squares.max()))), 1)


def _unmasked(tensor: Floats, rank: int, find: Callable[[int], Components]) -> int:
    """Components that fill a mode pass for noise, one by one. Fitted all at once, they do not."""
    energy, most, squares = energy_of(tensor), min(tensor.shape), find(rank).weights ** 2
    rest = energy - squares.sum()
    if not squares.min() / _FILLING < rest < 2 * (most - rank) * squares.min():
        return rank
    if (left := tensor.size - most * (sum(tensor.shape) - tensor.ndim * most // 2)) < most:
        return rank
    squares = find(most).weights ** 2
    variance = max(energy - squares.sum(), FIT_ROUNDING * energy) / left
    level = component_level(tensor.shape)
    return max(rank, int(np.count_nonzero(squares > variance * level**2)))


def _deflated(
    tensor: Floats,
    symmetric: bool,
    delete_diagonal: bool,
    n_init: int,
    context: Context,
    rank: int,
) -> Components:
    """Orthogonal components, by deflation on a compressed copy of the tensor."""
    sizes = [with_spare(rank, size) for size in tensor.shape]
    if symmetric:
        bases: list[Floats | None] = [mode_svd(tensor, 0, sizes[0], context, delete_diagonal)[1]]
        bases *= tensor.ndim
        small = Compression(multiplied(tensor, bases, context, "compress all modes"), bases)
    else:
        small = compress(tensor, sizes, context, delete_diagonal)
    core = ImplicitTensor.of(small.core, context, symmetric, "power iteration on the core")
    singular_vectors = [np.eye(size, rank) for size in sizes]
    found = deflation(core, rank, context.random, n_init, singular_vectors, tol=_DEFLATION_SETTLED)
    return replace(found, factors=small.expanded(found.factors))
