"""The tensor of a decomposition, wherever it lies, and which of its entries are observed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite, sqrt
from typing import Any

import numpy as np

from invariantc.arrays import (
    FIT_ROUNDING,
    SUM_ROUNDING,
    Floats,
    Source,
    SparseTensor,
    TensorLike,
    epsilon,
    is_sparse,
    source_of,
    zero_filled,
)
from invariantc.arrays.reductions import check_finite
from invariantc.errors import DataError, LimitError, ShapeError
from invariantc.graph.canonical import Symmetry
from invariantc.models.named_data import has_room_for, streamed_if_large
from invariantc.models.validation import dense_source, held_array, rescaled
from invariantc.pca.noise.background import is_noise_but_for_spikes
from invariantc.pca.noise.correlation import is_rare
from invariantc.pca.noise.symmetry import exact_symmetry
from invariantc.runtime.context import Context
from invariantc.solvers.outliers import capped_outliers
from invariantc.solvers.slices import slice_energies

_NEARLY_DENSE = 10  # entries for each stored one; up to there an array is quicker, and no larger
_SMALL_ARRAY = 2**16  # entries, which take half a megabyte


@dataclass(frozen=True)
class DecompositionProblem:
    """A checked tensor in a safe unit.

    Attributes
    ----------
    tensor
        An array, a ``SparseTensor`` or a streamed ``Source``, with zeros for missing entries.
    observed
        One at the entries that are not missing, if any is. It is sparse if the tensor is.
    exact
        The relative error that rounding explains.
    unit
        What the tensor was divided by.
    """

    tensor: Any
    observed: TensorLike | None
    exact: float
    context: Context
    unit: float = 1.0
    is_capped: bool = False

    def __post_init__(self) -> None:
        self.context.facts(self.tensor, is_constant=True)

    @cached_property
    def energy(self) -> float:
        """The sum of squares."""
        return self.context.energy(self.tensor)

    @cached_property
    def count(self) -> int:
        """Of the observed entries."""
        return (
            self.tensor.size if self.observed is None else int(self.context.energy(self.observed))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The tensor's."""
        return tuple(self.tensor.shape)

    @property
    def is_sparse(self) -> bool:
        """Whether the tensor is held as its entries."""
        return source_of(self.tensor).is_sparse

    @property
    def is_whole(self) -> bool:
        """Whether it is dense and complete, so that its unfoldings can be read as they are."""
        return self.observed is None and not self.is_sparse

    @property
    def is_matrix(self) -> bool:
        """Whether at most two modes have more than one slice."""
        return sum(size > 1 for size in self.shape) < 3

    @cached_property
    def is_rare(self) -> bool:
        """Whether nearly all entries are zero or missing, so that isolated ones are usual."""
        return self.is_sparse or is_rare(source_of(self.tensor), self.context)

    @cached_property
    def is_noise(self) -> bool:
        """Whether the model of noise describes it, but for a few spikes."""
        return not self.is_rare and is_noise_but_for_spikes(self.tensor, self.context)

    @cached_property
    def symmetry(self) -> Symmetry:
        """For each mode, the first that it can be exchanged with."""
        tensor, context = source_of(self.tensor), self.context
        if len(set(self.shape)) == tensor.ndim:
            return tuple(range(tensor.ndim))
        return exact_symmetry(tensor, check_finite(tensor, context.scan_bytes)[0], context)

    @property
    def has_symmetry(self) -> bool:
        """Whether entries are copies of each other, so that noise has better fits."""
        return len(set(self.symmetry)) < len(self.shape)

    def with_tensor(self, tensor: TensorLike) -> DecompositionProblem:
        """Other values at the same entries."""
        source = source_of(tensor)
        is_array = isinstance(self.tensor, np.ndarray)
        return replace(self, tensor=source.to_array() if is_array else source)

    def capped(self) -> DecompositionProblem:
        """With the isolated outliers capped."""
        problem = self.dense("capping heavy tails", "Use heavy_tails=False.")
        return replace(
            problem, tensor=capped_outliers(problem.tensor, self.context), is_capped=True
        )

    def can_form(self) -> bool:
        """Whether there is room to work on it as an array."""
        return has_room_for(self.tensor.size, self.context.limit)

    def dense(self, purpose: str, advice: str) -> DecompositionProblem:
        """With a sparse tensor formed, for what cannot do without every entry."""
        if not self.is_sparse:
            return self
        if not self.can_form():
            raise LimitError(
                f"{purpose} needs every entry, but there is no room to form a sparse tensor of "
                f"shape {self.shape}. {advice}"
            )
        observed = None if self.observed is None else source_of(self.observed).to_array()
        return replace(self, tensor=self.tensor.form(), observed=observed)

    def array(self, purpose: str, advice: str) -> Floats:
        """The tensor in memory."""
        if not (isinstance(self.tensor, np.ndarray) or self.can_form()):
            raise LimitError(f"{purpose} needs the tensor in memory, which has no room. {advice}")
        return source_of(self.tensor).to_array()

    def with_gaps(self) -> Source:
        """The tensor as the drivers of ``pca`` take it, with its entries missing again."""
        tensor = source_of(self.tensor)
        if self.observed is None:
            return tensor
        if self.is_sparse:
            return tensor.with_attributes(has_gaps=True)
        others, limit = [source_of(self.observed)], self.context.scan_bytes
        return tensor.map_blocks(lambda _, v, seen: np.where(seen > 0, v, np.nan), limit, others)

    @cached_property
    def slice_counts(self) -> list[Floats]:
        """By mode, the observed entries of each slice."""
        if self.observed is None:
            return [np.full(size, self.tensor.size / size) for size in self.shape]
        return slice_energies(self.observed, self.context)

    def check_slices(self, modes: range) -> None:
        """Refuse a slice of these modes that has no observed entry."""
        for mode, own in zip(modes, self.slice_counts):
            if not own.all():
                raise DataError(
                    f"slice {own.argmin()} of mode {mode} has no observed entry, so nothing can be "
                    "said of it. Drop the empty slices."
                )


def problem_of(
    data: Any, context: Context, streams: bool, keeps_layout: bool = False
) -> DecompositionProblem:
    """From a dense tensor with NaN or a mask for what is missing, or from a ``SparseTensor``."""
    source = data if is_sparse(data) else dense_source(data)
    exact = max(epsilon(source.dtype), FIT_ROUNDING)
    if is_sparse(data):
        if data.ndim < 2:
            raise ShapeError(f"the tensor needs at least 2 axes; its shape is {data.shape}.")
        if sparse := _sparse_problem(data, exact, context):
            return sparse
        source = source_of(data.to_array())
    large = streams and streamed_if_large(source, context.limit)
    tensor: Any = large or held_array(source, keeps_layout)
    context.facts(tensor, is_constant=True)
    if isfinite(context.energy(tensor)):
        return DecompositionProblem(tensor, None, exact, context)
    if not check_finite(source_of(tensor), context.scan_bytes, "the tensor", True, "", True)[1]:
        return DecompositionProblem(tensor, None, exact, context)
    tensor = tensor if large else np.ascontiguousarray(tensor)
    observed = context.map_blocks(lambda _, values: 1.0 * ~np.isnan(values), tensor)
    filled = context.map_blocks(lambda _, values: zero_filled(values), tensor)
    return DecompositionProblem(filled, observed, exact, context)


def _sparse_problem(
    data: SparseTensor, exact: float, context: Context
) -> DecompositionProblem | None:
    """``None`` if the tensor is better formed."""
    if data.size <= max(_NEARLY_DENSE * len(data.values), _SMALL_ARRAY):
        return None
    has_gaps, tensor = data.has_gaps, data.with_attributes(has_gaps=False, modes=())
    _, missing = check_finite(tensor, context.scan_bytes, allow_missing=True)
    if missing and not has_gaps:
        problem = DecompositionProblem(tensor, None, exact, context)
        problem.dense("NaN beside absent zeros", "Store only numbers.")
        return None
    if missing:
        is_seen = ~np.isnan(tensor.values)
        tensor = SparseTensor(tensor.indices[is_seen], tensor.values[is_seen], tensor.shape)
    if has_gaps:
        return DecompositionProblem(
            tensor, tensor.holding(np.ones_like(tensor.values)), exact, context
        )
    # Its errors come from inner products, which have half the digits.
    return DecompositionProblem(tensor, None, max(exact, sqrt(10 * SUM_ROUNDING)), context)


def in_safe_unit(problem: DecompositionProblem) -> DecompositionProblem:
    """Scaled by a power of two if need be. Refuses a tensor of zeros."""
    tensor, unit = rescaled(problem.tensor, context=problem.context)
    return problem if unit == 1 else replace(problem, tensor=tensor, unit=unit)
