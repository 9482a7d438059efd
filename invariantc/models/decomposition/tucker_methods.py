"""Which solver fits a Tucker decomposition, and from which start."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariantc.arrays import Floats, TensorLike, is_streamed
from invariantc.arrays.views import block_product
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.decomposition.tucker_fit import SubspaceFit, subspace_fit
from invariantc.solvers.descents.completion import completed_tucker
from invariantc.solvers.descents.low_rank import TuckerForm
from invariantc.solvers.descents.tucker_als import nonnegative_start, tucker_als
from invariantc.solvers.multilinear import by_mode, multiplied
from invariantc.solvers.spectral import compress, hosvd
from invariantc.solvers.tucker import check_ranks, hooi

_COSTLY_TO_TRANSPOSE = 2**20  # entries; past the cache, reordering takes longer than a sweep
_SLOWER = 100  # times less that a sweep of alternating least squares gains than one of HOOI


@dataclass(frozen=True)
class TuckerMethod:
    """The options of ``Tucker``."""

    name: str = "hooi"
    max_iter: int = 500
    tol: float = 1e-3
    nonnegative: Collection[int] = ()
    delete_diagonal: bool = False

    def fit(
        self,
        problem: DecompositionProblem,
        rank: Sequence[int],
        start: Sequence[Floats] | None = None,
    ) -> SubspaceFit:
        """From its own start, or from these orthonormal columns."""
        ranks, tol = tuple(rank), self.tol / _SLOWER
        tensor, context, observed = problem.tensor, problem.context, problem.observed
        check_ranks(tensor, ranks, context)
        if observed is not None and not is_streamed(tensor):
            own = completed_tucker(tensor, observed, ranks, context, start, self.max_iter, tol)
            form = TuckerForm([*by_mode(own.factors).values(), own.core], context)
            fit = subspace_fit(problem, form, own.iterations, own.converged)
        else:
            fit = self._on_all(problem, ranks, start)
        if not self.nonnegative and (observed is None or not is_streamed(tensor)):
            return fit
        first = nonnegative_start(fit.form, self.nonnegative)
        found = tucker_als(tensor, first, self.nonnegative, observed, self.max_iter, tol)
        form = first.with_blocks(found.blocks)
        fit = subspace_fit(problem, form.normalised(), found.iterations, found.converged).on(
            problem
        )
        return replace(fit, nonnegative_blocks=_strongest_first(form) if self.nonnegative else None)

    def _on_all(
        self, problem: DecompositionProblem, ranks: tuple[int, ...], start: Sequence[Floats] | None
    ) -> SubspaceFit:
        """With zeros for any missing entries."""
        tensor, context = problem.tensor, problem.context
        is_turned = isinstance(tensor, np.ndarray) and not tensor.flags.c_contiguous
        if is_turned := is_turned and tensor.size > _COSTLY_TO_TRANSPOSE:
            tensor, ranks, start = tensor.T, ranks[::-1], start and start[::-1]
        elif isinstance(tensor, np.ndarray):
            tensor = np.ascontiguousarray(tensor)
        factors: Sequence[Floats | None] | None = start
        if self.name == "hosvd":
            factors = self._hosvd(problem, tensor, ranks)
            core, ending = context.array(multiplied(tensor, factors, context, "core")), (1, True)
        else:
            if self.delete_diagonal and not start:
                factors = hosvd(tensor, ranks, context, delete_diagonal=True)
            found = hooi(tensor, ranks, context, factors, self.max_iter, self.tol)
            core, factors, ending = found.core, found.factors, (found.iterations, found.converged)
        bases = [basis for basis in factors if basis is not None]
        blocks = [*bases[::-1], core.T] if is_turned else [*bases, core]
        return subspace_fit(problem, TuckerForm(blocks, context), *ending)

    def _hosvd(
        self, problem: DecompositionProblem, tensor: TensorLike, ranks: tuple[int, ...]
    ) -> list[Floats | None]:
        if problem.is_sparse:
            tensor = problem.array("method='hosvd'", "Use 'hooi'.")
        return hosvd(tensor, ranks, problem.context, problem.is_capped)


def with_whole_modes(fit: SubspaceFit, whole: Collection[int]) -> SubspaceFit:
    """With their factors spanning all that the last subspaces of the other modes leave."""
    problem, context = fit.problem, fit.problem.context
    others = {mode: basis for mode, basis in enumerate(fit.factors) if mode not in whole}
    core = context.array(multiplied(problem.tensor, others, context, "core"))
    small = compress(
        core, [rank if k in whole else None for k, rank in enumerate(fit.rank)], context
    )
    bases = by_mode(small.bases) | others
    form = TuckerForm([*(bases[mode] for mode in range(core.ndim)), small.core], context)
    return subspace_fit(problem, form, fit.iterations, fit.converged)


def _strongest_first(form: TuckerForm) -> list[Floats]:
    """Each mode's columns in the order of the norms of their slices of the core."""
    *factors, core = form.blocks
    turns = {}
    for mode, size in enumerate(core.shape):
        energies = np.square(np.moveaxis(core, mode, 0)).reshape(size, -1).sum(axis=1)
        turns[mode] = np.eye(size)[np.argsort(-energies, kind="stable")]
    return [*(f @ turns[mode].T for mode, f in enumerate(factors)), block_product(core, turns)]
