"""Multiway principal components of samples with missing entries, by imputation (EM)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, energy_of, zero_filled
from invariantc.runtime.context import Context
from invariantc.solvers.alternating import alternate
from invariantc.solvers.descents.low_rank import CPForm
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import unit_columns
from invariantc.solvers.power import away_from
from invariantc.solvers.rows import exact_rows

_SEARCHES = 3  # for components; each sees those that the gaps in the stronger ones had hidden
_SETTLED = 1e-10  # of the squared error in a round; the vectors are then far within their errors


def observed_scores(
    deviations: Floats, observed: Floats, factors: Sequence[Floats], context: Context
) -> tuple[CPForm, Floats]:
    """The least-squares fit of samples that are zero where not observed; its normal matrices."""
    form = CPForm([np.zeros((len(deviations), factors[0].shape[1])), *factors], context)
    normal = form.normal_matrices(observed, 0)
    return form.with_block(0, exact_rows(normal, form.gradient(deviations, 0))), normal


@dataclass(frozen=True)
class Imputation:
    """Samples as a fit, with their mean, and a residual that is zero where nothing is observed."""

    fitted: Floats
    residual: Floats
    share: float

    @property
    def for_errors(self) -> Floats:
        """Complete samples whose components err as much as those of the observed entries do."""
        return self.fitted + self.residual / self.share

    @property
    def for_variances(self) -> Floats:
        """Complete samples that vary as much as the observed entries do."""
        return self.fitted + self.residual / sqrt(self.share)


def imputed(
    samples: Floats, search: Callable[[Floats], list[Floats]], max_iter: int, context: Context
) -> Imputation:
    """``search`` gives the components of complete samples. An entry that all lack becomes 0."""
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

    factors: list[Floats] = []
    for _ in range(_SEARCHES):
        before, factors = factors, search(found.for_errors)
        if before and before[0].shape == factors[0].shape:
            break
        floor = SUM_ROUNDING**2 * energy_of(values)
        start = [found.fitted.mean(axis=0), *factors]
        round_(alternate(round_, start, max_iter, _SETTLED, floor, accelerate=True).blocks)
    return found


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
