"""Whether the fibres along a mode are independent, whatever covariance each has."""

import math

import numpy as np

from invariantc.arrays import Floats, Source, energy_of
from invariantc.pca.noise.corner import on_corner
from invariantc.runtime.context import Context

_DEPENDENT = 5  # deviations of a statistic whose tail is at worst a chi-square's
_PAIRED_SLICES, _PAIRED_FIBRES = 64, 256  # that its cosines are of: half a million at most


def independent_fibres(tensor: Source, context: Context) -> set[int]:
    """The modes whose fibres could have independent signs, each with any covariance of its own."""
    return on_corner(
        lambda block: {k for k in range(block.ndim) if _fibre_dependence(block, k) < _DEPENDENT},
        tensor,
        context,
    )


def _fibre_dependence(block: Floats, mode: int) -> float:
    """A pillow on the fibres' directions: two slices' cosine in one fibre times that in another.

    Under independent signs its mean is zero, and its variance the same sum on their squares. The
    cosines of neighbouring fibres are summed too, and the highest score counts.
    """
    fibres = np.moveaxis(block, mode, -1)
    lengths = np.linalg.norm(fibres, axis=-1, keepdims=True)
    fibres, scores = fibres / np.where(lengths > 0, lengths, 1), []
    for paired in range(block.ndim - 1):
        rows = np.moveaxis(fibres, paired, -2)
        scores.append(abs(sign_score(np.vecdot(rows[..., 1:, :], rows[..., :-1, :]))))
        rows = rows[..., :_PAIRED_SLICES, :]
        rows = rows.reshape(-1, *rows.shape[-2:])[:_PAIRED_FIBRES]
        cosines = (rows @ rows.mT)[:, *np.triu_indices(rows.shape[1], 1)]
        squares = np.square(cosines)
        total = energy_of(cosines.sum(0)) - squares.sum()
        variance = 2 * (energy_of(squares.sum(0)) - energy_of(squares))
        scores.append(total / math.sqrt(variance) if variance > 0 else 0)
    return max(scores)


def sign_score(terms: Floats) -> float:
    """Their sum, in its deviations if each had a random sign."""
    return float(terms.sum() / (math.sqrt(energy_of(terms)) or 1))
