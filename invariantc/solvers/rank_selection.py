"""Choosing a rank or a number of clusters, by forward selection."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

Fit = TypeVar("Fit")


class Candidate(NamedTuple, Generic[Fit]):
    """A fit of the next rank, and the outcome of its test.

    Attributes
    ----------
    is_accepted
        Whether what it adds stands above the noise, or pays for its parameters.
    may_be_masked
        Whether components that are not yet fitted may have passed for noise in that test.
    """

    fit: Fit
    is_accepted: bool
    may_be_masked: bool = False


def forward_selection(first: Fit, candidates: Iterable[Candidate[Fit]], patience: int = 1) -> Fit:
    """The last accepted fit, or ``first`` if there is none.

    The search ends at the ``patience``-th rejection in a row, or at the first from there on that
    cannot be due to masking. Give a generator, and no later candidate is computed.

    Examples
    --------
    >>> values = [9.0, 7.0, 1.0, 6.0]
    >>> tests = [Candidate(rank, value > 5) for rank, value in enumerate(values, 1)]
    >>> forward_selection(0, tests), forward_selection(0, tests, patience=2)
    (2, 4)
    """
    kept, rejections = first, 0
    for fit, is_accepted, may_be_masked in candidates:
        kept, rejections = (fit, 0) if is_accepted else (kept, rejections + 1)
        if rejections >= patience and not may_be_masked:
            break
    return kept
