"""How the sum of squares of a low-rank fit divides among its components.

Components that are not orthogonal overlap, so their shares need not add up to 1.
"""

from collections.abc import Sequence

import numpy as np

from invariantc.arrays import Floats
from invariantc.arrays.views import block_product
from invariantc.solvers.multilinear import unfolded
from invariantc.solvers.outer_products import hadamard_gram


def _in_unit_range(array: Floats) -> Floats:
    """Shares do not depend on the unit, and squares may overflow in the user's."""
    return array / (np.abs(array).max(initial=0) or 1)


def component_shares(factors: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Of a sum of outer products: each one's sum of squares, and what the others cannot make of it.

    Examples
    --------
    >>> own, unique = component_shares([np.array([[1.0, 1.0], [0.0, 1.0]]), np.ones((1, 2))])
    >>> own, unique.round(9)
    (array([0.2, 0.4]), array([0.1, 0.2]))
    """
    gram = hadamard_gram([_in_unit_range(factor) for factor in factors])
    own = np.diag(gram) / (gram.sum() or 1)
    norms = np.sqrt(np.where(own > 0, np.diag(gram), 1))
    values, axes = np.linalg.eigh(gram / np.outer(norms, norms))
    inflation = (axes**2 / np.maximum(values, np.finfo(float).eps)).sum(axis=1)
    return own, own / inflation


def column_shares(core: Floats, factors: Sequence[Floats | None]) -> list[Floats | None]:
    """Of a Tucker form: by mode, the sum of squares of each column's part. ``None`` is whole."""
    core = _in_unit_range(core)
    grams = {mode: factor.T @ factor for mode, factor in enumerate(factors) if factor is not None}
    total = (block_product(core, grams) * core).sum() or 1
    shares: list[Floats | None] = [None] * len(factors)
    for mode, gram in grams.items():
        others = block_product(core, {k: each for k, each in grams.items() if k != mode})
        shares[mode] = np.diag(gram) * unfolded(others * core, mode).sum(axis=1) / total
    return shares
