"""Kinds of pure noise, none of which ``detect`` should call a signal.

A recipe is steps joined by ``+``, such as ``t3+uneven0+centred0+rounded``. It starts from Gaussian
entries unless its first step names another law.
"""

import re
from collections.abc import Callable
from itertools import combinations, permutations, starmap
from operator import gt

import numpy as np
from numpy.random import Generator
from scipy.linalg import toeplitz
from scipy.ndimage import gaussian_filter1d
from scipy.signal import detrend

from invariantc.arrays import Floats
from invariantc.arrays.views import block_product
from invariantc.errors import InvariantError

_EVENT_RATE = 2e-4  # for each entry: 200 events in 100 x 100 x 100
_SERIES_LENGTH = 200  # of which correlations are taken: a few minutes of fMRI
_GROUP = 5  # slices that are centred together

_LAWS: dict[str, Callable[[Generator, tuple[int, ...]], Floats]] = {
    "gaussian": lambda random, shape: random.standard_normal(shape),
    "t3": lambda random, shape: random.standard_t(3, shape),
    "t5": lambda random, shape: random.standard_t(5, shape),
    "laplace": lambda random, shape: random.laplace(size=shape),
    "exponential": lambda random, shape: random.exponential(size=shape) - 1,
    "events": lambda random, shape: np.asarray(random.poisson(_EVENT_RATE, shape) - _EVENT_RATE),
    "correlations": lambda random, shape: _correlations(random, shape),
}

# Each takes the slices of a mode along the first axis.
_MAPS: dict[str, Callable[[Floats, Generator], Floats]] = {
    "detrended": lambda slices, _: detrend(slices, axis=0),
    "differenced": lambda slices, _: np.diff(slices, axis=0),
    "baselined": lambda slices, _: slices - slices[0],
    "grouped": lambda slices, _: np.concatenate(
        [group - group.mean(0) for group in np.array_split(slices, -(-len(slices) // _GROUP))]
    ),
    "repeated": lambda slices, _: slices[[0, 0, *range(2, len(slices))]],
    "smoothed": lambda slices, _: gaussian_filter1d(slices, 2, axis=0),
    "mixed": lambda slices, random: np.tensordot(random.normal(size=[len(slices)] * 2), slices, 1),
    "traces": lambda slices, random: _traces(slices, random),
}
_STEP = re.compile(
    rf"(rescaled|rounded|outlier)()|(uneven|centred|standardised|{'|'.join(_MAPS)})(\d)"
    r"|(missing)(\d\d?)|((?:anti)?symmetric)(\d{2,}|)|(ar\d\d)on(\d+)"
)

STANDARD = (
    "gaussian+rescaled",
    "t3",
    "laplace",
    "exponential",
    "uneven0",
    "missing90",
    "symmetric",
    "symmetric01",
    "centred0",
    "standardised0+standardised1",
    "uneven0+centred0+centred1+rounded",
    "uneven0+standardised0+rounded",
    "uneven0+standardised0+standardised1+rounded",
    "ar10on1",
    "ar95on2",
    "ar95on01",
    "ar95on012",
    "ar50on0+ar90on1+uneven2",
    "t5",
    "t5+ar90on012",
    "detrended2",
    "differenced2",
    "baselined2",
    "grouped2",
    "repeated1",
    "smoothed2",
    "mixed0+mixed2",
    "traces2",
    "antisymmetric01",
)


def _parsed(recipe: str) -> tuple[str, list[tuple[str, str]]]:
    words = recipe.split("+")
    law, steps = words.pop(0) if words[0] in _LAWS else "gaussian", []
    for word in words:
        if not (match := _STEP.fullmatch(word)):
            raise InvariantError(
                f"{word!r} is no step of a noise. Start with {', '.join(_LAWS)}, if you like, and "
                "join with + any of rescaled, rounded, outlier, missing90 (a percentage), "
                "symmetric, symmetric01, antisymmetric01, ar90on01 (a correlation of 0.90 in "
                "modes 0 and 1), or with a mode's number uneven, centred, standardised, "
                f"{', '.join(_MAPS)}."
            )
        name, digits = (group for group in match.groups() if group is not None)
        steps.append((name, digits))
    return law, steps


def suits(recipe: str, shape: tuple[int, ...]) -> bool:
    """Whether the shape has the modes that the recipe names, and equal sizes for symmetric ones."""
    law, steps = _parsed(recipe)
    if law == "correlations" and shape[-1] != shape[-2]:
        return False
    for name, digits in steps:
        modes = [] if name == "missing" else list(map(int, digits))
        if any(mode >= len(shape) for mode in modes):
            return False
        if name.endswith("symmetric") and len({shape[m] for m in modes or range(len(shape))}) > 1:
            return False
    return True


def later_steps(recipe: str, shape: tuple[int, ...]) -> dict[str, str]:
    """For a study's setting: the steps that signal and noise go through together, if any."""
    if recipe and (recipe.split("+")[0] in _LAWS or not suits(recipe, shape)):
        raise InvariantError(f"{recipe!r} must be steps alone, on modes that {shape} has.")
    return {"then": recipe} if recipe else {}


def draw_noise(recipe: str, shape: tuple[int, ...], random: Generator) -> Floats:
    """One tensor.

    Examples
    --------
    >>> noise = draw_noise("laplace+standardised1", (2, 50, 3), np.random.default_rng(0))
    >>> bool(np.allclose(noise.std(axis=1), 1))
    True
    """
    return prepared(_LAWS[_parsed(recipe)[0]](random, shape), recipe, random)


def prepared(tensor: Floats, recipe: str, random: Generator) -> Floats:
    """After a recipe's steps, which may write to it."""
    for name, digits in _parsed(recipe)[1]:
        tensor = _after(tensor, name, digits, random)
    return np.ascontiguousarray(tensor)


def _after(noise: Floats, step: str, digits: str, random: Generator) -> Floats:
    match step:
        case "rescaled":
            noise *= 10 ** random.uniform(-100, 100)
        case "rounded":
            noise = noise.round(2)
        case "outlier":
            noise.flat[random.integers(noise.size)] = 1e9
        case "missing":
            noise[random.random(noise.shape) < int(digits) / 100] = np.nan
        case "uneven":
            noise.swapaxes(int(digits), -1)[...] *= random.lognormal(size=noise.shape[int(digits)])
        case "symmetric" | "antisymmetric":
            modes = sorted(set(map(int, digits))) or list(range(noise.ndim))
            swap = -1 if step == "antisymmetric" else 1
            copies = [
                np.moveaxis(noise, modes, order) * swap ** sum(starmap(gt, combinations(order, 2)))
                for order in permutations(modes)
            ]
            noise = sum(copies, np.zeros(noise.shape)) / len(copies)
        case _ if step in _MAPS:
            noise = _MAPS[step](noise.swapaxes(0, int(digits)), random).swapaxes(0, int(digits))
        case _ if step.startswith("ar"):
            for mode in map(int, digits):
                noise = block_product(
                    noise, {mode: ar_root(int(step[2:]) / 100, noise.shape[mode])}
                )
        case _:
            noise = noise - _observed_mean(noise, int(digits))
            if step == "standardised":
                deviations = np.sqrt(_observed_mean(noise * noise, int(digits)))
                noise /= np.where(deviations > 0, deviations, 1)
    return noise


def ar_root(correlation: float, size: int) -> Floats:
    """The symmetric root of the correlation matrix of an AR(1) series."""
    values, vectors = np.linalg.eigh(toeplitz(correlation ** np.arange(size)))
    return np.asarray((vectors * np.sqrt(values)) @ vectors.T)


def _traces(slices: Floats, random: Generator) -> Floats:
    """Each fibre becomes an AR(1) series with a correlation and a size of its own."""
    series, correlations = slices.copy(), random.uniform(0, 0.95, slices.shape[1:])
    for time in range(1, len(series)):
        series[time] = correlations * series[time - 1] + np.sqrt(1 - correlations**2) * series[time]
    return series * random.lognormal(0, 0.5, slices.shape[1:])


def _correlations(random: Generator, shape: tuple[int, ...]) -> Floats:
    """In the last two modes, those of independent series, without their diagonals."""
    series = random.standard_normal((*shape[:-1], _SERIES_LENGTH))
    series -= series.mean(-1, keepdims=True)
    series /= np.linalg.norm(series, axis=-1, keepdims=True)
    return np.asarray(series @ series.mT * (1 - np.eye(shape[-1])))


def _observed_mean(values: Floats, mode: int) -> Floats:
    counts = (~np.isnan(values)).sum(mode, keepdims=True)
    return np.asarray(np.nansum(values, mode, keepdims=True) / np.maximum(counts, 1))
