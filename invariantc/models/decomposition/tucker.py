"""The Tucker decomposition: a small core, and a subspace for each mode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod, sqrt
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import FIT_ROUNDING, Floats, TensorLike, as_tensor, energy_of, whole
from invariantc.arrays.blocks import cover, tile_within
from invariantc.arrays.system.memory import resolve_limit
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import InvariantError, LimitError, ShapeError
from invariantc.models.base import RandomState
from invariantc.models.decomposition.base import Decomposition
from invariantc.models.decomposition.fits import DecompositionProblem, LowRankFit
from invariantc.models.decomposition.perturbation import subspace_errors, weak_mode
from invariantc.models.decomposition.ranks import multilinear_start
from invariantc.models.named_data import streamed_if_large
from invariantc.models.state import sizes
from invariantc.models.validation import (
    Rank,
    checked_ranks,
    checked_tensor,
    dense_source,
    finite,
    rescaled,
)
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import expanded_block, multiplied, residual_of, slice_products
from invariantc.solvers.spectral import hosvd
from invariantc.solvers.tucker import TuckerFit, all_orthogonal, check_ranks, hooi

_LOSS_LACKS_DIGITS = 1e-4  # below this part of the energy, one from inner products has lost four
_COSTLY_TO_TRANSPOSE = 2**20  # entries; past the cache, reordering takes longer than a sweep
_LARGEST_TILE = 2**24  # entries that are written at once: 128 MB, past which no file gains


@dataclass(frozen=True)
class _TuckerFit(LowRankFit):
    core: Floats
    spectra: list[Floats]

    @property
    def rank(self) -> Rank:
        return self.core.shape

    def residual(self, tensor: TensorLike, context: Context) -> TensorLike:
        return residual_of(tensor, self.core, self.factors, context, "reconstruction")

    def weak_part(self, noise: float) -> str | None:
        shape = [len(factor) for factor in self.factors]
        mode = weak_mode(self.core, self.spectra, shape, noise)
        return None if mode is None else f"the last direction of mode {mode}"


class Tucker(Decomposition[_TuckerFit]):
    """The best approximation of a tensor by a core multiplied by a matrix in each mode.

    Parameters
    ----------
    rank
        The core's shape: one number for all modes, one for each, or ``"auto"``.
    method
        ``"hooi"`` refines a spectral start by higher-order orthogonal iteration. ``"hosvd"`` takes
        the leading singular vectors of each unfolding, and stops.
    heavy_tails
        Start from Gram matrices without their diagonals, and cap isolated huge entries. ``None``
        does so if least squares finds only outliers; ``heavy_tails_`` tells.
    max_iter, tol
        Stop when a sweep lowers the squared error by less than the part ``tol`` of it, and of
        what the weakest directions explain.
    random_state
        Only ``rank="auto"`` draws random numbers.
    memory_limit
        Working memory in bytes beside the input. The default is half of the machine's. A tensor
        past a twelfth of it is read block by block, and a Dask array stays on its cluster.

    Attributes
    ----------
    factors_ : list of arrays
        Orthonormal columns for each mode, the strongest first.
    core_ : array
        Its slices along any mode are orthogonal, with the norms ``singular_values_[mode]``.
    rank_ : tuple
    relative_error_ : float
        The norm of the residual over that of the tensor.
    noise_ : float
        The standard deviation of the noise, from the residual.
    angle_errors_ : array
        For each mode, an estimate of sin Θ between the fitted subspace and the true one.
    heavy_tails_ : bool
        Whether huge entries were capped.
    n_iter_, converged_
        The iterations that were done, and whether the fit settled within ``max_iter``.

    Examples
    --------
    >>> X = np.add.outer(np.add.outer(np.arange(4), np.arange(5)), np.arange(6))
    >>> model = Tucker().fit(X)
    >>> model.rank_, np.allclose(model.reconstruct(), X)
    ((2, 2, 2), True)
    """

    _streams = True
    _stored = "factors_", sizes("rank_"), "core_", "singular_values_"

    def __init__(
        self,
        rank: Rank = "auto",
        *,
        method: str = "hooi",
        heavy_tails: bool | None = None,
        max_iter: int = 500,
        tol: float = 1e-3,
        random_state: RandomState = None,
        memory_limit: float | None = None,
    ) -> None:
        self.rank = rank
        self.method = method
        self.heavy_tails = heavy_tails
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.memory_limit = memory_limit

    def _checked(self, X: ArrayLike, context: Context, is_new: bool) -> TensorLike:
        if not is_new and self.method not in ("hooi", "hosvd"):
            raise InvariantError(f"method must be 'hooi' or 'hosvd'; got {self.method!r}.")
        source = dense_source(X)
        if not (tensor := streamed_if_large(source, context.limit)):
            return checked_tensor(X, any_layout=not is_new)
        if not is_new:  # before the first pass, which may be long
            check_ranks(
                tensor, checked_ranks(self.rank, tensor.shape) or [1] * tensor.ndim, context
            )
        return finite(tensor, context=context)

    def _solve(self, problem: DecompositionProblem, delete_diagonal: bool) -> _TuckerFit:
        tensor, context = problem.tensor, problem.context
        ranks = checked_ranks(problem.rank, tensor.shape)
        subspaces = partial(
            self._subspaces,
            context=context,
            delete_diagonal=delete_diagonal,
            is_capped=problem.is_capped,
        )
        is_turned = isinstance(tensor, np.ndarray) and not tensor.flags.c_contiguous
        if ranks and is_turned and tensor.size > _COSTLY_TO_TRANSPOSE:
            found = subspaces(tensor.T, ranks[::-1], None)
            found = replace(found, core=found.core.T, factors=found.factors[::-1])
        else:
            tensor, start = np.ascontiguousarray(tensor) if is_turned else tensor, None
            if not ranks:
                start = multilinear_start(tensor, problem.exact, context)
                ranks = tuple(factor.shape[1] for factor in start)
            check_ranks(tensor, ranks, context)
            found = subspaces(tensor, ranks, start)
        matrices = [factor for factor in found.factors if factor is not None]
        core, factors, spectra = all_orthogonal(found.core, matrices, context)
        parameters = core.size + sum(r * (d - r) for d, r in zip(tensor.shape, ranks))
        loss = problem.energy - energy_of(core)
        fit = _TuckerFit(
            factors, loss, parameters, found.iterations, found.converged, core, spectra
        )
        if loss < _LOSS_LACKS_DIGITS * problem.energy:
            return replace(fit, loss=context.energy(fit.residual(tensor, context)))
        return fit

    def _subspaces(
        self,
        tensor: TensorLike,
        ranks: Sequence[int],
        start: Sequence[Floats | None] | None,
        context: Context,
        delete_diagonal: bool,
        is_capped: bool,
    ) -> TuckerFit:
        if self.method == "hosvd":
            factors = hosvd(tensor, ranks, context, is_capped)
            core = context.array(multiplied(tensor, factors, context, "core"))
            return TuckerFit(core, factors, 1, True)
        if delete_diagonal and start is None:
            start = hosvd(tensor, ranks, context, delete_diagonal)
        return hooi(tensor, ranks, context, start, self.max_iter, self.tol)

    def _set_attributes(
        self, fit: _TuckerFit, problem: DecompositionProblem, noise: float, unit: float
    ) -> list[str]:
        self.factors_, self.core_, self.rank_ = fit.factors, fit.core * unit, fit.core.shape
        self.singular_values_ = [values * unit for values in fit.spectra]
        least = problem.exact * sqrt(problem.energy)
        present = tuple(int(np.count_nonzero(values > least)) for values in fit.spectra)
        errors = subspace_errors(fit.spectra, problem.tensor.shape)
        self.angle_errors_ = np.minimum(errors * max(noise, least / sqrt(problem.tensor.size)), 1)
        if present == self.rank_:
            return []
        return [
            f"the fit has only rank {present}, so the other columns of rank {self.rank_} are "
            "arbitrary, and their part of the core is zero. Lower the rank."
        ]

    def _patterns(self) -> Floats:
        """The slices of the core, with norm 1 unless they are only rounding."""
        values = self.singular_values_[0]
        norms = np.where(values > FIT_ROUNDING * values[0], values, np.inf)
        patterns: Floats = (self.core_.T / norms).T
        return patterns

    def _scores(self, slices: TensorLike, context: Context) -> Floats:
        small = multiplied(slices, [None, *self.factors_[1:]], context, "compress")
        scores: Floats = context.evaluate(
            "scores", slice_products(small.ndim), T=small, S=self._patterns()
        )
        return scores

    def _slices(self, scores: Floats) -> Floats:
        return multiplied(self._patterns(), [scores, *self.factors_[1:]], Context(), "", True)

    def _unexplained(self, slices: TensorLike, scores: Floats, context: Context) -> TensorLike:
        factors = [scores, *self.factors_[1:]]
        return residual_of(slices, self._patterns(), factors, context, "")

    def reconstruct(self, out: Any = None) -> Floats:
        """The fitted tensor: a new array, whatever ``memory_limit`` is, or else ``out``.

        ``out`` is an array of floats, such as a ``numpy.memmap`` or one of h5py or Zarr. It is
        filled block by block, within ``memory_limit``.
        """
        check_is_fitted(self)
        shape, limit = tuple(map(len, self.factors_)), resolve_limit(self.memory_limit)
        if out is None:
            if (needed := ENTRY_BYTES * prod(shape)) > (most := max(limit, resolve_limit(None))):
                raise LimitError(
                    f"the fitted tensor would take {needed:,} bytes, and there is room for "
                    f"{most:,}. Give reconstruct an array in a file as out, or use core_."
                )
            return multiplied(self.core_, self.factors_, Context(2 * most), "", expand=True)
        if getattr(out, "shape", None) != shape or np.dtype(out.dtype).kind != "f":
            raise ShapeError(f"out must be an array of floats with the shape {shape}.")
        layout = as_tensor(out, "out").best_layout()
        tile = tile_within(whole(shape), layout.chunk, min(Context(limit).room, _LARGEST_TILE))
        for block in cover(whole(shape), tile, layout.is_reversed):
            out[block] = expanded_block(self.core_, self.factors_, block)
        filled: Floats = out
        return filled

    def to_tensorly(self) -> tuple[Floats, list[Floats]]:
        """Copies of the core and the factors, as the pair that TensorLy's functions take."""
        check_is_fitted(self)
        return self.core_.copy(), [factor.copy() for factor in self.factors_]

    @classmethod
    def from_tensorly(cls, decomposition: Any) -> Self:
        """A fitted model of the tensor that ``(core, factors)`` stands for, without its errors."""
        try:
            given, matrices = decomposition
            factors = [checked_tensor(each, f"factor {k}") for k, each in enumerate(matrices)]
        except (TypeError, ValueError) as error:
            raise InvariantError(f"give a pair of a core and a list of factors: {error}") from error
        core, unit = rescaled(checked_tensor(given, "the core"), "the core")
        if [factor.shape[1:] for factor in factors] != [(size,) for size in core.shape]:
            raise ShapeError(
                f"a core of shape {core.shape} needs a matrix with that many columns for each "
                f"mode, but the factors have the shapes {[factor.shape for factor in factors]}."
            )
        context, (bases, triangles) = Context(), zip(*map(np.linalg.qr, factors))
        core = multiplied(core, triangles, context, "orthonormal factors", expand=True)
        model = cls(core.shape)
        core, model.factors_, spectra = all_orthogonal(core, bases, context)
        model.core_, model.singular_values_ = core * unit, [values * unit for values in spectra]
        model.rank_, model.programs_, model.n_features_in_ = (
            core.shape,
            context.programs,
            len(bases[1]),
        )
        return model
