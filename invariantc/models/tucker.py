"""The Tucker decomposition: a small core, and a subspace for each mode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc.errors import InvariantError, ShapeError
from invariantc.models.base import RandomState
from invariantc.models.decomposition import Decomposition, Fit, Problem, squared_error
from invariantc.models.perturbation import subspace_errors, weak_mode
from invariantc.models.programs import Programs
from invariantc.models.ranks import multilinear_start
from invariantc.models.solvers.hooi import TuckerFit, all_orthogonal, hooi
from invariantc.models.solvers.multilinear import multiplied, slice_products
from invariantc.models.solvers.spectral import hosvd
from invariantc.models.validation import Rank, checked_ranks, checked_tensor, energy_of, rescaled
from invariantc.runtime.arrays import Floats

_CANCELLED = 1e-4  # below this part of the energy, a loss from inner products lacks digits
_COSTLY_TO_TRANSPOSE = 2**20


@dataclass(frozen=True)
class _Fit(Fit):
    core: Floats
    spectra: list[Floats]

    @property
    def rank(self) -> Rank:
        return self.core.shape

    def tensor(self, programs: Programs) -> Floats:
        return multiplied(self.core, self.factors, programs, "reconstruction", expand=True)

    def weak_part(self, noise: float) -> str | None:
        shape = [len(factor) for factor in self.factors]
        mode = weak_mode(self.core, self.spectra, shape, noise)
        return None if mode is None else f"the last direction of mode {mode}"


class Tucker(Decomposition[_Fit]):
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
        Working memory in bytes beside the input. The default is half of the machine's.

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
    n_iter_, converged_

    Examples
    --------
    >>> X = np.add.outer(np.add.outer(np.arange(4), np.arange(5)), np.arange(6))
    >>> model = Tucker().fit(X)
    >>> model.rank_, np.allclose(model.reconstruct(), X)
    ((2, 2, 2), True)
    """

    _reads_any_layout = True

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

    def _solve(self, problem: Problem, hollow: bool) -> _Fit:
        if self.method not in ("hooi", "hosvd"):
            raise InvariantError(f"method must be 'hooi' or 'hosvd'; got {self.method!r}.")
        tensor, programs = problem.tensor, self.programs_
        ranks = checked_ranks(problem.rank, tensor.shape)
        subspaces = partial(self._subspaces, hollow=hollow, is_capped=problem.is_capped)
        if ranks and tensor.size > _COSTLY_TO_TRANSPOSE and not tensor.flags.c_contiguous:
            found = subspaces(tensor.T, ranks[::-1], None)
            found = replace(found, core=found.core.T, factors=found.factors[::-1])
        else:
            tensor, start = np.ascontiguousarray(tensor), None
            if not ranks:
                start = multilinear_start(tensor, problem.exact, problem.random, programs)
                ranks = tuple(factor.shape[1] for factor in start)
            found = subspaces(tensor, ranks, start)
        matrices = [factor for factor in found.factors if factor is not None]
        core, factors, spectra = all_orthogonal(found.core, matrices, programs)
        parameters = core.size + sum(r * (d - r) for d, r in zip(tensor.shape, ranks))
        loss = problem.energy - energy_of(core)
        fit = _Fit(factors, loss, parameters, found.iterations, found.converged, core, spectra)
        if loss < _CANCELLED * problem.energy:
            return replace(fit, loss=squared_error(tensor, fit.tensor(programs)))
        return fit

    def _subspaces(
        self,
        tensor: Floats,
        ranks: Sequence[int],
        start: Sequence[Floats | None] | None,
        hollow: bool,
        is_capped: bool,
    ) -> TuckerFit:
        if self.method == "hosvd":
            factors = hosvd(tensor, ranks, self.programs_, is_capped)
            return TuckerFit(multiplied(tensor, factors, self.programs_, "core"), factors, 1, True)
        if hollow and start is None:
            start = hosvd(tensor, ranks, self.programs_, hollow)
        return hooi(tensor, ranks, self.programs_, start, self.max_iter, self.tol)

    def _adopt(self, fit: _Fit, problem: Problem, noise: float, unit: float) -> list[str]:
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
        norms = np.where(values > 1e-12 * values[0], values, np.inf)
        patterns: Floats = (self.core_.T / norms).T
        return patterns

    def _scores(self, slices: Floats) -> Floats:
        programs = Programs()
        small = multiplied(slices, [None, *self.factors_[1:]], programs, "compress")
        scores: Floats = programs.evaluate(
            "scores", slice_products(small.ndim), T=small, S=self._patterns()
        )
        return scores

    def _slices(self, scores: Floats) -> Floats:
        return multiplied(self._patterns(), [scores, *self.factors_[1:]], Programs(), "", True)

    def reconstruct(self) -> Floats:
        """The fitted tensor."""
        check_is_fitted(self)
        return multiplied(self.core_, self.factors_, Programs(), "reconstruction", expand=True)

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
        programs, (bases, triangles) = Programs(), zip(*map(np.linalg.qr, factors))
        core = multiplied(core, triangles, programs, "orthonormal factors", expand=True)
        model = cls(core.shape)
        core, model.factors_, spectra = all_orthogonal(core, bases, programs)
        model.core_, model.singular_values_ = core * unit, [values * unit for values in spectra]
        model.rank_, model.programs_, model.n_features_in_ = core.shape, programs, len(bases[1])
        return model
