"""Slices that are zero or repeat another. They add nothing to a rank, but spoil its tests.

Those tests take the noise to be independent, and of one size.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from invariantc.runtime.arrays import Floats


def distinct_slices(slices: Floats) -> NDArray[np.intp]:
    """The places along axis 0 of those that are not zero, and are the first of their kind.

    Examples
    --------
    >>> distinct_slices(np.array([[1.0, 2], [0, 0], [2, 1], [1, 2]]))
    array([0, 2])
    """
    firsts: dict[bytes, int] = {}
    for place, each in enumerate(slices):
        if each.any():  # the sum turns -0.0 into 0.0
            firsts.setdefault(blake2b((each + 0.0).tobytes()).digest(), place)
    return np.fromiter(firsts.values(), np.intp)


def index_past_repeats(tensor: Floats, modes: Iterable[int]) -> tuple[NDArray[np.intp], ...] | None:
    """An index that leaves out the zero and repeated slices of these modes, if there are any.

    Where they are half of a mode, or the rest is mostly zero, they are a pattern, and stay.
    """
    kept = [np.arange(size) for size in tensor.shape]
    for mode in modes:
        slices = np.moveaxis(tensor, mode, 0)
        corners = slices.flat[:: slices.size // len(slices)]  # these mostly differ already
        if not corners.all() or len(np.unique(corners)) < len(corners):
            places = distinct_slices(slices)
            kept[mode] = places if 2 * len(places) > len(slices) else kept[mode]
    if tuple(map(len, kept)) == tensor.shape:
        return None
    rest = tensor[index := np.ix_(*kept)]
    return index if 2 * np.count_nonzero(rest) > rest.size else None
