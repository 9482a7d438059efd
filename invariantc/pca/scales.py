"""The size of the noise in each slice, and the tensor with its noise made even and light-tailed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import chdtri, ndtri

from invariantc.pca.ceiling import Ceiling
from invariantc.pca.steps import Columns
from invariantc.pca.workspace import Workspace
from invariantc.runtime.arrays import Floats, Slices, Source, positions, read
from invariantc.runtime.sparse import SparseTensor, slice_sums

_CHANCE = 1e-5  # of taking even Gaussian noise for anything else
_EVEN_ENOUGH = 1.1  # in a slice's energy
_LOWEST_CLIP = 3
_QUIETEST = 1e-2  # of the median slice; a quieter one would gain all the weight
_PASSES = 3
_MOST_TAKEN = 0.8
_RESOLUTION = 1e-15
_LOG_OF_GAUSSIAN = -(np.euler_gamma + math.log(2)) / 2  # the mean logarithm of its magnitude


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

    def levelled(self, modes: Sequence[int]) -> "NoiseScales":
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

    def tamed(self, tensor: Source, space: Workspace) -> Source:
        """The tensor over its scales, with outliers clipped. Itself, if that changes nothing."""
        peaks = (np.abs(_over(self.scales, values, b)).max() for b, values in space.scan(tensor))
        clip = self.clip if any(peak > self.outlier for peak in peaks) else math.inf
        if self.is_even and clip == math.inf:
            return tensor
        return space.alike(
            tensor, lambda b: _over(self.scales, read(tensor, b), b).clip(-clip, clip)
        )


def _over(scales: Sequence[Floats], values: Floats, block: Slices) -> Floats:
    factors = [s[index] for s, index in zip(scales, positions(block)) if np.any(s[index] != 1)]
    return np.asarray(values / reduce(np.multiply, factors)) if factors else values


def slice_means(
    tensor: Source, function: Callable[[Floats, Slices], Floats], space: Workspace
) -> tuple[list[Floats], float]:
    """The mean of a function of the entries in each slice of each mode, and its largest value.

    For a sparse tensor the function must be zero at zero.
    """
    shape, largest = tensor.shape, -math.inf
    sums: list[Floats] = [np.zeros(size) for size in shape]
    for block, values in space.scan(tensor):
        results = function(values, block)
        largest = max(largest, float(results.max()))
        if isinstance(tensor, SparseTensor):
            sums = slice_sums(tensor.pattern, results)
            break
        for mode, cut in enumerate(block):
            sums[mode][cut] += results.reshape(len(results), -1).sum(1)
            results = results.sum(0)
    return [total * (len(total) / math.prod(shape)) for total in sums], largest


def noise_scales(
    noise: Source, ceiling: Ceiling, largest: float, space: Workspace, fitted: Columns = ()
) -> NoiseScales:
    """Estimate them from what a ``fitted`` spike left of entries up to ``largest``."""
    size = math.prod(noise.shape)
    to_sigma = size / max(ceiling.freedom, 1)
    clip = max(ceiling.edge / 3, _LOWEST_CLIP)
    outlier = max(clip, -float(ndtri(_CHANCE / size)))

    scales = [np.ones(n) for n in noise.shape]
    kept = [_kept(c[:, 0], noise.shape) for c in fitted] or scales.copy()
    energies, peak = slice_means(noise, lambda values, _: np.square(values), space)
    variance = float(energies[0].mean()) * to_sigma
    has_outliers = peak > outlier**2 * variance
    are_even = (_are_even(e / kept[mode], mode, ceiling) for mode, e in enumerate(energies))
    if has_outliers or not all(are_even):
        scales, variance = _by_logarithms(noise, ceiling, space)
        for last in reversed(range(_PASSES)):
            bound = outlier * math.sqrt(variance * to_sigma)

            def clipped_squares(values: Floats, block: Slices, bound: float = bound) -> Floats:
                magnitudes = np.abs(_over(scales, values, block))
                return np.square(np.minimum(magnitudes, bound))

            energies, peak = slice_means(noise, clipped_squares, space)
            variance, has_outliers = float(energies[0].mean()), peak >= bound * bound
            if not variance:
                break
            for mode, energy in enumerate(energies):
                relative = scales[mode] ** 2 * energies[ceiling.symmetry[mode]] / energy.mean()
                relative /= kept[mode] / (energy * kept[mode]).sum() * energy.sum()
                scales[mode] = _normalised(relative, mode, ceiling, flatten=not last)
                variance *= float(relative.mean())
        variance *= to_sigma
    sigma = max(math.sqrt(variance), _RESOLUTION * largest)
    return NoiseScales(sigma, tuple(scales), clip * sigma, outlier * sigma, has_outliers)


def _kept(vector: Floats, shape: tuple[int, ...]) -> Floats:
    """The share of each slice's noise that a fit leaves, at worst.

    A fit that lies in one slice takes about twice its degrees of freedom from there, which would
    make a noisy slice look quieter, and its fit significant.
    """
    taken = 2 * (sum(shape) - len(vector) - len(shape) + 2) * len(vector) / math.prod(shape)
    return np.asarray(1 - min(taken, _MOST_TAKEN) * vector**2)


def _by_logarithms(noise: Source, ceiling: Ceiling, space: Workspace) -> tuple[list[Floats], float]:
    """First scales and the mean square, from geometric means, which no outlier moves far."""
    logs, _ = slice_means(noise, lambda v, _: np.log(np.abs(v) + (v == 0)), space)
    shares, _ = slice_means(noise, lambda v, _: (v != 0).astype(float), space)
    overall = logs[0].mean() / shares[0].mean()
    scales, variance = [], math.exp(2 * (overall - _LOG_OF_GAUSSIAN))
    for mode, name in enumerate(ceiling.symmetry):
        excess = (logs[name] - overall * shares[name]) / np.maximum(shares[name], 1e-300)
        relative = np.exp(2 * excess)
        scales.append(_normalised(relative, mode, ceiling, flatten=False))
        variance *= float(relative.mean())
    return scales, variance


def _normalised(energies: Floats, mode: int, ceiling: Ceiling, flatten: bool) -> Floats:
    if flatten and _are_even(energies, mode, ceiling):
        return np.ones_like(energies)
    floored = np.maximum(energies, _QUIETEST**2 * np.median(energies[energies > 0]))
    return np.asarray(np.sqrt(floored / floored.mean()))


def _are_even(energies: Floats, mode: int, ceiling: Ceiling) -> bool:
    """Whether no slice has notably more energy than its share, beyond what chance gives."""
    count = ceiling.entries * ceiling.symmetry.count(ceiling.symmetry[mode]) / len(energies)
    by_chance = chdtri(count, _CHANCE / len(energies)) / count
    return bool(energies.max() <= max(_EVEN_ENOUGH, by_chance) * energies.mean())
