"""Kinds of pure noise, none of which ``detect`` should call a signal.

A recipe is steps joined by ``+``, such as ``t3+uneven0+centred0+rounded``. It starts from Gaussian
entries unless its first step names another law.
"""

import re
from collections.abc import Callable
from itertools import permutations

import numpy as np
from numpy.random import Generator

from invariantc.arrays import Floats
from invariantc.errors import InvariantError

_LAWS: dict[str, Callable[[Generator, tuple[int, ...]], Floats]] = {
    "gaussian": lambda random, shape: random.standard_normal(shape),
    "t3": lambda random, shape: random.standard_t(3, shape),
    "laplace": lambda random, shape: random.laplace(size=shape),
    "exponential": lambda random, shape: random.exponential(size=shape) - 1,
}
_STEP = re.compile(
    r"(rescaled|rounded|outlier)()|(uneven|centred|standardised)(\d)|(missing)(\d\d?)"
    r"|(symmetric)(\d{2,}|)"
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
)


def _parsed(recipe: str) -> tuple[str, list[tuple[str, str]]]:
    words = recipe.split("+")
    law, steps = words.pop(0) if words[0] in _LAWS else "gaussian", []
    for word in words:
        if not (match := _STEP.fullmatch(word)):
            raise InvariantError(
                f"{word!r} is no step of a noise. Start with {', '.join(_LAWS)}, if you like, and "
                "join with + any of rescaled, rounded, outlier, missing90 (a percentage), "
                "symmetric, symmetric01, uneven0, centred0 and standardised0 (modes)."
            )
        name, digits = (group for group in match.groups() if group is not None)
        steps.append((name, digits))
    return law, steps


def suits(recipe: str, shape: tuple[int, ...]) -> bool:
    """Whether the shape has the modes that the recipe names, and equal sizes for symmetric ones."""
    for name, digits in _parsed(recipe)[1]:
        modes = [] if name == "missing" else list(map(int, digits))
        if any(mode >= len(shape) for mode in modes):
            return False
        if name == "symmetric" and len({shape[m] for m in modes or range(len(shape))}) > 1:
            return False
    return True


def draw_noise(recipe: str, shape: tuple[int, ...], random: Generator) -> Floats:
    """One tensor.

    Examples
    --------
    >>> noise = draw_noise("laplace+standardised1", (2, 50, 3), np.random.default_rng(0))
    >>> bool(np.allclose(noise.std(axis=1), 1))
    True
    """
    law, steps = _parsed(recipe)
    noise = _LAWS[law](random, shape)
    for name, digits in steps:
        noise = _after(noise, name, digits, random)
    return noise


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
        case "symmetric":
            modes = sorted(set(map(int, digits))) or list(range(noise.ndim))
            copies = [np.moveaxis(noise, modes, order) for order in permutations(modes)]
            noise = sum(copies, np.zeros(noise.shape)) / len(copies)
        case _:
            noise = noise - _observed_mean(noise, int(digits))
            if step == "standardised":
                deviations = np.sqrt(_observed_mean(noise * noise, int(digits)))
                noise /= np.where(deviations > 0, deviations, 1)
    return noise


def _observed_mean(values: Floats, mode: int) -> Floats:
    counts = (~np.isnan(values)).sum(mode, keepdims=True)
    return np.asarray(np.nansum(values, mode, keepdims=True) / np.maximum(counts, 1))
