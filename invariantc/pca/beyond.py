"""``beyond=``: taking from a tensor what is of no interest, so that only the rest is searched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from invariantc.arrays import Floats, Slices, Source, positions, zero_filled
from invariantc.arrays.modes import check_paired, named_modes
from invariantc.arrays.reductions import check_finite
from invariantc.arrays.views import block_product
from invariantc.errors import InvariantError, ShapeError
from invariantc.pca.inputs import formed
from invariantc.pca.noise.covariance import ModeMap
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import expanded_block, multiplied
from invariantc.solvers.slices import slice_totals

_BACKFITS = 100  # rounds over the modes where entries are missing; most patterns take under ten
_EFFECTS_SETTLED = 1e-10  # of the largest entry: a round's change, near the rounding of a mean
_NOTHING_LEFT = 1e-6  # of the largest entry; the fits' default tolerances leave as much


@dataclass(frozen=True)
class Nuisance:
    """What was taken away.

    Attributes
    ----------
    bases
        For each mode, the columns that it is made of.
    is_fixed
        Whether only their products were fitted. Otherwise each mode's columns were too.
    """

    description: str
    bases: Sequence[Floats]
    is_fixed: bool = False

    def as_spikes(self, shape: Sequence[int], is_projected: bool) -> float:
        """The noise that went with it, as a number of fitted spikes."""
        ranks = [min(basis.shape[1], size) for basis, size in zip(self.bases, shape)]
        if self.is_fixed or not all(ranks):
            return 0.0
        counts = [prod(ranks) / rank if is_projected else rank for rank in ranks]
        return float(np.dot(counts, shape) / sum(shape))

    def projected_out(
        self, tensor: Source, maps: Mapping[int, ModeMap], context: Context
    ) -> Source:
        """Once some modes were whitened by these matrices.

        Least squares was not the best fit in correlated noise, so its errors could stand out of
        the whitened noise. They lie in the tangent space of what was fitted.
        """
        bases = {
            k: np.linalg.qr(maps[k].forward @ b if k in maps else b).Q
            for k, b in enumerate(self.bases)
        }
        if not all(basis.size for basis in bases.values()):
            return tensor
        for free in [None] if self.is_fixed else bases:
            others = {mode: basis for mode, basis in bases.items() if mode != free}
            core = context.array(multiplied(tensor, others, context.unlisted(), ""))
            tensor = context.held(context.map_blocks(partial(_less_product, core, others), tensor))
        return tensor


def _less_product(
    core: Floats, bases: Mapping[int, Floats], block: Slices, values: Floats
) -> Floats:
    part = core[tuple(slice(None) if mode in bases else cut for mode, cut in enumerate(block))]
    return values - block_product(part, {mode: basis[block[mode]] for mode, basis in bases.items()})


def beyond_of(data: Source, beyond: Any, limit: int) -> tuple[Source, Nuisance | None]:
    """The data less what ``beyond`` names. Missing entries stay missing."""
    if beyond is None:
        return data, None
    given, context = data, Context(limit, data=data)
    if not data.absent:
        data, context = formed(data, context, "beyond makes a sparse tensor a dense one {}.")
    largest, missing = check_finite(data, context.scan_bytes, allow_missing=True)
    if isinstance(beyond, str) and beyond in ("mean", "main effects"):
        ones = [np.ones((size, 1)) for size in data.shape]
        nuisance = Nuisance(f"the {beyond}", ones, beyond == "mean")
        effects = _effects(data, nuisance.is_fixed, largest or 1, bool(missing), context)
        rest = context.map_blocks(partial(_less_effects, effects), data)
    else:
        core, factors = _decomposition(beyond, given)
        nuisance = Nuisance("the given components", factors)
        rest = context.map_blocks(partial(_less_fit, core, factors), data)
    if check_finite(rest, context.scan_bytes, allow_missing=True)[0] <= _NOTHING_LEFT * largest:
        rest = context.map_blocks(lambda _, values: 0 * values, rest)
    return rest.with_attributes(modes=given.modes), nuisance


def _effects(
    data: Source, is_mean: bool, unit: float, has_gaps: bool, context: Context
) -> list[Floats]:
    """By backfitting: each mode's effects in turn are the slice means of what the others leave."""
    counts = slice_totals(lambda _, values: 1.0 * ~np.isnan(values), data, context).sums
    effects = [np.zeros(size) for size in data.shape]
    for _ in range(_BACKFITS if has_gaps and not is_mean else 2):  # the second mends rounding
        change = 0.0
        for mode in range(1 if is_mean else data.ndim):
            rest = context.map_blocks(partial(_less_effects, list(effects)), data)
            sums = slice_totals(lambda _, v: zero_filled(v) / unit, rest, context).sums[mode]
            count = np.sum(counts[mode]) if is_mean else counts[mode]
            step = (sums.sum() if is_mean else sums) / np.maximum(count, 1)
            effects[mode], change = effects[mode] + step * unit, max(change, np.abs(step).max())
        if change <= _EFFECTS_SETTLED:
            break
    return effects


def _less_effects(effects: Sequence[Floats], block: Slices, values: Floats) -> Floats:
    return np.asarray(values - sum(own[at] for own, at in zip(effects, positions(block))))


def _less_fit(core: Floats, factors: Sequence[Floats], block: Slices, values: Floats) -> Floats:
    """For a sparse tensor the block is a list of entries, so each takes its own rows."""
    rows = [factor[at] for factor, at in zip(factors, positions(block))]
    if core.ndim == 1:
        return np.asarray(values - reduce(np.multiply, rows) @ core)
    if values.ndim == len(factors):
        return values - expanded_block(core, factors, block)
    fitted = rows[0] @ core.reshape(len(core), -1)
    for own in rows[1:]:
        fitted = (own[:, np.newaxis] @ fitted.reshape(len(own), own.shape[1], -1))[:, 0]
    return np.asarray(values - fitted[:, 0])


def _decomposition(given: Any, data: Source) -> tuple[Floats, list[Floats]]:
    """The weights or the core, and the factors, of an estimator or of recovered spikes."""
    members = list(given) if isinstance(given, list | tuple) else [given]
    if all(hasattr(each, "vectors") for each in members):
        rows = (
            [each.vectors[mode] for each in members]
            for mode in range(len(members[0].vectors) if members else data.ndim)
        )
        core = np.array([each.beta for each in members])
        factors = [
            np.transpose(own) if members else np.zeros((size, 0))
            for own, size in zip(rows, (*data.shape, 0))
        ]
        labelled = [(each.dims, each.coords) for each in members[:1]]
    elif hasattr(given, "to_tensorly"):
        (core, factors), labelled = (
            given.to_tensorly(),
            [(getattr(given, "dims_", None), getattr(given, "coords_", {}))],
        )
    else:
        raise InvariantError(
            "beyond must be 'mean', 'main effects', a fitted CP, Tucker or ODECO, or what recover "
            f"or recover_all gave; got {given!r:.80}."
        )
    if (shape := tuple(map(len, factors))) != data.shape:
        raise ShapeError(f"beyond is a fit of the shape {shape}, but the tensor's is {data.shape}.")
    for names in labelled:
        for own, theirs in zip(data.modes, named_modes(*names)):
            check_paired([("the tensor", own), ("beyond", theirs)])
    return core, factors
