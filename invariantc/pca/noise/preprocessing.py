"""Making the entries of unknown noise independent again, after symmetrising or centring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

from invariantc.arrays import Floats, Slices, Source, positions, zero_filled
from invariantc.errors import ShapeError
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.expression import Term, common_classes
from invariantc.pca.inputs import check_observed, in_safe_scale
from invariantc.pca.noise.centring import find_centring, whole_classes
from invariantc.pca.noise.differences import differenced
from invariantc.pca.noise.standardising import Weights, lost_scales, mean_squares, stays_correlated
from invariantc.pca.noise.symmetry import near_symmetry, symmetrized
from invariantc.runtime.context import Context
from invariantc.solvers.slices import scaled

Statistic = TypeVar("Statistic")

# The correlation above which modes count as symmetric, and the ratio below which one counts as
# centred. Generous bounds come first: symmetrising or differencing a tensor that did not need it
# keeps the test valid, whereas missing one that did makes it fire on pure noise. But a strong
# signal can pass them, and must not leave a thin tensor too small to test.
_BOUNDS = (0.6, 0.95), (1 - 1e-9, 1e-4)


@dataclass(frozen=True)
class Preprocessing:
    """The structure that was recognised in the noise, and how to undo it.

    Attributes
    ----------
    classes
        The modes whose indices must differ: those that the symmetry or a graph joins.
    correlated
        The centred modes along which even differences are not quite independent.
    shape
        Of the preprocessed tensor.
    """

    symmetry: Symmetry
    classes: Symmetry
    centred: tuple[int, ...]
    correlated: tuple[int, ...]
    weights: Weights
    shape: tuple[int, ...]
    missing: int

    def apply(self, tensor: Source, is_diagonal_deleted: bool, context: Context) -> Source:
        """Zero where an entry is missing; perhaps also where two indices in a class agree."""
        tensor = scaled(symmetrized(tensor, self.symmetry, context), self.weights, context)
        tensor = differenced(tensor, self.centred, context)
        context.reads(tensor)
        groups = mode_groups(self.classes) if is_diagonal_deleted else ()
        pairs = [pair for group in groups for pair in combinations(group, 2)]

        def compute(block: Slices, values: Floats) -> Floats:
            values, index = zero_filled(values), positions(block)
            for first, second in pairs:
                values *= index[first] != index[second]
            return values

        return context.held(context.map_blocks(compute, tensor))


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
    """The rescaled tensor, and the first preprocessing that leaves enough of it for a statistic."""
    largest, missing = check_observed(data, context)
    gaps = missing / data.size
    tensor, _ = in_safe_scale(data, largest, context)
    energies = mean_squares(tensor, context, bool(missing))
    for correlation, ratio in _BOUNDS:
        symmetry = near_symmetry(tensor, correlation, context)
        classes = common_classes(graphs, symmetry)
        weights = lost_scales(tensor, energies, symmetry, context)
        found = find_centring(scaled(tensor, weights, context), ratio, context, gaps)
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
