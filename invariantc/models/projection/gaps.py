"""Multiway principal components of samples with missing entries, by imputation (EM)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, energy_of, zero_filled
from invariantc.models.decomposition.component_ranks import EDGE_DEVIATIONS
from invariantc.runtime.context import Context
from invariantc.solvers.alternating import alternate
from invariantc.solvers.descents.low_rank import CPForm
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import unit_columns
from invariantc.solvers.power import away_from
from invariantc.solvers.rows import exact_rows
from invariantc.theory.edge import noise_edge

# Of the squared error in a round; the vectors are then far within their errors.
_IMPUTATION_FALL = 1e-10


def observed_scores(
    deviations: Floats, observed: Floats, factors: Sequence[Floats], context: Context
) -> tuple[CPForm, Floats]:
    """The least-squares fit of samples that are zero where not observed; its normal matrices."""
    form = CPForm([np.zeros((len(deviations), factors[0].shape[1])), *factors], context)
    normal = form.normal_matrices(observed, 0)
    return form.with_block(0, exact_rows(normal, form.gradient(deviations, 0))), normal


@dataclass(frozen=True)
class Imputation:
    """Samples as their mean and ``count`` components, and a residual that is zero at gaps."""

    fitted: Floats
    residual: Floats
    share: float
    count: int = 0

    @property
    def for_errors(self) -> Floats:
        """Complete samples whose components err as much as those of the observed entries do."""
        return self.fitted + self.residual / self.share

    @property
    def for_variances(self) -> Floats:
        """Complete samples that vary as much as the observed entries do."""
        return self.fitted + self.residual / sqrt(self.share)


def imputed(
    samples: Floats,
    search: Callable[[Floats], list[Floats]],
    is_counted: bool,
    max_iter: int,
    context: Context,
) -> Imputation:
    """``search`` gives the components of complete samples: always as many, if ``is_counted``.

    An entry that all samples lack becomes 0.
    """
    observed, values = 1.0 * ~np.isnan(samples), zero_filled(samples)
    counts = np.maximum(observed.sum(axis=0), 1)
    mean, share = values.sum(axis=0) / counts, float(observed.mean() / observed.any(axis=0).mean())
    found = Imputation(np.broadcast_to(mean, samples.shape), (values - mean) * observed, share)

    def round_(blocks: list[Floats]) -> tuple[list[Floats], float]:
        nonlocal found
        mean, *factors = blocks
        form, _ = observed_scores(
            deviations := (values - mean) * observed, observed, factors, context
        )
        fitted = form.form()
        residual = (deviations - fitted) * observed
        found = Imputation((mean + fitted) * observed.any(axis=0), residual, share)
        filled = fitted + residual
        filled -= (shift := filled.mean(axis=0))
        moved = _stepped(ImplicitTensor.of(filled, context), form.blocks)
        return [mean + shift, *moved], energy_of(residual)

    kept, floor = found, SUM_ROUNDING**2 * energy_of(values)
    level = noise_edge([size - 1 for size in samples.shape], EDGE_DEVIATIONS) ** 2 / observed.sum()
    # Gaps in one component are noise of a pattern, which could pass for another until it is fitted.
    while (factors := search(kept.for_errors))[0].shape[1] > kept.count:
        count = factors[0].shape[1] if is_counted else kept.count + 1
        start = [kept.fitted.mean(axis=0), *(factor[:, :count] for factor in factors)]
        _, loss = round_(alternate(round_, start, max_iter, _IMPUTATION_FALL, floor, True).blocks)
        if kept.count and energy_of(kept.residual) - loss < level * loss:
            break
        kept = replace(found, count=count)
        if is_counted:
            break
    return kept


def _stepped(filled: ImplicitTensor, blocks: Sequence[Floats]) -> list[Floats]:
    """One step of power iteration for each component, orthogonal to those before it."""
    factors = list(blocks)
    factors[0] = factors[0] - factors[0].mean(axis=0)
    for mode in range(1, len(factors)):
        columns, basis = filled.apply(mode, factors), np.zeros((len(factors[mode]), 0))
        for column, old in zip(columns.T, factors[mode].T):
            rests = (away_from([basis], 0, each[:, np.newaxis]) for each in (column, old))
            basis = np.hstack([basis, unit_columns(*rests)])
        factors[mode] = basis
    return factors[1:]
