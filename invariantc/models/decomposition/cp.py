"""The CP decomposition: a sum of outer products."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from invariantc.arrays import Floats
from invariantc.errors import DataError, InvariantError, ShapeError, one_of
from invariantc.models.base import RandomState, SomeModes
from invariantc.models.decomposition.component_fit import ComponentFit, component_fit, freedom
from invariantc.models.decomposition.component_ranks import ComponentPath
from invariantc.models.decomposition.losses import LOSSES, SquaredError, loss_of
from invariantc.models.decomposition.outer_products import OuterProducts
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.decomposition.ranks import Solve
from invariantc.models.validation import checked_rank, checked_ranks, checked_tensor
from invariantc.solvers.als import ModeConstraints, components_of
from invariantc.solvers.cp.least_squares import Guess
from invariantc.solvers.cp.restarts import ALSOptions
from invariantc.solvers.cp.truncated_power import sparse_components
from invariantc.solvers.descents.low_rank import LowRank
from invariantc.solvers.tucker import check_ranks

_TRIAL_SWEEPS = 150  # for a rank on trial; components that diverge have shown it by then
_TRIAL_ENTRIES = 2**25  # that its sweeps on the whole tensor may visit: some hundredths of a second
_FEWEST_REFINING = 6  # such sweeps, in which a component of noise gains nine tenths of its weight


class CP(OuterProducts):
    """The best approximation of a tensor by a sum of outer products, or PARAFAC model.

    Several starts, spectral ones first, are tried, and the best is refined by alternating
    minimisation with momentum.

    Parameters
    ----------
    rank
        The number of components, which may be above a dimension, or ``"auto"``.
    nonnegative
        Whether the factors must have no negative entry: all, or those of these modes.
    loss
        ``"gaussian"`` is least squares, and ``"huber"`` resists gross errors. ``"poisson"`` is for
        counts, and has nonnegative factors. ``"bernoulli"`` is for 0 and 1: the decomposition is
        the log-odds, or with ``nonnegative=True`` the rate of events of which any one makes a 1.
    init
        A start: a matrix for each mode, with ``None`` where there is none; TensorLy's pair of
        weights and factors; or a fitted ``CP``.
    fixed_modes
        Those whose columns stay as ``init`` has them, up to their lengths, and in its order.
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
    memory_limit
        As for :class:`Tucker`.

    Attributes
    ----------
    factors_ : list of arrays
        For each mode, a unit column for each component.
    weights_ : array
        From the largest down, unless modes are fixed, and never negative.
    rank_ : int
    relative_error_ : float
        The norm of the residual over that of the tensor.
    noise_ : float
        The standard deviation of the noise, from the residual.
    angle_errors_ : array of shape (order, rank)
        Estimates of the sine of each column's angle to the true one.
    core_consistency_ : float
        Near 100 if the components do not interact, and below 0 if the model does not suit the data.
    weighted_ : bool
        Whether least squares found only noise, so that the fit allows for the noise's covariance.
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

    _streams = True
    _max_refining: int | None = None

    def __init__(
        self,
        rank: int | str = "auto",
        nonnegative: SomeModes = False,
        loss: str = "gaussian",
        init: Any = None,
        fixed_modes: SomeModes = (),
        *,
        sparsity: int | Sequence[int | None] | None = None,
        heavy_tails: bool | None = None,
        n_init: int = 4,
        max_iter: int = 2000,
        tol: float = 1e-6,
        random_state: RandomState = None,
        memory_limit: float | None = None,
    ) -> None:
        self.rank = rank
        self.nonnegative = nonnegative
        self.loss = loss
        self.init = init
        self.fixed_modes = fixed_modes
        self.sparsity = sparsity
        self.heavy_tails = heavy_tails
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.memory_limit = memory_limit

    def __sklearn_clone__(self) -> Any:
        """A model that is the start must stay fitted."""
        twin = super().__sklearn_clone__()
        twin.init = self.init if hasattr(self.init, "to_tensorly") else twin.init
        return twin

    def _saved_parameters(self) -> dict[str, Any]:
        parameters = super()._saved_parameters()
        return parameters | ({"init": _matrices(self.init)} if "init" in parameters else {})

    def _counts(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        counts: object = shape if self.sparsity is None else self.sparsity
        if isinstance(counts, list | tuple) and len(counts) == len(shape):
            counts = [size if count is None else count for count, size in zip(counts, shape)]
        if checked := checked_ranks(counts, shape, "sparsity"):
            return checked
        raise InvariantError("sparsity cannot be 'auto'. Give the most nonzero entries a column.")

    def _loss(self, order: int) -> SquaredError:
        name = one_of(self.loss, "loss", LOSSES)
        count = len(self._checked_modes("nonnegative", order))
        return loss_of(name, count == order)

    def _constraints(self, order: int) -> ModeConstraints:
        nonnegative = self._checked_modes("nonnegative", order)
        nonnegative = tuple(range(order)) if self._loss(order).is_nonnegative else nonnegative
        return ModeConstraints(nonnegative, self._checked_modes("fixed_modes", order))

    @property
    def _is_plain(self) -> bool:
        return super()._is_plain and self.init is None and self.loss == "gaussian"

    @property
    def _takes_caps(self) -> bool:
        return bool(self.loss == "gaussian")

    def _guess(self, problem: DecompositionProblem) -> Guess | None:
        """``init``, in the problem's unit."""
        modes, shape = self._constraints(len(problem.shape)), problem.shape
        if (given := _matrices(self.init)) is None:
            given = [None] * len(shape)
        if len(given) != len(shape):
            raise ShapeError(f"init has {len(given)} matrices, but X has {len(shape)} modes.")
        if lacking := [mode for mode in modes.fixed if given[mode] is None]:
            raise InvariantError(
                f"mode {lacking[0]} is among the fixed_modes, so init must give it."
            )
        if len(modes.fixed) == len(shape):
            raise InvariantError("fixed_modes must leave at least one mode free.")
        if not (known := {k: each for k, each in enumerate(given) if each is not None}):
            return None
        rank = next(iter(known.values())).shape[-1]
        for mode, matrix in known.items():
            if matrix.shape != (shape[mode], rank):
                raise ShapeError(
                    f"init must have the shape {(shape[mode], rank)} in mode {mode}, but it has "
                    f"{matrix.shape}."
                )
            if not matrix.any(axis=0).all():
                raise DataError(f"init has a column of zeros in mode {mode}.")
            if mode in modes.nonnegative and matrix.min() < 0:
                raise DataError(f"mode {mode} is nonnegative, but init has a negative entry there.")
        first = next(iter(known))
        return [known[k] / problem.unit if k == first else each for k, each in enumerate(given)]

    def _checked_rank(self, problem: DecompositionProblem) -> int | None:
        rank, guess, shape = checked_rank(self.rank), self._guess(problem), problem.shape
        if guess:
            own = next(each.shape[1] for each in guess if each is not None)
            if rank not in (None, own):
                raise ShapeError(f"rank is {rank}, but init has {own} columns.")
            rank = own
        if rank and rank > (most := problem.tensor.size // max(shape)):
            raise ShapeError(
                f"rank {rank} is above {most}, which fits every tensor of shape {shape} exactly. "
                "Lower the rank."
            )
        self._loss(len(shape)).check(problem)
        if self.heavy_tails and not self._takes_caps:
            raise InvariantError(f"heavy_tails does not go with loss={self.loss!r}. Leave it out.")
        if self._counts(shape) != shape and not (self._is_plain and problem.observed is None):
            raise InvariantError(
                "sparsity needs every entry, and does not go with nonnegative, loss or init."
            )
        return rank

    def _path(self, solve: Solve[ComponentFit], problem: DecompositionProblem) -> ComponentPath:
        can_weigh = self.loss == "gaussian" and self.init is None and self.sparsity is None
        (quick := copy(self)).max_iter = min(self.max_iter, _TRIAL_SWEEPS)
        quick._max_refining = (
            max(_TRIAL_ENTRIES // problem.tensor.size, _FEWEST_REFINING)
            if problem.is_whole
            else None
        )
        trial = partial(quick._solve, delete_diagonal=problem.is_capped)
        most = problem.tensor.size // max(problem.shape)
        return ComponentPath(
            solve, problem, most, trial if self.sparsity is None else None, can_weigh
        )

    def _solve(
        self,
        problem: DecompositionProblem,
        rank: int,
        start: Sequence[Floats] | None = None,
        delete_diagonal: bool = False,
    ) -> ComponentFit:
        shape, context, order = problem.shape, problem.context, len(problem.shape)
        counts, modes, guess = self._counts(shape), self._constraints(order), self._guess(problem)
        options = ALSOptions(
            self.n_init, self.max_iter, self.tol, problem.exact, self._max_refining
        )
        check_ranks(problem.tensor, [min(rank, size) for size in shape], context)
        found, problem = self._loss(order).solve(
            problem, rank, options, modes, start or guess, delete_diagonal
        )
        blocks = found.blocks
        if order == 2 and not modes and not (problem.is_whole and self._is_plain):
            blocks = _singular_vectors(blocks)
        if spare := rank - blocks[0].shape[1]:
            blocks = [np.pad(block, ((0, 0), (0, spare))) for block in blocks]
        found = replace(found, blocks=blocks)
        if counts != shape:
            tensor = problem.array("sparsity", "Leave it out.")
            found = sparse_components(tensor, found.blocks, counts, context, options)
        free = [count * (mode not in modes.fixed) for mode, count in enumerate(counts)]
        turns = (rank - 1) * (order == 2 and not modes)
        parameters = rank * (sum(max(count - 1, 0) for count in free) + 1 - turns)
        freedoms = [count and freedom(size, count) for size, count in zip(shape, free)]
        components, loss = components_of(found), found.loss if self.loss == "gaussian" else np.nan
        return component_fit(
            components, problem, parameters, freedoms, False, modes, found.agreement, loss
        )

    def _set_attributes(self, fit: ComponentFit) -> list[str]:
        self.core_consistency_ = fit.core_consistency
        return super()._set_attributes(fit)

    def _scores(self, problem: DecompositionProblem) -> Floats:
        if self.loss == "gaussian":
            return super()._scores(problem)
        order, live = len(problem.shape), self.weights_ != 0
        loss, scores = self._loss(order), np.zeros((problem.shape[0], self.rank_))
        loss.check(problem)
        modes = ModeConstraints(self._constraints(order).nonnegative, range(1, order))
        guess = [None, *(factor[:, live] for factor in self.factors_[1:])]
        scores[:, live] = loss.scores(problem, guess, modes, self.noise_ / problem.unit)
        return scores

    def _expected(self, fitted: Floats) -> Floats:
        return self._loss(fitted.ndim).expected(fitted)

    def _inverse_link(self) -> str | None:
        return self._loss(len(self.factors_)).inverse_link

    def _slice_errors(self, problem: DecompositionProblem, form: LowRank) -> Floats:
        return self._loss(len(problem.shape)).slice_errors(problem, form)

    def _for_samples(self) -> "CP | None":
        """Without a start that is tied to the samples of the fit."""
        fixed = self._constraints(len(self.factors_)).fixed
        init = [factor if mode in fixed else None for mode, factor in enumerate(self.factors_)]
        twin = clone(self).set_params(rank=self.rank_, init=init if fixed else None)
        return None if 0 in fixed else twin

    def _summary_rows(self) -> dict[str, Any]:
        consistency = getattr(self, "core_consistency_", np.nan)
        shown = None if np.isnan(consistency) else consistency
        return {**super()._summary_rows(), "core consistency": shown}


def _matrices(init: Any) -> list[Floats | None] | None:
    """A start as a matrix or ``None`` for each mode. The first matrix takes any weights."""
    if init is None:
        return None
    init = init.to_tensorly() if hasattr(init, "to_tensorly") else init
    if isinstance(init, str) or not np.iterable(init):
        raise InvariantError(
            f"init must be a matrix for each mode, or weights and such matrices; got {init!r:.40}."
        )
    members, weights = list(init), None
    if len(members) == 2 and isinstance(members[1], list | tuple) and np.ndim(members[1][0]) != 1:
        weights, members = members[0], list(members[1])
    matrices = [None if each is None else checked_tensor(each, "init") for each in members]
    if weights is not None and (known := [k for k, m in enumerate(matrices) if m is not None]):
        weights, first = checked_tensor(weights, "the weights of init", 1), matrices[known[0]]
        if first is None or weights.shape != first.shape[1:]:
            raise ShapeError(f"init needs a weight for each column, but it has {len(weights)}.")
        matrices[known[0]] = first * weights
    return matrices


def _singular_vectors(blocks: Sequence[Floats]) -> list[Floats]:
    """Any mixture of a matrix's components fits as well. These are the orthogonal ones."""
    (left, own), (right, other) = map(np.linalg.qr, blocks)
    turn, values, back = np.linalg.svd(own @ other.T, full_matrices=False)
    return [left @ turn * values, right @ back.T]
