"""A weighted mean of forecasts, with the weights that did best in rolling validation.

Each recursion runs on by itself and the paths are averaged, so the mean of stable ones is stable.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.optimize import nnls

from invariantc.arrays import Floats
from invariantc.models.series.recursions import Recursion, continued, one_step_forecasts

ENTRIES, FACTORS, REMAINDER = "entries", "factors", "remainder"
Name = tuple[str, str]
"""The part of the series that a member forecasts, and its method."""

_FOLDS = 4  # of the later half, so that each fit lacks at most an eighth of the steps before
_HORIZONS = 6  # tried for the distant weights: a memory of 0.8 a step has then faded to a quarter
_MOST_ORIGINS = 40  # of those trials, for each fit; nearby origins have much the same errors
_LEAST_SIZE = 0.01  # of the mean variance: an entry or a step below it adds little to any score
_BINDING = 1e5  # the weight of a constraint among the least squares: it then holds to 1e-10
_LEAST_WEIGHT = 1e-8  # below it a weight is the rounding of that solution


@dataclass(frozen=True)
class Part:
    """The linear maps from steps to the part of them that a recursion forecasts, and back."""

    taken: Callable[[Floats], Floats] = np.asarray
    restored: Callable[[Floats], Floats] = np.asarray


Members = Mapping[Name, tuple[Recursion, Part]]
Weights = dict[Name, float]


@dataclass(frozen=True)
class Combination:
    """A weighted sum of members.

    At horizon h, the weights lie 1/h of the way from the ``distant`` ones to those of one step.
    """

    members: Members
    weights: Mapping[Name, float]
    distant: Mapping[Name, float]

    @property
    def memory(self) -> int:
        """How many earlier steps it reads, and at least one."""
        return max([1, *(self.members[name][0].memory for name in (*self.weights, *self.distant))])

    def one_step_forecasts(self, series: Floats) -> Floats:
        """Each step as forecast from those before it."""
        total = np.zeros_like(series)
        for part, recursions in self._by_part(1).items():
            taken = part.taken(series)
            sums = sum(w * one_step_forecasts(each, taken) for w, each in recursions)
            total += part.restored(np.asarray(sums))
        return total

    def continued(self, histories: Floats, steps: int) -> Floats:
        """The next steps of several series at once, which lie along axis 1."""
        total = np.zeros((steps, *histories.shape[1:]))
        for part, recursions in self._by_part(steps).items():
            taken = _on_each(part.taken, histories)
            sums = sum((w * continued(each, taken, steps).T).T for w, each in recursions)
            total += _on_each(part.restored, np.asarray(sums))
        return total

    def _by_part(self, steps: int) -> dict[Part, list[tuple[Floats, Recursion]]]:
        """The recursions that count within so many steps, with their weight at each horizon."""
        groups: dict[Part, list[tuple[Floats, Recursion]]] = {}
        nearness = 1 / np.arange(1, steps + 1)
        for name in {**self.weights, **self.distant}:
            near, far = self.weights.get(name, 0), self.distant.get(name, 0)
            if (weights := nearness * near + (1 - nearness) * far).any():
                recursion, part = self.members[name]
                groups.setdefault(part, []).append((weights, recursion))
        return groups


def _on_each(function: Callable[[Floats], Floats], paths: Floats) -> Floats:
    steps = function(paths.reshape(-1, *paths.shape[2:]))
    return steps.reshape(*paths.shape[:2], *steps.shape[1:])


@dataclass(frozen=True)
class Fold:
    """A series whose steps from ``start`` to ``stop`` are held out. Only ``seen`` entries count.

    ``mean`` is that of the steps to which the forecasts were fitted.
    """

    whole: Floats
    seen: np.ndarray
    start: int
    stop: int
    mean: Floats

    def training(self) -> Floats:
        """The centred steps before ``start``."""
        return self.whole[: self.start] - self.mean

    def errors(self, recursion: Recursion, part: Part) -> Floats:
        """Those of the one-step forecasts of a part of the held-out steps, with a row for each."""
        first = max(self.start - recursion.memory, 0)
        taken, start = part.taken(self.whole[first : self.stop] - self.mean), self.start - first
        errors = part.restored(taken[start:] - one_step_forecasts(recursion, taken, start))
        return np.reshape(errors * self.seen[self.start : self.stop], (len(errors), -1))

    def distant_errors(self, recursion: Recursion, part: Part) -> Floats:
        """The same at each of the next few horizons, from origins spread over those steps."""
        stride = -((self.start - self.stop) // _MOST_ORIGINS)
        origins = np.arange(self.start, self.stop, stride)
        taken = part.taken(self.whole - self.mean)
        histories = taken[np.add.outer(np.arange(-recursion.memory, 0), origins)]
        targets = np.add.outer(np.arange(_HORIZONS), origins)
        paths = continued(recursion, histories, _HORIZONS)[targets < len(taken)]
        steps = targets[targets < len(taken)]
        errors = part.restored(taken[steps] - paths) * self.seen[steps]
        return np.reshape(errors, (len(steps), -1))


def rolling_folds(series: Floats, seen: np.ndarray, least: int) -> list[Fold]:
    """Successive stretches of the later half, each after at least ``least`` steps."""
    first = min(max((len(series) + 1) // 2, least), len(series))
    cuts = np.unique(np.linspace(first, len(series), _FOLDS + 1).round().astype(int)).tolist()
    return [Fold(series, seen, a, b, series[:a].mean(axis=0)) for a, b in pairwise(cuts)]


def stacking_weights(folds: Sequence[Fold], fits: Sequence[Members]) -> tuple[Weights, Weights]:
    """The nonnegative weights with the least squared error at one step, and over several.

    Each fold's members are tried on the later folds too, which shows whether they stay right as
    they age. The entries are weighed by their own size, so that no few of them decide.
    """
    names, series = list(fits[0]), folds[0].whole
    naive = np.minimum(np.square(np.diff(series, axis=0)).mean(axis=0), series.var(axis=0)).ravel()
    scales = np.sqrt(naive + _LEAST_SIZE * naive.mean())

    def grams(errors: Callable[[Recursion, Part], Floats], members: Members) -> Floats:
        rows = np.stack([errors(*members[name]) / scales for name in names], axis=1)
        products: Floats = rows @ rows.swapaxes(1, 2)
        return products

    near, far = [], []
    for number, (fold, members) in enumerate(zip(folds, fits)):
        near += [grams(replace(later, mean=fold.mean).errors, members) for later in folds[number:]]
        far.append(grams(replace(fold, stop=len(series)).distant_errors, members))
    return _robust_weights(np.concatenate(near), names), _robust_weights(np.concatenate(far), names)


def _robust_weights(grams: Floats, names: Sequence[Name]) -> Weights:
    """From each step's Gram matrix of the members' errors. A second pass weighs down wild steps."""
    weights = _least_error(grams.sum(axis=0), names)
    losses = np.maximum(grams @ weights @ weights, 0)
    if losses.any():
        weights = _least_error(grams.T @ (1 / (losses + _LEAST_SIZE * losses.mean())), names)
    return {name: float(weight) for name, weight in zip(names, weights) if weight > _LEAST_WEIGHT}


def _least_error(gram: Floats, names: Sequence[Name]) -> Floats:
    """The weights of the entries sum to 1 with those of the factors, and of the remainder."""
    values, vectors = np.linalg.eigh(gram / (gram.diagonal().max() or 1))
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    sums = [[part in (ENTRIES, half) for part, _ in names] for half in (FACTORS, REMAINDER)]
    targets = np.append(np.zeros(len(names)), [_BINDING] * 2)
    weights: Floats = nnls(np.vstack([root, _BINDING * np.array(sums)]), targets, maxiter=10**4)[0]
    return weights
