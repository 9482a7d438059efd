"""What all steps of one recovery share: the checked tensor, its symmetry and its programs."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from invariantc.arrays import Floats, Source, TensorLike, epsilon
from invariantc.arrays.compaction import compacted
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.graph.canonical import joined_modes, mode_groups
from invariantc.graph.expression import Expression
from invariantc.pca.cuts import TENSOR, has_odd_degree, vector_name
from invariantc.pca.eigenvectors import LANCZOS_VECTORS, CutSpectrum
from invariantc.pca.inputs import check_observed, in_safe_scale, without_gaps
from invariantc.pca.noise.centring import whole_classes
from invariantc.pca.noise.correlation import is_rare
from invariantc.pca.noise.model import NoiseModel
from invariantc.pca.noise.sampling import spot_check
from invariantc.pca.noise.symmetry import exact_symmetry, near_symmetry, symmetrized
from invariantc.runtime.budget import Request
from invariantc.runtime.context import Context
from invariantc.runtime.seeds import Seed
from invariantc.solvers.als import refined_components
from invariantc.solvers.cp.masked import masked_components
from invariantc.solvers.dimension_tree import mttkrp_requests
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import (
    Components,
    column_products,
    hadamard_gram,
    unit_columns,
)
from invariantc.solvers.power import power_iteration
from invariantc.solvers.slicing import random_where_zero
from invariantc.theory.kac_rice import kac_rice_law
from invariantc.theory.whitened import whitened_law

MAX_ITERATIONS = 1000  # of one refinement; only a degenerate fit takes more
_SPIKE_SETTLED = 1e-10  # of a vector's move; an exact sum of spikes then leaves under _EXACT
_EXACT = 1e-8  # of the strengths: the root of float64's rounding, which a fit is flat to
_NUDGE = 1e-4  # of a start, at random: far above rounding, and far below its basin's width
_COPIES_OF_COLUMNS = 8  # that SQUAREM holds: three iterates, their differences, and a leap
_MIRRORED = 1 - 1e-9  # the correlation of mirror images that differ by rounding alone
_NEARLY = 0.9  # the correlation from which noise counts as symmetric or centred


class SpikeProblem:
    """The search for spikes in one tensor. The options are those of ``recover``.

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
    observed, missing
        One at the entries that are not missing, if any is, and the number that are. The tensor is
        zero at those, and so is every residual.
    fitted
        The spikes that were taken from the data beforehand, and took some noise with them.
    null_law
        That of the best fit to Gaussian noise with the data's symmetry and centring.
    """

    def __init__(
        self,
        data: Source,
        symmetric: bool | None,
        rng: Seed,
        limit: int,
        noise: NoiseModel | None = None,
    ) -> None:
        if symmetric not in (None, True, False):
            raise InvariantError(f"symmetric must be True, False or None; got {symmetric!r}.")
        if symmetric and len(set(data.shape)) > 1:
            raise ShapeError(f"one vector for all modes needs equal dimensions; got {data.shape}.")
        absent, (data, self.compaction) = data.absent, compacted(data)
        self.context = Context(limit, rng, data)
        self.shape, self.order, self.fitted = data.shape, data.ndim, 0.0

        largest, missing = check_observed(data, self.context)
        self.missing, self.observed = missing + absent - data.absent, None
        self.tensor, self.scale = in_safe_scale(data, largest, self.context)
        with_gaps, self.largest = self.tensor, largest / self.scale
        if missing:  # an entry's mirror image stands in for it
            mirrored = near_symmetry(with_gaps, _MIRRORED, self.context)
            filled = symmetrized(with_gaps, mirrored, self.context)
            self.tensor, self.observed, self.context = without_gaps(filled, self.context)
            data, largest = self.tensor.with_attributes(dtype=data.dtype), self.largest
        self.precision = max(epsilon(data.dtype), _EXACT)
        symmetry = exact_symmetry(data, largest, self.context)
        if symmetric and any(symmetry):
            symmetry = (0,) * self.order
            self.tensor = symmetrized(self.tensor, symmetry, self.context)
            self.context.reads(self.tensor)
        self.symmetric = not any(symmetry) if symmetric is None else bool(symmetric)
        self.symmetry = symmetry
        self._spec = TensorSpec(self.shape, mode_groups(symmetry))

        # Noise that is nearly symmetric or centred has fewer dimensions, and so better fits.
        if any(symmetry):
            near = near_symmetry(with_gaps, _NEARLY, self.context)
            symmetry = joined_modes(self.order, [*mode_groups(symmetry), *mode_groups(near)])
        sums = spot_check(self.tensor, self.context).centring(1 - _NEARLY)
        self.centred = whole_classes((summed[0] for summed in sums if len(summed) == 1), symmetry)
        dimensions = tuple(size - (m in self.centred) for m, size in enumerate(self.shape))
        self.null_law = kac_rice_law(dimensions, symmetry)
        self.noise = noise or NoiseModel.independent(self.tensor)
        # With symmetry, the plain law is a bound on that of whitened noise.
        if (frames := self.noise.white.frames) and not mode_groups(symmetry):
            self.null_law = whitened_law(dimensions, frames)

    @cached_property
    def is_rare(self) -> bool:
        """Whether nearly all entries are missing or one value."""
        return is_rare(self.tensor, self.context)

    def implicit(
        self, tensor: TensorLike, apart: bool = False, is_rough: bool = False
    ) -> ImplicitTensor:
        """A tensor of this shape for power iteration; with ``apart``, each mode has own vectors."""
        return ImplicitTensor.of(
            tensor, self.context, self.symmetric and not apart, is_rough=is_rough
        )

    def requests(self, width: int, apart: bool = False) -> list[Request]:
        """Its programs for this many sets of vectors."""
        return mttkrp_requests(self.shape, width, self.symmetric and not apart)

    def restart(self, mode: int, columns: Floats) -> Floats:
        """The constraint of every power iteration: a random direction where there is none."""
        return random_where_zero(self.context.random, mode, columns)

    def unit(self, columns: Floats) -> Floats:
        """The direction of each column; a random one where it has none."""
        return unit_columns(self.restart(0, columns))

    def refined(self, tensor: Source, start: Components) -> Components:
        """The nearest least-squares fit of these spikes to the observed entries."""
        if self.observed:
            fit = masked_components(
                tensor, self.observed, start.factors, self.context, MAX_ITERATIONS, _SPIKE_SETTLED
            )
        elif start.rank == 1:
            return self.climbed(tensor, start)
        else:
            implicit = self.implicit(tensor, apart=True)
            fit = refined_components(implicit, start.factors, MAX_ITERATIONS, _SPIKE_SETTLED)
        if not self.symmetric:
            return fit
        # The modes of a symmetric tensor come to agree, up to signs and what is left to converge.
        agreed = sum(f * np.copysign(1, column_products(f, fit.factors[0])) for f in fit.factors)
        factors = [self.unit(np.asarray(agreed))] * self.order
        if self.observed:
            signs = np.prod([np.sign(column_products(f, factors[0])) for f in fit.factors], axis=0)
            return replace(fit, factors=factors, weights=fit.weights * signs)
        weights = np.linalg.lstsq(hadamard_gram(factors), implicit.values(factors))[0]
        return replace(fit, factors=factors, weights=np.asarray(weights, float))

    def climbed(self, tensor: Source, start: Components) -> Components:
        """The nearest best spike, with zeros in any gaps. A symmetric one keeps its sign."""
        # On sparse or patterned data a start can lie on a saddle, where no step leads off.
        nudged = [self.unit(f + _NUDGE * self.unit(np.zeros_like(f))) for f in start.factors]
        signs, implicit = np.where(start.weights < 0, -1.0, 1.0), self.implicit(tensor)
        return power_iteration(
            implicit, nudged, self.restart, MAX_ITERATIONS, _SPIKE_SETTLED, True, signs
        )

    def over_observed(self, fit: Components) -> Components:
        """Spikes that were fitted with zeros in the gaps, at their strength without those."""
        if not self.observed:
            return fit
        shares = self.implicit(self.observed).values([f * f for f in fit.factors])
        return replace(fit, weights=fit.weights / np.where(shares > 0, shares, 1))

    def less(self, tensor: Source, fit: Components) -> Source:
        """The tensor less the spikes, computed when it is read."""
        if not fit.rank:
            return tensor
        rest, limit = (
            tensor.less(fit.weights, fit.factors, self.context.scan_bytes),
            self.context.scan_bytes,
        )
        if not self.observed:
            return rest
        masked = rest.map_blocks(lambda _, values, seen: values * seen, limit, [self.observed])
        return masked.with_attributes(deflation=None)

    def spectrum(self, matrix: Expression) -> CutSpectrum:
        """Of a matrix made of the tensor and of single vectors."""
        specs = {vector_name(mode): TensorSpec([size]) for mode, size in enumerate(self.shape)}
        specs[TENSOR] = self._spec
        return CutSpectrum(matrix, specs, self.context, either_sign=has_odd_degree(matrix))

    def reserve(self, requests: Iterable[Request], width: int = 1) -> None:
        """Refuse a memory limit now, with the least that holds these programs and vectors."""
        self.context.reserve([*requests, *self.requests(1)], self._vector_bytes(width))

    def expect(self, requests: Iterable[Request], width: int = 1) -> None:
        """Tell of what will be reserved later."""
        self.context.expect(requests, self._vector_bytes(width))

    def _vector_bytes(self, width: int) -> int:
        lanczos = 3 * LANCZOS_VECTORS * max(self.shape)
        return ENTRY_BYTES * (lanczos + _COPIES_OF_COLUMNS * width * sum(self.shape))

    def expect_vectors(self, spikes: int) -> None:
        """Have the limit hold this many spikes' vectors, with the slices that were dropped."""
        if self.compaction.kept:
            shape = self.compaction.shape
            self.context.expect_result(
                ENTRY_BYTES * spikes * sum(shape),
                "A vector has a number for every slice, empty or not, and the shape is "
                f"{shape}. To number only the occupied slices, use "
                "numpy.unique(column, return_inverse=True) on each column of the indices.",
            )

    def unscaled(self, strength: float) -> float:
        """A strength in the units of the user's data."""
        if not math.isfinite(strength * self.scale):
            raise DataError("the spike is too large for float64. Scale the data down.")
        return strength * self.scale
