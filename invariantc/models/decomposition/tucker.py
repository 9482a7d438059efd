"""The Tucker decomposition: a small core, and a subspace for each mode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod, sqrt
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import FIT_ROUNDING, Floats, is_sparse
from invariantc.arrays.views import block_product
from invariantc.errors import InvariantError, ShapeError, one_of
from invariantc.models.base import RandomState, SomeModes
from invariantc.models.decomposition.base import Decomposition, numeric
from invariantc.models.decomposition.problem import DecompositionProblem, problem_of
from invariantc.models.decomposition.ranks import Solve
from invariantc.models.decomposition.reconstruction import reconstructed
from invariantc.models.decomposition.tucker_fit import SubspaceFit
from invariantc.models.decomposition.tucker_methods import TuckerMethod, with_whole_modes
from invariantc.models.decomposition.tucker_ranks import SubspacePath
from invariantc.models.named_data import streamed_if_large
from invariantc.models.state import sizes
from invariantc.models.validation import checked_ranks, checked_tensor, dense_source, rescaled
from invariantc.runtime.context import Context
from invariantc.solvers.descents.low_rank import TuckerForm
from invariantc.solvers.multilinear import multiplied, unfolded
from invariantc.solvers.tucker import all_orthogonal, check_ranks
from invariantc.summaries.tables import Table


class Tucker(Decomposition[SubspaceFit]):
    """The best approximation of a tensor by a core multiplied by a matrix in each mode.

    Parameters
    ----------
    rank
        The core's shape: one number for all modes, one for each, or ``"auto"``. ``None`` in place
        of a mode's number leaves that mode whole.
    nonnegative
        Whether the factors and the core must have no negative entry; or the modes whose factors
        must, with a free core.
    method
        ``"hooi"`` refines a spectral start by higher-order orthogonal iteration. ``"hosvd"`` takes
        the leading singular vectors of each unfolding, and stops.
    heavy_tails
        Start from Gram matrices without their diagonals, and cap isolated huge entries. ``None``
        does so if least squares finds only outliers; ``heavy_tails_`` tells.
    max_iter, tol
        Stop when a sweep lowers the squared error by less than the part ``tol`` of it, and of
        what the weakest directions explain. With missing entries or ``nonnegative``, sweeps gain
        less, and the part is a hundredth of ``tol``.
    random_state
        The seed of ``rank="auto"``, and of the start for a sparse tensor.
    memory_limit
        Working memory in bytes beside the input. The default is half of the machine's. A tensor
        past a twelfth of it is read block by block, and a Dask array stays on its cluster.

    Attributes
    ----------
    factors_ : list of arrays
        Orthonormal columns for each mode, the strongest first; unit columns if any mode is
        nonnegative. A mode that is left whole has the identity.
    core_ : array
        Without constraints, its slices along any mode that is not left whole are orthogonal, with
        the norms ``singular_values_[mode]``.
    rank_ : tuple
    relative_error_ : float
        The norm of the residual over that of the tensor.
    noise_ : float
        The standard deviation of the noise, from the residual.
    angle_errors_ : array
        For each mode, an estimate of sin Θ between the fitted subspace and the true one.
    weighted_ : bool
        Whether least squares found only noise, so that the fit allows for the noise's covariance.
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
    _whole: tuple[int, ...] = ()

    def __init__(
        self,
        rank: int | Sequence[int | None] | str = "auto",
        nonnegative: SomeModes = False,
        *,
        method: str = "hooi",
        heavy_tails: bool | None = None,
        max_iter: int = 500,
        tol: float = 1e-3,
        random_state: RandomState = None,
        memory_limit: float | None = None,
    ) -> None:
        self.rank = rank
        self.nonnegative = nonnegative
        self.method = method
        self.heavy_tails = heavy_tails
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.memory_limit = memory_limit

    def _whole_modes(self) -> tuple[int, ...]:
        ranks = self.rank if isinstance(self.rank, list | tuple) else ()
        return tuple(mode for mode, rank in enumerate(ranks) if rank is None)

    def _ranks(self, shape: Sequence[int]) -> tuple[int, ...] | None:
        """A mode is as good as whole with as many directions as the others have together."""
        given, whole = self.rank, self._whole_modes()
        if whole and isinstance(given, list | tuple) and len(given) == len(shape):
            given = [size if rank is None else rank for rank, size in zip(given, shape)]
        if not (ranks := checked_ranks(given, shape)):
            return None
        return tuple(min(r, prod(ranks) // r) if k in whole else r for k, r in enumerate(ranks))

    def _problem(self, X: Any, context: Context) -> DecompositionProblem:
        one_of(self.method, "method", ["hooi", "hosvd"])
        data = numeric(X)
        large = not is_sparse(data) and streamed_if_large(dense_source(data), context.limit)
        if large:  # before the first pass, which may be long
            check_ranks(large, self._ranks(large.shape) or [1] * large.ndim, context)
        return problem_of(data, context, streams=True, keeps_layout=True)

    def _checked_rank(self, problem: DecompositionProblem) -> tuple[int, ...] | None:
        is_constrained = self._checked_modes("nonnegative", len(problem.shape))
        if self.method == "hosvd" and (is_constrained or problem.observed is not None):
            raise InvariantError(
                "method='hosvd' needs every entry, and does not go with nonnegative. Use 'hooi'."
            )
        return self._ranks(problem.shape)

    def _path(self, solve: Solve[SubspaceFit], problem: DecompositionProblem) -> SubspacePath:
        return SubspacePath(solve, problem, can_weigh=self.method == "hooi")

    def _solve(
        self,
        problem: DecompositionProblem,
        rank: tuple[int, ...],
        start: Sequence[Floats] | None = None,
        delete_diagonal: bool = False,
    ) -> SubspaceFit:
        nonnegative = self._checked_modes("nonnegative", len(rank))
        method = TuckerMethod(self.method, self.max_iter, self.tol, nonnegative, delete_diagonal)
        fit, whole = method.fit(problem, rank, start), self._whole_modes()
        if whole and not nonnegative and problem.observed is None:
            fit = with_whole_modes(fit, whole)
        return replace(fit, whole=whole)

    def _set_attributes(self, fit: SubspaceFit) -> list[str]:
        problem, self._whole = fit.problem, tuple(fit.whole)
        *factors, core = fit.nonnegative_blocks or fit.form.blocks
        self.core_ = block_product(core, {mode: factors[mode] for mode in fit.whole}) * problem.unit
        self.factors_ = [_identity(len(f)) if k in fit.whole else f for k, f in enumerate(factors)]
        self.rank_ = self.core_.shape
        self.singular_values_ = [values * problem.unit for values in fit.spectra]
        least = problem.exact * sqrt(problem.energy)
        counts = [int(np.count_nonzero(values > least)) for values in fit.spectra]
        present = tuple(self.rank_[k] if k in fit.whole else n for k, n in enumerate(counts))
        if present == self.rank_:
            return []
        return [
            f"the fit has only rank {present}, so the other columns of rank {self.rank_} are "
            "arbitrary, and their part of the core is zero. Lower the rank."
        ]

    @property
    def _n_features_out(self) -> int:
        return prod(self.rank_[1:]) if 0 in self._whole else int(self.core_.shape[0])  # type: ignore[index]

    def _pattern_norms(self) -> Floats:
        """Of the core's slices times the other factors; infinite where they are only rounding."""
        scale = np.abs(self.core_).max() or 1.0
        grams = {k: f.T @ f for k, f in enumerate(self.factors_) if k and k not in self._whole}
        core = self.core_ / scale
        norms = np.sqrt(np.abs(unfolded(block_product(core, grams) * core, 0).sum(axis=1)))
        return np.asarray(np.where(norms > FIT_ROUNDING * norms.max(), norms * scale, np.inf))

    def _with_scores(self, scores: Floats, context: Context) -> TuckerForm:
        """If mode 0 is whole, a sample's coordinates are the entries of its slice of the core."""
        if 0 in self._whole:
            patterns = np.eye(self._n_features_out).reshape(-1, *self.core_.shape[1:])
        else:
            patterns = np.ascontiguousarray((self.core_.T / self._pattern_norms()).T)
        return TuckerForm(
            [scores, *map(np.ascontiguousarray, self.factors_[1:]), patterns], context
        )

    def _fitted_scores(self) -> Floats:
        if 0 in self._whole:
            return unfolded(self.core_, 0)
        return self.factors_[0] * np.nan_to_num(self._pattern_norms(), posinf=0)

    def _for_samples(self) -> Self:
        twin: Self = clone(self).set_params(rank=self.rank if self._whole else self.rank_)
        return twin

    def _summary_rows(self) -> dict[str, Any]:
        return {**super()._summary_rows(), "angle errors": getattr(self, "angle_errors_", None)}

    def _summary_tables(self) -> list[Table]:
        factors = [None if k in self._whole else each for k, each in enumerate(self.factors_)]
        return self._tucker_tables(self.core_, factors)

    def reconstruct(self, out: Any = None) -> Floats:
        """The fitted tensor: a new array, whatever ``memory_limit`` is, or else ``out``.

        ``out`` is an array of floats, such as a ``numpy.memmap`` or one of h5py or Zarr. It is
        filled block by block, within ``memory_limit``.
        """
        check_is_fitted(self)
        form = self._with_scores(self._fitted_scores(), Context())
        return reconstructed(form, out, self._limit(), self._expected)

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
        core, model.factors_, spectra = all_orthogonal(core, bases)
        model.core_, model.singular_values_ = core * unit, [values * unit for values in spectra]
        model.rank_, model.programs_, model.n_features_in_ = (
            core.shape,
            context.programs,
            len(bases[1]),
        )
        return model


def _identity(size: int) -> Floats:
    """As a read-only view that takes the memory of two rows."""
    return sliding_window_view(np.eye(1, 2 * size - 1, size - 1)[0], size)[::-1]
