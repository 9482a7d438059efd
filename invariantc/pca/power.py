"""Power iteration towards the best rank-one fit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from invariantc.runtime.arrays import Floats

MAX_ITERATIONS = 1000
_TOLERANCE = 1e-10
_NUDGE = 1e-4
_ROUNDING = 1e-13

Image = Callable[[int, Sequence[Floats]], Floats]
"""The tensor contracted with the vectors of all modes but one."""


class Fit(NamedTuple):
    """Unit vectors, the tensor's value on them, and how the search ended."""

    vectors: list[Floats]
    value: float
    converged: bool
    iterations: int


def unit(vector: Floats, random: np.random.Generator) -> Floats:
    """The direction of a vector; a random one if it has none."""
    if not vector.any():
        vector = random.standard_normal(len(vector))
    vector = vector / np.abs(vector).max()
    result: Floats = vector / np.linalg.norm(vector)
    return result


def _nudged(vector: Floats, random: np.random.Generator) -> Floats:
    """On sparse or patterned data a start can lie exactly on a saddle, where no step leads off."""
    return unit(vector + _NUDGE * unit(np.zeros_like(vector), random), random)


def alternate(image: Image, start: Sequence[Floats], random: np.random.Generator) -> Fit:
    """Replace each vector in turn by the best one given the others. The fit never falls."""
    vectors = [_nudged(vector, random) for vector in start]
    for iteration in range(1, MAX_ITERATIONS + 1):  # noqa: B007
        change = 0.0
        for mode, old in enumerate(vectors):
            pulled = image(mode, vectors)
            vectors[mode] = unit(pulled, random)
            change = max(change, float(np.linalg.norm(vectors[mode] - old)))
        if change < _TOLERANCE:
            break
    return Fit(vectors, float(pulled @ vectors[-1]), change < _TOLERANCE, iteration)


def ascend(
    image: Image, start: Floats, order: int, sign: float, random: np.random.Generator
) -> Fit:
    """Raise ``sign`` times a symmetric tensor's value, with one vector for all modes.

    The plain iteration can overshoot for ever. So a multiple of the current vector is added to
    each step, and that shift grows whenever a step lowers the value or undoes the one before.
    """
    vector, previous, shift = _nudged(start, random), np.zeros_like(start), 0.0
    pulled = sign * image(0, [vector] * order)
    converged = False
    for iteration in range(1, MAX_ITERATIONS + 1):  # noqa: B007
        value, size = float(pulled @ vector), float(np.linalg.norm(pulled))
        converged = bool(np.linalg.norm(pulled - value * vector) < _TOLERANCE * size)
        if converged:
            break
        proposal = unit(pulled + shift * vector, random)
        its_pull = sign * image(0, [proposal] * order)
        step = proposal - vector
        falls = its_pull @ proposal < value - _ROUNDING * size
        if falls or step @ previous < -0.8 * (previous @ previous):
            shift = max(1.5 * shift, size / 4)
        if not falls:
            vector, pulled, previous = proposal, its_pull, step
    return Fit([vector] * order, sign * float(pulled @ vector), converged, iteration)
