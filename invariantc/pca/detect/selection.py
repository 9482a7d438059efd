"""Which tests ``detect`` runs, and how the default joins two of them at one alpha."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from invariantc.arrays import Source
from invariantc.arrays.compaction import Compaction, compacted
from invariantc.errors import MemoryLimitError
from invariantc.graph.expression import Term
from invariantc.pca.detect.best_fit import fit_test
from invariantc.pca.detect.calibration import CONCLUSIVE, Evidence
from invariantc.pca.detect.energy import energy_test, is_melon
from invariantc.pca.detect.known_noise import gaussian_test
from invariantc.pca.detect.spectral import eigenvalue_test
from invariantc.pca.detect.unknown_noise import independence_test
from invariantc.pca.noise.symmetry import tied_modes
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.whitening import WhitenedProblem
from invariantc.runtime.context import Context
from invariantc.runtime.seeds import Seed

Statistic = Literal["invariant", "eigenvalue", "fit"]
Terms = Sequence[Term] | None

_FIT_SHARE = 0.35  # of alpha; it balances the power on one weak spike and on ten
_SLOW_PASS = 0.01  # seconds; the thousand passes of a full search would then take over ten


def modelled_test(
    problem: WhitenedProblem,
    terms: Terms,
    statistic: Statistic | None,
    sigma: float | None,
    alpha: float,
    seeks_ties: bool,
) -> tuple[Statistic, Evidence, tuple[int, ...]]:
    """The statistic that decides, its evidence, and the modes that count as correlated."""
    data, context, modes = problem.data, problem.data.context, problem.noise.modes

    def of_graphs(statistic: Statistic, tensor: Source | None = None) -> Evidence:
        tensor = tensor or (problem.working.tensor if problem.is_whitened else problem.given)
        return graph_test(tensor, terms, statistic, None, alpha, context.random, context.limit)[0]

    if statistic == "fit" or not problem.noise.white.is_identifiable:
        return statistic or "fit", fit_test(problem, sigma)[0], modes
    if statistic is not None:
        context.reserve([])  # refuses a limit that left no room to model the noise
        return statistic, of_graphs(statistic), modes
    if not modes and data.is_rare:
        graphs = of_graphs("invariant")
        if graphs.p_value <= alpha and (events := _events(data)):
            graphs = max(graphs, of_graphs("invariant", events), key=lambda each: each.p_value)
        return "invariant", graphs, modes

    # Whitening takes away all that the invariants see, and they cannot allow for mirror images.
    fit, spike = fit_test(problem, None, context.pass_seconds > _SLOW_PASS)
    if problem.is_whitened:
        return "fit", fit, modes
    fit = replace(fit, p_value=min(fit.p_value / _FIT_SHARE, 1.0))
    if fit.p_value < min(alpha, CONCLUSIVE):
        return "fit", fit, modes
    residual = data.less(data.tensor, spike)
    if seeks_ties and (tied := tied_modes(residual, data.null_law.symmetry, context)):
        return "fit", fit, tied
    try:
        graphs = of_graphs("invariant")
    except MemoryLimitError:  # the least limit that a refusal names is that of the fit
        return "fit", fit, modes
    graphs = replace(graphs, p_value=min(graphs.p_value / (1 - _FIT_SHARE), 1.0))
    if fit.p_value < graphs.p_value:
        return "fit", replace(fit, graphs=graphs.graphs), modes
    return "invariant", graphs, modes


def _events(data: SpikeProblem) -> Source | None:
    """Rare events without the faint background that centring left, if there is one.

    That has one sign, so a few events too many or too few pass for a pattern under random signs.
    """
    context, whole = data.context, data.context.energy(data.tensor)
    typical = math.sqrt(whole / data.tensor.size)
    events = context.map(lambda values: values * (np.abs(values) > typical), data.tensor)
    return events if whole / 2 < context.energy(events) < whole else None


def graph_test(
    tensor: Source,
    terms: Terms,
    statistic: Statistic,
    sigma: float | None,
    alpha: float,
    rng: Seed,
    limit: int,
) -> tuple[Evidence, int]:
    """The evidence against independent entries, and the number of missing ones."""
    # Given sigma, empty slices are data. Without it they say nothing.
    data, compaction = (
        compacted(tensor) if sigma is None else (tensor, Compaction(tensor.shape, {}))
    )
    context, missing = Context(limit, rng, data), 0
    with context.running():
        if statistic == "eigenvalue":
            evidence, missing = eigenvalue_test(data, terms, sigma, alpha, context)
        elif sigma is None:
            evidence, missing = independence_test(data, compaction, terms, alpha, context)
        elif terms and is_melon(terms, data.ndim):
            evidence = energy_test(data, sigma, context)
        else:
            evidence = gaussian_test(data, terms, sigma, alpha, context)
    return evidence, missing + tensor.absent - data.absent  # with those of the dropped slices
