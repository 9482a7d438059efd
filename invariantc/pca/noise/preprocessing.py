"""Making the entries of unknown noise independent again, after symmetrising or centring."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

from invariantc.arrays import Floats, Slices, Source
from invariantc.arrays.conversion import positions, zero_filled
from invariantc.arrays.reductions import check_finite
from invariantc.arrays.sparse import absent_count
from invariantc.errors import DataError, ShapeError
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.expression import Term, common_classes
from invariantc.pca.noise.centring import find_centring, whole_classes
from invariantc.pca.noise.differences import differenced
from invariantc.pca.noise.standardising import (
    Weights,
    lost_scales,
    slice_energies,
    stays_correlated,
    weighted,
)
from invariantc.pca.noise.symmetry import near_symmetry, symmetrized
from invariantc.runtime.context import Context

Statistic = TypeVar("Statistic")

# The correlation above which modes count as symmetric, and the ratio below which one counts as
# centred. Generous bounds come first: symmetrising or differencing a tensor that did not need it
# keeps the test valid, whereas missing one that did makes it fire on pure noise. But a strong
# signal can pass them, and must not leave a thin tensor too small to test.
_BOUNDS = (0.6, 0.95), (1 - 1e-9, 1e-4)


@dataclass(frozen=True)
class Preprocessing:
    """What was recognised in a tensor.

    Attributes
    ----------
    classes
        The modes whose indices must differ: those that the symmetry or a graph joins.
    correlated
        The centred modes along which even differences are not quite independent.
    shape
        Of the treated tensor.
    """

    symmetry: Symmetry
    classes: Symmetry
    centred: tuple[int, ...]
    correlated: tuple[int, ...]
    weights: Weights
    shape: tuple[int, ...]
    missing: int

    def apply(self, tensor: Source, is_hollow: bool, context: Context) -> Source:
        """Zero where an entry is missing; if hollow, also where two indices in a class agree."""
        tensor = weighted(symmetrized(tensor, self.symmetry, context), self.weights, context)
        tensor = differenced(tensor, self.centred, context)
        context.reads(tensor)
        groups = mode_groups(self.classes) if is_hollow else ()
        pairs = [pair for group in groups for pair in combinations(group, 2)]

        def compute(block: Slices, values: Floats) -> Floats:
            values, index = zero_filled(values), positions(block)
            for first, second in pairs:
                values *= index[first] != index[second]
            return values

        return context.derive(compute, tensor)


def reads_a_fibre_twice(term: Term, modes: Sequence[int]) -> bool:
    """Whether two vertices differ in one of these modes alone, and so feel its correlation."""
    return any(
        len({f.labels[:mode] + f.labels[mode + 1 :] for f in term.factors}) < len(term.factors)
        for mode in modes
    )


def recognise(
    data: Source,
    graphs: Sequence[Term],
    statistic_for: Callable[[Preprocessing], Statistic | None],
    context: Context,
) -> tuple[Source, Preprocessing, Statistic]:
    """The rescaled tensor, and the first treatment that leaves enough of it for a statistic."""
    largest, missing = check_finite(data, context.scan_bytes, allow_missing=True)
    missing += absent_count(data)
    gaps = missing / math.prod(data.shape)
    if missing == math.prod(data.shape):
        raise DataError("every entry of the tensor is missing (NaN).")
    tensor, _ = context.rescaled(data, largest)
    energies = slice_energies(tensor, context, bool(missing))
    for correlation, ratio in _BOUNDS:
        symmetry = near_symmetry(tensor, correlation, context)
        classes = common_classes(graphs, symmetry)
        weights = lost_scales(tensor, energies, symmetry, context)
        found = find_centring(weighted(tensor, weights, context), ratio, context, gaps)
        centred = whole_classes(found, classes)
        weights = {mode: each for mode, each in weights.items() if mode in centred}
        shape = tuple(size // 2 if m in centred else size for m, size in enumerate(data.shape))
        tied = (
            m for m in found if stays_correlated(found[m], energies[m] * weights.get(m, 1) ** 2)
        )
        correlated = whole_classes(tied, symmetry)
        preprocessing = Preprocessing(
            symmetry, classes, centred, correlated, weights, shape, missing
        )
        if statistic := statistic_for(preprocessing):
            return tensor, preprocessing, statistic
    raise ShapeError(
        f"the tensor is too small to test without sigma: its shape {data.shape}"
        f"{', with symmetric or centred modes,' * bool(mode_groups(symmetry) or centred)} "
        "leaves too few distinct indices for any product. Give sigma if you know it."
    )
