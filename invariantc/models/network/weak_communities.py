"""Communities too weak for the likelihood, counted by eigenvalues that shuffled edges do not reach.

The likelihood pays for every node's label, so it shows communities only if most labels are nearly
sure. Their eigenvalues leave the bulk well before that, at the Kesten–Stigum threshold.
"""

from collections.abc import Sequence

import numpy as np

from invariantc.arrays import FIT_ROUNDING
from invariantc.models.network.embeddings import Embeddings
from invariantc.models.network.relations import Relation
from invariantc.runtime.context import Context

_SHUFFLES = 12  # each costs a few eigenvalues; their deviation is then known to a fifth
_SHUFFLED_DEVIATIONS = 4  # Student's t(11) exceeds it once in 1,000; this law has a longer tail


def spectral_count(relations: Sequence[Relation], most: int, context: Context) -> int:
    """One more than the number of such eigenvalues, up to ``most``."""
    # The pieces of a large hyperedge overlap, which shuffled ones would not.
    relations, context = [each for each in relations if not each.is_cut], context.unlisted()
    if not relations:
        return 1
    shuffles = ([each.shuffled(context.random) for each in relations] for _ in range(_SHUFFLES))
    nulls = [Embeddings(each, context).spectra(2)[:, 0] for each in shuffles]
    deviations = np.std(nulls, axis=0, ddof=1) + FIT_ROUNDING  # a complete network has no swaps
    bounds = np.mean(nulls, axis=0) + _SHUFFLED_DEVIATIONS * deviations
    embeddings = Embeddings(relations, context)
    # Rough eigenvalues compare only if they were found alike.
    is_beyond = embeddings.spectra(2)[:, 0] > bounds
    if not is_beyond.any():
        return 1
    attracting, repelling, any_kind = is_beyond * (bounds < embeddings.spectra(most).T).sum(axis=0)
    return min(1 + int(max(attracting + repelling, any_kind)), most)
