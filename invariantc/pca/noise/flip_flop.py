"""Undoing the correlations of noise, one mode after another.

Whitening each mode in turn until all their Gram matrices are the identity (the flip-flop algorithm)
leaves a tensor whose law, in Gaussian noise, does not depend on the covariances.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod, sqrt

import numpy as np

from invariantc.arrays import Floats, Source, energy_of, source_of
from invariantc.arrays.views import projected, spilled
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.graph.canonical import Symmetry
from invariantc.pca.noise.centring import whole_classes
from invariantc.pca.noise.covariance import Covariance, ModeMap, scaling, stationary_whitening
from invariantc.runtime.context import Context
from invariantc.solvers.grams import rough_gram
from invariantc.solvers.multilinear import gram
from invariantc.solvers.outer_products import Components
from invariantc.solvers.slices import slice_energies
from invariantc.solvers.spectral import mode_svd

_LONGEST_GRAM = 4096  # slices; the eigenvectors of a larger Gram matrix take over ten seconds
_GRAM_ARRAYS = 4  # in the driver's share; the programs' is free while one is decomposed
_MOST_ROUNDS = 20  # of flip-flop; noise takes under ten, and a strong signal never settles
_WHITE_ENOUGH = 0.02  # of the Gram matrices' eigenvalues from 1: well within their sampling error
_ABOVE_ROUNDING = 10  # times; rounding then adds 1% to the variance of the weakest direction
_HEAVY_TAILS = 3  # standard errors of the kurtosis
_MOST_KEPT = 256  # directions of a mode too long to whiten; more gain little, and cost their cube


@dataclass(frozen=True)
class Whitened:
    """A tensor after some maps of its modes. It has only the directions in which there is noise.

    Attributes
    ----------
    frames
        The modes whose Gram matrix was made the identity, which narrows the law of a fit.
    stationary
        The modes in which that was done for a covariance that depends only on the lag.
    is_identifiable
        False if too little is left to tell a signal from correlated noise.
    is_imputed
        Whether missing entries were drawn first. Otherwise they count as zero.
    is_truncated
        Whether a mode was too long to whiten, and has only its strongest directions left.
    """

    tensor: Source
    maps: Mapping[int, ModeMap] = field(default_factory=dict)
    frames: tuple[int, ...] = ()
    stationary: tuple[int, ...] = ()
    is_identifiable: bool = True
    is_imputed: bool = False
    is_truncated: bool = False

    def forward(self, fit: Components) -> Components:
        """Spikes of the data, as spikes of the whitened tensor."""
        return _mapped(fit, {mode: each.forward for mode, each in self.maps.items()})

    def back(self, fit: Components) -> Components:
        """The other way."""
        return _mapped(fit, {mode: each.back for mode, each in self.maps.items()})


def _mapped(fit: Components, matrices: Mapping[int, Floats]) -> Components:
    unit = Components.of(
        [matrices[k] @ f if k in matrices else f for k, f in enumerate(fit.factors)]
    )
    return replace(fit, weights=fit.weights * unit.weights, factors=unit.factors)


@dataclass(frozen=True)
class Whitening:
    """What to do to each mode. Those of one class of ``symmetry`` get the same map.

    Attributes
    ----------
    projected
        Modes whose noise is white in a subspace, with the maps onto it.
    stationary, scaled, free
        Modes whose covariance depends only on the lag, is diagonal, or is anything.
    rounding
        The relative one of the data, which the modes together must not raise to the noise's size.
    """

    symmetry: Symmetry
    projected: Mapping[int, ModeMap]
    stationary: Collection[int]
    scaled: Collection[int]
    free: Collection[int]
    rounding: float

    def apply(self, tensor: Source, context: Context) -> Whitened:
        """Estimate the covariances from the tensor itself, and undo them."""
        white, free = Whitened(tensor), list(self.free)
        for mode in self._first(self.projected, tensor):
            white = self._times(white, mode, self.projected[mode], context)
        for mode in self._first(self.stationary, tensor):
            if context.can_copy(tensor.shape) and (
                step := stationary_whitening(white.tensor.to_array(), mode)
            ):
                white = replace(self._times(white, mode, step, context), stationary=(mode,))
            else:
                free.append(mode)
        return self._flip_flop(white, self._first(free, tensor), context)

    def _first(self, modes: Collection[int], tensor: Source) -> list[int]:
        """Of each class of symmetric modes. The longest comes last, as its law is then exact."""
        firsts = (k for k in sorted(modes) if self.symmetry[k] == k and tensor.shape[k] > 1)
        return sorted(firsts, key=tensor.shape.__getitem__)

    def _flip_flop(self, white: Whitened, modes: list[int], context: Context) -> Whitened:
        symmetry, frames, long = self.symmetry, whole_classes(modes, self.symmetry), None
        if modes and symmetry.count(last := modes[-1]) == 1:
            is_long = 2 * white.tensor.shape[last] > free_fibres(white.tensor.shape, last)
            long = modes.pop() if is_long or not has_gram(white.tensor, last) else None
        if not all(has_gram(white.tensor, mode) for mode in modes):
            return replace(white, is_identifiable=False)
        scaled = self._first(self.scaled, white.tensor)
        scaled = [mode for mode in scaled if has_gram(white.tensor, mode)]
        floor = (_ABOVE_ROUNDING * self.rounding) ** (1 / max(len(frames), 1))
        for round_ in range(_MOST_ROUNDS):
            worst = 0.0 if round_ else np.inf
            for mode in *scaled, *modes:
                share = 1 / symmetry.count(mode)  # symmetric modes are multiplied together
                if mode in scaled:
                    energies = slice_energies(white.tensor, context)[mode]
                    step = scaling(np.sqrt(energies / energies.mean()) ** share)
                else:
                    covariance = covariance_of(white.tensor, mode, context, not round_)
                    worst = max(worst, np.abs(covariance.values**2 - 1).max())
                    step = covariance.whitening(share, floor)
                white = self._times(white, mode, step, context)
            if worst < _WHITE_ENOUGH or len(whole_classes([*scaled, *modes], symmetry)) < 2:
                break
        for mode in modes:
            white = self._causal_if_peakier(white, mode, context)
        sides = sum(size > 1 for size in white.tensor.shape)
        if long is not None:
            white = self._times(white, long, _leading(white.tensor, long, context), context)
            white, frames = replace(white, is_truncated=True), (long,)
        shape = white.tensor.shape
        has_room = all(shape[mode] < free_fibres(shape, mode) for mode in frames)
        has_sides = sum(size > 1 for size in shape) >= max(min(sides, 3), 2)
        return replace(white, frames=frames, is_identifiable=has_room and has_sides)

    def _causal_if_peakier(self, white: Whitened, mode: int, context: Context) -> Whitened:
        """Whitening leaves a rotation open. Heavy tails are heaviest in the innovations' basis.

        That of a causal filter is the one in which the whitening matrix is triangular.
        """

        def fourth_moment(tensor: Source) -> float:
            return context.map_reduce(lambda _, v: energy_of(v * v), tensor, 0.0) / tensor.size

        before = fourth_moment(white.tensor)
        if before - 3 < _HEAVY_TAILS * sqrt(24 / white.tensor.size):
            return white
        turn = np.linalg.qr(white.maps[mode].forward[:, ::-1]).Q[:, ::-1]
        causal = self._times(white, mode, ModeMap(turn.T, turn), context)
        return causal if fourth_moment(causal.tensor) > before else white

    def _times(self, white: Whitened, mode: int, step: ModeMap, context: Context) -> Whitened:
        """After one more map of a mode, and of those that are symmetric with it."""
        tensor, maps = white.tensor, dict(white.maps)
        for each in whole_classes([mode], self.symmetry):
            maps[each] = maps[each].then(step) if each in maps else step
            if context.can_copy(tensor.shape):
                tensor = source_of(step.along(tensor.to_array(), each))
            else:
                view = projected(tensor.streamed(), {each: step.forward.T}, context.scan_bytes)
                tensor = spilled(view, context.scan_bytes, bool(tensor.layout))
        return replace(white, tensor=tensor, maps=maps)


def has_gram(tensor: Source, mode: int) -> bool:
    """Whether a mode's Gram matrix can have full rank, and can be afforded."""
    return tensor.shape[mode] <= min(tensor.size // tensor.shape[mode], _LONGEST_GRAM)


def reserve_grams(tensor: Source, context: Context) -> None:
    """Have the limit hold them, so that it does not decide which correlations are found."""
    modes = [mode for mode in range(tensor.ndim) if has_gram(tensor, mode)]
    largest = max((tensor.shape[mode] for mode in modes), default=0)
    requests = [(gram(tensor.ndim, mode), {"T": TensorSpec(tensor.shape)}) for mode in modes]
    context.reserve(requests, _GRAM_ARRAYS * ENTRY_BYTES * largest**2)


def covariance_of(
    tensor: Source, mode: int, context: Context, standardise: bool = True
) -> Covariance:
    """That of a mode's slices, from their Gram matrix."""
    if (matrix := rough_gram(tensor, mode, context)) is None:
        [program] = context.reserve([(gram(tensor.ndim, mode), {"T": tensor.spec})])
        [matrix] = program.run({"T": tensor})
    return Covariance.of(matrix * (tensor.shape[mode] / tensor.size), standardise)


def free_fibres(shape: Sequence[int], mode: int) -> int:
    """A mode's fibres, less the directions in which a spike's other vectors can turn.

    With so many whitened slices, noise has a rank-one fit that fills one, as a signal's would.
    """
    others = [size for other, size in enumerate(shape) if other != mode]
    return prod(others) - sum(others) + len(others)


def _leading(tensor: Source, mode: int, context: Context) -> ModeMap:
    """Whitens a mode's strongest directions, and drops the rest. Of noise they are a Haar frame."""
    count = max(min(free_fibres(tensor.shape, mode) // 4, tensor.shape[mode], _MOST_KEPT), 1)
    held = tensor if tensor.layout else tensor.to_array()
    values, vectors = mode_svd(held, mode, count, context.unlisted())
    kept = Covariance.of(np.diag(values**2) / (tensor.size / tensor.shape[mode]), standardise=False)
    return ModeMap(vectors.T, vectors).then(kept.whitening())
