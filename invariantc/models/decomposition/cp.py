"""The CP decomposition: a sum of outer products."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from invariantc.errors import InvariantError, ShapeError
from invariantc.models.base import RandomState
from invariantc.models.decomposition.fits import DecompositionProblem
from invariantc.models.decomposition.outer_products import (
    ComponentFit,
    OuterProducts,
    component_fit,
)
from invariantc.models.decomposition.perturbation import freedom
from invariantc.models.decomposition.ranks import cp_by_auto_rank
from invariantc.models.validation import checked_rank, checked_ranks
from invariantc.solvers.als import ALSOptions, CompressedALS, components_of
from invariantc.solvers.outer_products import CANCELLING, hadamard_gram
from invariantc.solvers.truncated_power import sparse_components

_OPPOSED = -0.85  # the triple cosine that marks a degenerate pair, as in the PARAFAC literature
_PARALLEL = 0.99  # the triple cosine from which two components are one that was split


class CP(OuterProducts):
    """The best approximation of a tensor by a sum of outer products, or PARAFAC model.

    Several starts, spectral ones first, are tried on a compressed copy of the tensor. The best is
    refined by alternating least squares with momentum.

    Parameters
    ----------
    rank
        The number of components, which may be above a dimension, or ``"auto"``.
    sparsity
        The most nonzero entries in a column: one number, or one for each mode with ``None`` for
        no limit. The fit is then by truncated power iteration.
    heavy_tails
        Start from Gram matrices without their diagonals, and cap isolated huge entries. ``None``
        does so if least squares finds only outliers; ``heavy_tails_`` tells.
    n_init
        The number of starts.
    max_iter, tol
        Stop when a sweep lowers the squared error by less than the part ``tol`` of it, and of
        what the weakest components explain.
    random_state
        The seed of the starts.

    Attributes
    ----------
    factors_ : list of arrays
        For each mode, a unit column for each component.
    weights_ : array
        From the largest down, and never negative.
    rank_ : int
    relative_error_ : float
        The norm of the residual over that of the tensor.
    noise_ : float
        The standard deviation of the noise, from the residual.
    angle_errors_ : array of shape (order, rank)
        Estimates of the sine of each column's angle to the true one.
    heavy_tails_ : bool
        Whether huge entries were capped.
    n_iter_, converged_
        The iterations that were done, and whether the fit settled within ``max_iter``.

    Examples
    --------
    >>> X = np.zeros((3, 4, 5))
    >>> X[0, :, 0], X[:2, 1, 2] = 2, [3, 4]
    >>> model = CP(rank=2).fit(X)
    >>> model.weights_.round(9), model.uniqueness().is_unique
    (array([5., 4.]), True)
    """

    def __init__(
        self,
        rank: int | str = "auto",
        *,
        sparsity: int | Sequence[int | None] | None = None,
        heavy_tails: bool | None = None,
        n_init: int = 4,
        max_iter: int = 2000,
        tol: float = 1e-6,
        random_state: RandomState = None,
    ) -> None:
        self.rank = rank
        self.sparsity = sparsity
        self.heavy_tails = heavy_tails
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _counts(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        counts: object = shape if self.sparsity is None else self.sparsity
        if isinstance(counts, list | tuple) and len(counts) == len(shape):
            counts = [size if count is None else count for count, size in zip(counts, shape)]
        if checked := checked_ranks(counts, shape, "sparsity"):
            return checked
        raise InvariantError("sparsity cannot be 'auto'. Give the most nonzero entries a column.")

    def _solve(self, problem: DecompositionProblem, delete_diagonal: bool) -> ComponentFit:
        tensor, context = problem.tensor, problem.context
        rank, counts = checked_rank(problem.rank), self._counts(tensor.shape)
        options = ALSOptions(self.n_init, self.max_iter, self.tol, problem.exact)
        if rank is None:
            found = cp_by_auto_rank(tensor, context, options, delete_diagonal)
            rank = found.blocks[0].shape[1]
        elif rank > (most := tensor.size // max(tensor.shape)):
            raise ShapeError(
                f"rank {rank} is above {most}, which fits every tensor of shape {tensor.shape} "
                "exactly. Lower the rank."
            )
        else:
            found = CompressedALS(tensor, rank, context, options, delete_diagonal).fit(rank)
        spare = ((0, 0), (0, rank - found.blocks[0].shape[1]))
        found = replace(found, blocks=[np.pad(block, spare) for block in found.blocks])
        if counts != tensor.shape:
            found = sparse_components(tensor, found.blocks, counts, context, options)
        parameters = rank * (sum(counts) - tensor.ndim + 1 - (rank - 1) * (tensor.ndim == 2))
        freedoms = list(map(freedom, tensor.shape, counts))
        return component_fit(components_of(found), problem, parameters, freedoms)

    def _set_attributes(
        self, fit: ComponentFit, problem: DecompositionProblem, noise: float, unit: float
    ) -> list[str]:
        diagnostics = super()._set_attributes(fit, problem, noise, unit)
        if diagnostics or not noise:
            return diagnostics
        cosines = hadamard_gram(fit.factors) - np.eye(self.rank_)
        if cosines.min() < _OPPOSED or fit.weights @ fit.weights > CANCELLING * problem.energy:
            first, second = np.unravel_index(cosines.argmin(), cosines.shape)
            diagnostics.append(
                f"components {first} and {second} largely cancel (cosine {cosines.min():.2f}), so "
                "a best fit of this rank may not exist. The reconstruction holds, but those "
                "components may mean nothing. Try a lower rank, or Tucker."
            )
        elif cosines.max() > _PARALLEL:
            first, second = np.unravel_index(cosines.argmax(), cosines.shape)
            diagnostics.append(
                f"components {first} and {second} are nearly the same. Try a lower rank."
            )
        return diagnostics
