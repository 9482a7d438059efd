"""Power iteration: many starts at once to explore, and an accelerated climb to a best fit."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.pca.steps import Columns, Image

MAX_ITERATIONS = 1000
_TOLERANCE = 1e-10
_SETTLED = 1e-4
_NUDGE = 1e-4
_DAMPED_SHARE = 0.25


class Fit(NamedTuple):
    """A sum of spikes: their unit vectors, their strengths, and how the search ended."""

    columns: list[Floats]
    weights: Floats
    converged: bool = True
    iterations: int = 0

    @property
    def size(self) -> float:
        """The strength of a single spike, without its sign."""
        return abs(float(self.weights[0]))


Step = Callable[[Columns], Fit]


def unit(columns: Floats, random: np.random.Generator) -> Floats:
    """The direction of each column; a random one where it has none."""
    largest = np.abs(columns).max(0)
    if not largest.all():
        return unit(np.where(largest > 0, columns, random.standard_normal(columns.shape)), random)
    columns = columns / largest
    return np.asarray(columns / np.sqrt(inner(columns, columns)))


def inner(first: Floats, second: Floats) -> Floats:
    """The inner product of each pair of columns."""
    return np.asarray(np.vecdot(first.T, second.T))


def measured(image: Image, columns: Columns) -> Fit:
    """These vectors as they are, with the tensor's value on each set."""
    return Fit(list(columns), inner(image(0, columns), columns[0]))


def sweep(image: Image, columns: Columns, symmetric: bool, random: np.random.Generator) -> Columns:
    """One step of plain power iteration. Without symmetry the modes take turns."""
    columns = list(columns)
    for mode in range(1 if symmetric else len(columns)):
        columns[mode] = unit(image(mode, columns), random)
    return columns[:1] * len(columns) if symmetric else columns


def explore(
    image: Image,
    columns: Columns,
    symmetric: bool,
    steps: int,
    goal: float,
    random: np.random.Generator,
) -> Fit:
    """The best fit that any column passes through, stopping early at ``goal``.

    Taking turns, each column climbs to the nearest maximum. The symmetric step overshoots instead,
    so that a column wanders until a spike of either sign catches it. Its last steps are damped.
    """
    columns, order = list(columns), len(columns)
    best, previous = Fit([c[:, :1] for c in columns], np.zeros(1)), np.zeros(1)
    for step in range(steps):
        pulled = image(0, columns)
        values = inner(pulled, columns[0])
        if abs(values[top := np.argmax(np.abs(values))]) > best.size:
            best = Fit([c[:, [top]] for c in columns], values[[top]], False, step)
        if best.size >= goal or np.abs(np.abs(values) - previous).max() <= _SETTLED * best.size:
            break
        previous = np.abs(values)
        if symmetric:
            shift = values / 2 if step >= (1 - _DAMPED_SHARE) * steps else 0
            columns = [unit(pulled + shift * columns[0], random)] * order
        else:
            columns[0] = unit(pulled, random)
            for mode in range(1, order):
                columns[mode] = unit(image(mode, columns), random)
    return best


def climb(image: Image, start: Fit, symmetric: bool, random: np.random.Generator) -> Fit:
    """From a single spike to the nearest best fit, of the same sign if it is symmetric."""
    # On sparse or patterned data a start can lie exactly on a saddle, where no step leads off.
    columns = [unit(c + _NUDGE * unit(np.zeros_like(c), random), random) for c in start.columns]
    if symmetric:
        step = _ascent(image, -1.0 if start.weights[0] < 0 else 1.0, random)
        return _accelerated(step, columns[:1] * len(columns), random)
    return alternate(image, columns, random)


def alternate(image: Image, columns: Columns, random: np.random.Generator) -> Fit:
    """Fit all columns together: each mode in turn takes the best vectors, given the others."""

    def step(columns: Columns) -> Fit:
        columns = list(columns)
        for mode in range(len(columns)):
            pulled = image(mode, columns)
            if pulled.shape[1] > 1:
                others = gram(columns[:mode] + columns[mode + 1 :])
                pulled = np.asarray(np.linalg.lstsq(others, pulled.T)[0].T, float)
            columns[mode] = unit(pulled, random)
        return Fit(columns, inner(pulled, columns[-1]))

    return _accelerated(step, columns, random)


def gram(columns: Columns) -> Floats:
    """The inner products of the spikes that these vectors make."""
    return np.asarray(reduce(np.multiply, (c.T @ c for c in columns)))


def _ascent(image: Image, sign: float, random: np.random.Generator) -> Step:
    """A symmetric step that never falls: it keeps a share of the old vector, more if need be."""
    share, last, last_pull = 0.25, None, np.zeros(0)

    def step(columns: Columns) -> Fit:
        nonlocal share, last, last_pull
        vector = columns[0]
        pulled = last_pull if vector is last else sign * image(0, columns)
        value, size = inner(pulled, vector), np.linalg.norm(pulled)
        while True:
            last = unit(pulled + share * size * vector, random)
            last_pull = sign * image(0, [last] * len(columns))
            new_value = inner(last_pull, last)
            if new_value >= value - STEP_ROUNDING * size or share > 1 / _NUDGE:
                return Fit([last] * len(columns), sign * new_value)
            share *= 2

    return step


def _accelerated(step: Step, columns: Columns, random: np.random.Generator) -> Fit:
    """Repeat a step that never falls, leaping ahead along every two (as SQUAREM does)."""

    def energy(fit: Fit) -> float:
        return float(fit.weights @ gram(fit.columns) @ fit.weights)

    count = 0
    while True:
        first = step(columns)
        second = step(first.columns)
        count += 2
        early = [b - a for a, b in zip(columns, first.columns)]
        late = [c - b for b, c in zip(first.columns, second.columns)]
        converged = max(map(np.linalg.norm, late)) < _TOLERANCE
        if converged or count >= MAX_ITERATIONS:
            return second._replace(converged=bool(converged), iterations=count)
        bends = [b - a for a, b in zip(early, late)]
        if bend := np.linalg.norm(np.vstack(bends)):
            reach = np.linalg.norm(np.vstack(early)) / bend
            ahead = (c + 2 * reach * e + reach**2 * b for c, e, b in zip(columns, early, bends))
            leap = step([unit(c, random) for c in ahead])
            count += 1
            if energy(leap) >= energy(second) * (1 - STEP_ROUNDING):
                second = leap
        columns = second.columns
