"""The noise edge: the largest component that independent noise of unit variance has."""

from collections.abc import Iterable
from math import sqrt

_TRACY_WIDOM = 3.3  # the 99.9% point of the Tracy-Widom law of real matrices, 3.27, rounded up


def noise_edge(sizes: Iterable[float], deviations: float = 0.0) -> float:
    """The sum of the roots of the sizes: a bound on the mean spectral norm of Gaussian noise.

    For a matrix it is the edge of the Marchenko-Pastur law. The norm is 1-Lipschitz, so it passes
    the bound by t ``deviations`` with a chance below exp(-t²/2).

    Examples
    --------
    >>> noise_edge([100, 100, 100]), noise_edge([16, 9], deviations=2)
    (30.0, 9.0)
    """
    return sum(map(sqrt, sizes)) + deviations


def tracy_widom_edge(rows: int, columns: int) -> float:
    """The singular value that a matrix of noise exceeds once in a thousand times.

    The centring and scaling are those of Johnstone (2001).
    """
    edge = noise_edge([rows, columns])
    return sqrt(edge**2 + _TRACY_WIDOM * edge * (rows**-0.5 + columns**-0.5) ** (1 / 3))
