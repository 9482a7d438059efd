"""What all steps of one recovery share: the checked tensor, its symmetry and its programs."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from invariantc.arrays.reductions import check_finite
from invariantc.arrays.system.memory import resolve_limit
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.graph.canonical import joined_modes, mode_groups
from invariantc.graph.expression import Expression
from invariantc.pca.compaction import compacted
from invariantc.pca.cuts import TENSOR, has_odd_degree, vector_name
from invariantc.pca.eigenvectors import LANCZOS_VECTORS, Spectrum
from invariantc.pca.inputs import data_tensor
from invariantc.pca.noise.centring import whole_classes
from invariantc.pca.noise.sampling import sample_of
from invariantc.pca.noise.symmetry import exact_symmetry, near_symmetry, symmetrized
from invariantc.pca.steps import Steps
from invariantc.runtime.context import Context, Request
from invariantc.runtime.seeds import Seed
from invariantc.theory.kac_rice import kac_rice_law

_COPIES_OF_COLUMNS = 8
_NEARLY = 0.9
_EXACT = 1e-8


class Problem:
    """The arguments are those of ``recover``.

    Attributes
    ----------
    tensor, scale, largest
        The data over a scale that keeps their powers within float64, and its largest entry.
    shape, compaction
        The shape of that tensor, and the way back to the user's if empty slices were dropped.
    precision
        The share of an exact sum of spikes that rounding and a converged fit may leave.
    symmetric
        Whether one vector serves all modes. The tensor is then symmetric.
    single
        The power step for one set of vectors.
    """

    def __init__(
        self, X: ArrayLike, symmetric: bool | None, rng: Seed, memory_limit: float | None
    ) -> None:
        data = data_tensor(X, "recover", memory_limit)
        if symmetric not in (None, True, False):
            raise InvariantError(f"symmetric must be True, False or None; got {symmetric!r}.")
        if symmetric and len(set(data.shape)) > 1:
            raise ShapeError(f"one vector for all modes needs equal dimensions; got {data.shape}.")
        data, self.compaction = compacted(data)
        self.context = Context(resolve_limit(memory_limit), rng, data)
        self.random = self.context.random
        self.shape, self.order = data.shape, len(data.shape)

        largest, _ = check_finite(data, self.context.scan_bytes)
        self.tensor, self.scale = self.context.rescaled(data, largest)
        self.largest = largest / self.scale
        self.precision = max(
            float(np.finfo(data.dtype).eps) if data.dtype.kind == "f" else 0, _EXACT
        )
        symmetry = exact_symmetry(data, largest, self.context)
        if symmetric and any(symmetry):
            symmetry = (0,) * self.order
            self.tensor = symmetrized(self.tensor, symmetry, self.context)
            self.context.reads(self.tensor)
        self.symmetric = not any(symmetry) if symmetric is None else bool(symmetric)
        self._spec = TensorSpec(self.shape, mode_groups(symmetry))

        # Noise that is nearly symmetric or centred has fewer dimensions, and so better fits.
        if any(symmetry):
            near = near_symmetry(self.tensor, _NEARLY, self.context)
            symmetry = joined_modes(self.order, [*mode_groups(symmetry), *mode_groups(near)])
        sums = sample_of(self.tensor, self.context).centring(1 - _NEARLY)
        self.centred = whole_classes((summed[0] for summed in sums if len(summed) == 1), symmetry)
        dimensions = tuple(size - (m in self.centred) for m, size in enumerate(self.shape))
        self.null_law = kac_rice_law(dimensions, symmetry)
        self.single = self.steps(1)

    def steps(self, width: int, apart: bool = False) -> Steps:
        """The power step for this many sets of vectors; with ``apart``, for each mode its own."""
        return Steps(self.shape, self.symmetric and not apart, width, self.context)

    def spectrum(self, matrix: Expression) -> Spectrum:
        """Of a matrix made of the tensor and of single vectors."""
        specs = {vector_name(mode): TensorSpec([size]) for mode, size in enumerate(self.shape)}
        specs[TENSOR] = self._spec
        return Spectrum(matrix, specs, self.context, either_sign=has_odd_degree(matrix))

    def reserve(self, requests: Iterable[Request], width: int = 1) -> None:
        """Refuse a memory limit now, with the least that holds these programs and vectors."""
        self.context.reserve([*requests, *self.single.requests], self._vector_bytes(width))

    def expect(self, requests: Iterable[Request], width: int = 1) -> None:
        """Tell of what will be reserved later."""
        self.context.expect(requests, self._vector_bytes(width))

    def _vector_bytes(self, width: int) -> int:
        lanczos = 3 * LANCZOS_VECTORS * max(self.shape)
        return ENTRY_BYTES * (lanczos + _COPIES_OF_COLUMNS * width * sum(self.shape))

    def unscaled(self, strength: float) -> float:
        """A strength in the units of the user's data."""
        if not math.isfinite(strength * self.scale):
            raise DataError("the spike is too large for float64. Scale the data down.")
        return strength * self.scale
