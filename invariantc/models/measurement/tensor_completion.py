"""Tensor completion: a tensor of low rank from some of its entries."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import r2_score
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, SparseTensor
from invariantc.arrays.modes import Modes
from invariantc.arrays.tables import unstacked
from invariantc.errors import InvariantError, LimitError, one_of
from invariantc.models.base import RandomState
from invariantc.models.decomposition.component_fit import degeneracy
from invariantc.models.figures.measurements import CompletionFigures
from invariantc.models.frames import Labels, check_order, labels_along
from invariantc.models.measurement.base import LinearMeasurementModel, Units
from invariantc.models.measurement.held_out import Folds
from invariantc.models.measurement.observed import (
    checked_indices,
    entry_weights,
    group_count,
    observed_entries,
    slice_counts,
)
from invariantc.models.state import optional, sizes
from invariantc.models.validation import Rank, rescaled
from invariantc.runtime.context import Context
from invariantc.solvers.descents.entries import CompletionObjective
from invariantc.solvers.descents.low_rank import CPForm, LowRank, TuckerForm
from invariantc.solvers.descents.proximal import NuclearNorms

_MOST_FORMED = 2**24  # entries: 128 MB a copy, and these methods hold about ten

_VALUES = ()  # stands for y where indices come without theirs


class TensorCompletion(CompletionFigures, LinearMeasurementModel):
    """Estimates every entry of a tensor from the observed ones, which may be noisy.

    Time and memory follow the number of observed entries, not the size of the tensor.

    Parameters
    ----------
    rank
        For Tucker, one number for all modes or one for each; for CP, one number; or ``"auto"``.
    decomposition
        ``"tucker"`` or ``"cp"``.
    solver
        ``"alternating"`` minimisation, or ``"riemannian"`` (Tucker only), ``"factored"`` or
        ``"projected"`` gradient descent. The last forms the tensor.
    penalty
        ``"nuclear"`` takes the sum of the unfoldings' nuclear norms in place of a rank. That is
        convex, but forms the tensor and needs far more entries.
    alpha
        The fit minimises half the mean squared error plus ``alpha`` times the penalty, which for
        a rank is half the mean square of all entries less the observed mean. ``"auto"`` chooses
        on held-out entries.
    shape
        The tensor's, for ``fit(indices, values)``. By default it just holds the indices.
    n_init
        The most starts that fail to improve the fit, the first included.
    max_iter, tol
        Stop when an iteration lowers the loss by less than the part ``tol`` of the misfit.
    random_state
        The seed of the folds and the starts.

    Attributes
    ----------
    factors_, core_, weights_
        The fitted tensor, as :class:`Tucker` (``core_``) or :class:`CP` (``weights_``) gives it.
    rank_, alpha_
        As given or chosen.
    shape_ : tuple
    validation_score_ : float
        The part of the variance of held-out entries that the fits without them explain.
    n_iter_, converged_
        The iterations that were done, and whether the fit settled within ``max_iter``.

    Examples
    --------
    >>> X = np.add.outer(np.add.outer(np.arange(5.0), np.arange(6)), np.arange(7))
    >>> X[1, 2, 3] = X[4, 4, 4] = np.nan
    >>> TensorCompletion(rank=2).fit(X).predict([[1, 2, 3], [4, 4, 4]]).round(6)
    array([ 6., 12.])
    """

    _solvers = "alternating", "riemannian", "factored", "projected"
    _targets, _estimates_absent = "entries", True
    _free_mode, _is_dense = None, False
    __metadata_request__predict: ClassVar = {"indices": UNUSED}  # they are data, not metadata
    _stored = *LinearMeasurementModel._stored, sizes("shape_"), *optional("n_features_in_")

    def __init__(
        self,
        rank: Rank = "auto",
        decomposition: str = "tucker",
        *,
        solver: str = "alternating",
        penalty: str | None = None,
        alpha: float | str = "auto",
        shape: Sequence[int] | None = None,
        n_init: int = 4,
        max_iter: int = 1000,
        tol: float = 1e-4,
        random_state: RandomState = None,
    ) -> None:
        self.rank = rank
        self.decomposition = decomposition
        self.solver = solver
        self.penalty = penalty
        self.alpha = alpha
        self.shape = shape
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Fit to the observed entries.

        Parameters
        ----------
        X
            An array in which NaN or a mask marks the missing entries; a sparse array, whose
            stored entries are the observed ones; or, with ``y``, a row of indices for each.
        y
            The values at those indices.
        """
        is_convex = self.penalty is not None and bool(one_of(self.penalty, "penalty", ["nuclear"]))
        self._check_options(is_convex)
        entries = observed_entries(X, y, self.shape)
        shape = tuple(entries.shape)
        ranks, counts = self._checked_ranks(self.rank, shape), slice_counts(entries)
        if (is_convex or self.solver == "projected") and prod(shape) > _MOST_FORMED:
            raise LimitError(
                f"this method forms the tensor, but the shape {shape} has over {_MOST_FORMED} "
                "entries. Use the default solver, without a penalty."
            )
        values, unit = rescaled(entries.values) if entries.values.any() else (entries.values, 1.0)

        objective = CompletionObjective.of(entries.holding(values), self._fit_context())
        units = Units(unit, unit if is_convex else prod(shape))
        penalty = NuclearNorms() if is_convex else None
        _, diagnostics = self._solve(Folds(objective), penalty, units, ranks)
        self.shape_, self.n_features_in_ = shape, shape[1] if y is None else len(shape)
        diagnostics += self._undetermined(entries, counts)
        if hasattr(self, "weights_") and (cause := degeneracy(self.weights_, self.factors_)):
            diagnostics.append(cause)
        for diagnostic in diagnostics:
            self._warn(diagnostic)
        return self

    def _unstacked(self, X: Any, y: Any) -> Any:
        return unstacked(X, "X") if y is None else X

    def _modes_in(self, X: Any, y: Any) -> Modes:
        """With values, ``X`` is a table of indices, whose names are not the tensor's."""
        return super()._modes_in(X, y) if y is None else ()

    def _table_axes(self, y: Any) -> tuple[int, ...]:
        return (0, 1) if y is None else (1,)

    def _fitted_labels(self, y: Any) -> dict[int, Labels]:
        """The labels of a matrix are not those of a table of indices, nor the reverse."""
        labels = super()._fitted_labels(None)
        had_indices = not self._modes() and 0 not in labels
        return labels if had_indices == (y is not None) else {}

    def _matched_table(self, X: Any, y: Any) -> Any:
        if y is not None and (modes := self._modes()):
            names = np.array([mode.name for mode in modes])
            check_order(labels_along(X, 1), names, "the columns of indices", "the modes of the fit")
        return super()._matched_table(X, y)

    def _undetermined(self, entries: SparseTensor, counts: list[NDArray[np.intp]]) -> list[str]:
        """Diagnostics of entries that the data do not determine, which no fold would show."""
        if (groups := group_count(entries)) > 1:
            return [
                f"the slices fall into {groups} groups that share no observed entry, so the "
                "entries between groups are arbitrary. Complete each group on its own."
            ]
        if self.penalty is not None:
            return []
        for mode, (own, rank) in enumerate(zip(counts, self._point().ranks)):
            needed = min(rank, prod(self.shape_) // len(own))
            if few := np.count_nonzero(own < needed):
                return [
                    f"{few} slices of mode {mode}, such as slice {own.argmin()}, have fewer "
                    f"observed entries than the rank {rank}, so their other entries are guesses."
                ]
        return []

    def _observed(self, X: Any) -> SparseTensor:
        """The entries of a tensor like that of the fit."""
        return observed_entries(self._new_data(X), None, self.shape_)

    def _point(self) -> LowRank:
        check_is_fitted(self)
        first, *others = self.factors_
        if hasattr(self, "weights_"):
            return CPForm([first * self.weights_, *others], Context())
        return TuckerForm([*self.factors_, self.core_], Context())

    def predict(self, indices: ArrayLike) -> Floats:
        """The fitted entry at each row of ``indices``."""
        point = self._point()
        return point.entries(checked_indices(self._new_data(indices, _VALUES), self.shape_))

    def reconstruct(self) -> Floats:
        """The whole fitted tensor, with the observed entries denoised too."""
        return self._point().form()

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """R² on other entries of the same tensor, given in any form that ``fit`` takes.

        ``sample_weight`` has a weight for each row of indices, so it needs ``y``.
        """
        point, weights = self._point(), None
        entries = observed_entries(X, y, self.shape_)
        if sample_weight is not None:
            if y is None:
                raise InvariantError("sample_weight needs the entries as indices X with values y.")
            weights = entry_weights(X, y, sample_weight, self.shape_)
        predicted = point.entries(checked_indices(entries.indices, self.shape_))
        return float(r2_score(entries.values, predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
