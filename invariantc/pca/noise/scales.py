"""The size of the noise in each slice, and the tensor standardised by it and winsorised."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
from scipy.special import chdtri, ndtri

from invariantc.arrays import Floats, Slices, Source, energy_of, positions
from invariantc.runtime.context import Context
from invariantc.solvers.slices import slice_means
from invariantc.theory.kac_rice import KacRiceLaw

_UNEVEN_BY_CHANCE = 1e-5  # of taking even Gaussian noise for anything else
_EVEN_ENOUGH = 1.1  # in a slice's energy; weighting for less would gain under 1% in a fit
_LOWEST_CLIP = 3  # deviations; clipping Gaussian noise there loses 0.5% of its variance
_QUIETEST = 1e-2  # of the median slice; a quieter one would gain all the weight
_CORRECTIONS = 3  # damped steps after the first, each of which takes a pass
_COLLAPSED = 0.5  # a variance that one more clipping halves has no fixed point above zero
_MOST_OUTLIERS = 500  # that are set aside for a first bound, so that merging them stays cheap
_MOST_TAKEN = 0.8  # of a slice's noise, so that the correction for a fit stays bounded
_MEAN_BY_CHANCE = 4  # standard errors; a count of rare events passes that once in 10,000
_RESOLUTION = 1e-15  # of the largest entry: a few units in its last place


@dataclass(frozen=True)
class NoiseScales:
    """Noise whose size at an entry is ``sigma`` times the scales of its slices.

    Attributes
    ----------
    scales
        For each mode, with mean square 1. All ones where the slices differ only by chance.
    clip
        The size to which outliers are cut: too small for one to pass for a spike.
    outlier
        The size that Gaussian noise does not reach, and from which clipping is worth it.
    has_outliers
        Whether the noise itself reaches that.
    """

    sigma: float
    scales: tuple[Floats, ...]
    clip: float
    outlier: float
    has_outliers: bool

    @property
    def is_even(self) -> bool:
        """Whether all slices have one scale."""
        return all(np.all(scale == 1) for scale in self.scales)

    @property
    def is_plain(self) -> bool:
        """Whether least squares is the right way to fit."""
        return self.is_even and not self.has_outliers

    def floored(self, modes: Sequence[int]) -> "NoiseScales":
        """With no slice of these modes below the average scale, so that none is weighted up.

        That is for centred modes, whose quiet slices all hold the same subtracted mean. Sigma
        also grows, to cover the correlation that this mean leaves.
        """
        scales, gain = list(self.scales), 1.0
        for mode in modes:
            if np.any(scales[mode] != 1):
                raised = np.maximum(scales[mode], 1)
                scales[mode] = raised / np.sqrt(np.mean(raised**2))
                gain *= math.sqrt(np.sum(raised**2) / (len(raised) - 1))
        sigma, clip, outlier = (gain * size for size in (self.sigma, self.clip, self.outlier))
        return NoiseScales(sigma, tuple(scales), clip, outlier, self.has_outliers)

    def winsorised(self, tensor: Source, context: Context) -> Source:
        """The tensor standardised by slice and winsorised; itself, if that changes nothing."""
        scales, outlier = self.scales, self.outlier

        def has_outlier(block: Slices, values: Floats) -> bool:
            return bool(np.abs(_over(scales, values, block)).max() > outlier)

        is_clipped = context.map_reduce(has_outlier, tensor, False, or_, is_enough=bool)
        clip = self.clip if is_clipped else math.inf
        if self.is_even and clip == math.inf:
            return tensor
        even = context.map_blocks(lambda block, values: _over(scales, values, block), tensor)
        return clipped(even, clip, context) if is_clipped else context.held(even)


def clipped(tensor: Source, level: float, context: Context, unit: float = 1.0) -> Source:
    """Cut to a level, in this unit, without giving it a mean that it did not have.

    Rare events of one sign are balanced by the other entries, which alone would pass for a signal.
    """

    def sums(_: Slices, values: Floats) -> Floats:
        kept = values.clip(-level, level)
        cut, kept = values - kept, kept / level
        return np.array([cut.sum(), energy_of(cut), kept.sum(), energy_of(kept)])

    shift = 0.0
    if not tensor.is_sparse:
        cut, cut_energy, kept, energy = context.map_reduce(sums, tensor, np.zeros(4))
        if cut * kept < 0 and kept**2 > _MEAN_BY_CHANCE**2 * energy:
            # The sum's variance, had there been as many events as balance the rest.
            variance = energy * level**2 + cut_energy * max(-kept * level / cut, 1)
            if (cut + kept * level) ** 2 <= _MEAN_BY_CHANCE**2 * variance:
                shift = kept * level / tensor.size
    return context.map(lambda values: (values.clip(-level, level) - shift) / unit, tensor)


def _over(scales: Sequence[Floats], values: Floats, block: Slices) -> Floats:
    factors = [s[index] for s, index in zip(scales, positions(block)) if np.any(s[index] != 1)]
    return np.asarray(values / reduce(np.multiply, factors)) if factors else values


def noise_scales(
    noise: Source,
    null_law: KacRiceLaw,
    largest: float,
    context: Context,
    fitted: Sequence[Floats] = (),
    is_rare: bool = False,
) -> NoiseScales:
    """Estimate them from what a ``fitted`` spike left of entries up to ``largest``.

    Slices of rare events are not scaled: dividing each by its own count would give them a mean.
    """
    size = noise.size
    to_sigma = size / max(null_law.freedom, 1)
    clip = max(null_law.edge / 3, _LOWEST_CLIP)
    outlier = max(clip, -float(ndtri(_UNEVEN_BY_CHANCE / size)))

    scales = [np.ones(n) for n in noise.shape]
    kept = [_kept(c[:, 0], noise.shape) for c in fitted] or scales.copy()
    energies, peak = slice_means(lambda _, values: np.square(values), noise, context)
    variance = float(energies[0].mean()) * to_sigma
    has_outliers = peak > outlier**2 * variance
    are_even = (_are_even(e / kept[mode], mode, null_law) for mode, e in enumerate(energies))
    if has_outliers or not all(are_even):
        bound, unclipped = _high_entry(noise, context), variance
        # The first step is exact if the variance is a product of slices' scales. Where energy is
        # concentrated it overshoots, since every mode answers for all of it; the others do not.
        for step in 1, *[1 / len(scales)] * _CORRECTIONS:
            energies, _ = _clipped_energies(noise, scales, bound, context)
            variance = float(energies[0].mean())
            for mode, name in enumerate(null_law.symmetry if variance else ()):
                relative = energies[name] / kept[mode]
                relative = scales[mode] ** 2 * (relative / relative.mean()) ** step
                scales[mode] = _normalised(relative)
                variance *= float(relative.mean())
            bound = outlier * math.sqrt(variance * to_sigma)
        scales = [s**0 if _are_even(s * s, m, null_law) else s for m, s in enumerate(scales)]
        energies, peak = _clipped_energies(noise, scales, bound, context)
        variance, has_outliers = float(energies[0].mean()) * to_sigma, peak >= bound * bound
        if is_rare or outlier**2 * variance < _COLLAPSED * bound * bound:
            # The noise is mostly zeros, so clipping it again and again would leave nothing.
            scales, variance = [s**0 for s in scales], unclipped
    sigma = max(math.sqrt(variance), _RESOLUTION * largest)
    return NoiseScales(sigma, tuple(scales), clip * sigma, outlier * sigma, has_outliers)


def _kept(vector: Floats, shape: tuple[int, ...]) -> Floats:
    """The share of each slice's noise that a fit leaves, at worst.

    A fit that lies in one slice takes about twice its degrees of freedom from there, which would
    make a noisy slice look quieter, and its fit significant.
    """
    taken = 2 * (sum(shape) - len(vector) - len(shape) + 2) * len(vector) / math.prod(shape)
    return np.asarray(1 - min(taken, _MOST_TAKEN) * vector**2)


def _high_entry(noise: Source, context: Context) -> float:
    """A magnitude that a few outliers do not move, but a noisy slice does."""
    size = noise.size
    count = min(max(size // (8 * max(noise.shape)), math.isqrt(size) // 4, 4), _MOST_OUTLIERS)

    def merge(highest: Floats, others: Floats) -> Floats:
        return np.partition(np.append(highest, others[others > highest[0]]), -count)[-count:]

    highest = context.map_reduce(lambda _, v: np.abs(v), noise, np.zeros(count), merge)
    return float(highest.min(where=highest > 0, initial=highest.max()))


def _clipped_energies(
    noise: Source, scales: Sequence[Floats], bound: float, context: Context
) -> tuple[list[Floats], float]:
    def squares(block: Slices, values: Floats) -> Floats:
        return np.asarray(np.square(np.minimum(np.abs(_over(scales, values, block)), bound)))

    return slice_means(squares, noise, context)


def _normalised(energies: Floats) -> Floats:
    floored = np.maximum(energies, _QUIETEST**2 * np.median(energies[energies > 0]))
    return np.asarray(np.sqrt(floored / floored.mean()))


def _are_even(energies: Floats, mode: int, null_law: KacRiceLaw) -> bool:
    """Whether no slice has notably more energy than its share, beyond what chance gives."""
    count = null_law.entries * null_law.symmetry.count(null_law.symmetry[mode]) / len(energies)
    by_chance = chdtri(count, _UNEVEN_BY_CHANCE / len(energies)) / count
    return bool(energies.max() <= max(_EVEN_ENOUGH, by_chance) * energies.mean())
