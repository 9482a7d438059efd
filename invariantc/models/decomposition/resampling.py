"""Refits to parts of the data: how well they predict the rest, and how well they agree."""

from contextlib import suppress
from dataclasses import replace
from math import nan, sqrt
from typing import Any

import numpy as np
from sklearn.base import clone

from invariantc.arrays import Floats, Slices, SparseTensor, energy_of, positions, source_of
from invariantc.errors import InvariantError
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.influence import some_samples
from invariantc.runtime.seeds import GOLDEN_RATIO
from invariantc.solvers.outer_products import congruence

_HELD_ONE_IN = 10  # of the entries, of which one is held out
_HURRIED_SWEEPS = 200  # of a refit; one that takes more is degenerate, and its errors hardly change
_SPLITS = 3  # of the samples into halves; one split may put all the odd samples on one side


def held_out_error(model: Any, data: Any) -> float:
    """The relative error on a random tenth of the entries, of a fit to the others.

    NaN if those leave a slice empty, or the model cannot leave entries out.
    """
    problem = model._new_problem(data)
    context, tensor = problem.context, source_of(problem.tensor)
    random = np.random.default_rng(0)
    keys = [random.integers(2**64, size=n, dtype=np.uint64) for n in problem.shape]

    def is_held(block: Slices) -> Floats:
        """The same for an entry, however the tensor is cut into blocks."""
        hashes = np.zeros((), np.uint64)
        for own, at in zip(keys, positions(block)):
            hashes = (hashes ^ own[at]) * GOLDEN_RATIO
            hashes ^= hashes >> np.uint64(32)
        return np.asarray(hashes % np.uint64(_HELD_ONE_IN) == 0, float)

    held = context.map_blocks(lambda block, values: values * is_held(block), tensor)
    with suppress(InvariantError):
        if problem.is_sparse and problem.observed is None:
            return _by_thinning(model, problem, held)
        rest = context.map_blocks(lambda b, v: np.where(is_held(b), np.nan, v), problem.with_gaps())
        twin = _hurried(clone(model)).fit(rest)
        seen = source_of(tensor if problem.observed is None else problem.observed)
        is_all = problem.observed is None
        mask = context.map_blocks(lambda b, v: is_held(b) * (v * 0 + 1 if is_all else v), seen)
        test = replace(problem.with_tensor(held), observed=problem.with_tensor(mask).tensor)
        form = twin._with_scores(twin._fitted_scores(), context)
        return sqrt(twin._slice_errors(test, form).sum() / test.energy) if test.energy else nan
    return nan


def _hurried(model: Any) -> Any:
    return model.set_params(max_iter=min(model.max_iter, _HURRIED_SWEEPS))


def _by_thinning(model: Any, problem: DecompositionProblem, held: SparseTensor) -> float:
    """Zeros are too many to hide. A tenth of the others, times ten, is the tensor on average."""
    tensor, context, kept = problem.tensor, problem.context, 1 - 1 / _HELD_ONE_IN
    twin = _hurried(clone(model)).fit(tensor.holding(tensor.values - held.values))
    form = twin._with_scores(twin._fitted_scores(), context)
    if not np.array_equal(twin._expected(probe := np.ones((1,) * tensor.ndim)), probe):
        return nan
    shared = _HELD_ONE_IN * float(held.values @ form.entries(tensor.indices)) / kept
    error = energy_of(tensor.values) - 2 * shared + form.inner(form) / kept**2
    return sqrt(max(error, 0) / problem.energy)


def split_half(model: Any, data: Any) -> float:
    """The median agreement of fits to two random halves of the samples, in all other modes.

    For Tucker it is the least cosine between their subspaces. NaN if the halves are too small.
    """
    random, count, scores = np.random.default_rng(0), len(model.factors_[0]), []
    with suppress(InvariantError):
        for _ in range(
            _SPLITS if model._for_samples() and count >= 2 * model._n_features_out else 0
        ):
            halves = np.array_split(random.permutation(count), 2)
            fits = (
                _hurried(model._for_samples()).fit(some_samples(data, np.sort(h))) for h in halves
            )
            first, second = (fit.factors_[1:] for fit in fits)
            is_subspaces = hasattr(model, "core_")
            scores.append(
                _least_cosine(first, second) if is_subspaces else congruence(first, second)
            )
    return float(np.median(scores)) if scores else nan


def _least_cosine(first: list[Floats], second: list[Floats]) -> float:
    products = (np.linalg.qr(a).Q.T @ np.linalg.qr(b).Q for a, b in zip(first, second))
    return min(float(np.linalg.svd(each, compute_uv=False)[-1]) for each in products)
