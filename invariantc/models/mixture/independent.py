"""Channels that others determine. They have no noise of their own, so no density includes them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.arrays.system.blas import gram_matrix
from invariantc.models.samples import Centred

# Of a channel's spread. What is left of it below this is taken for rounding in float64: the
# covariances that are fitted resolve variances down to about its square.
_RESOLVED = 1e-9


def independent_columns(centred: Floats, rounding: Floats | float = 0.0) -> NDArray[np.intp]:
    """Columns that span all, of which none is zero or a multiple of an earlier one.

    Where there are too few different rows to show other relations, only those are left out.

    Parameters
    ----------
    rounding
        For each column, the error of an entry.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).standard_normal((2, 9))
    >>> independent_columns(np.column_stack([a, 0 * a, -3 * a, b, a + b])).tolist()
    [0, 3]
    """
    if _are_clearly_independent(centred, rounding):
        return np.arange(centred.shape[1])
    peaks = np.abs(centred).max(axis=0)
    places = np.flatnonzero(peaks > 0)
    units = centred[:, places] / peaks[places]
    units /= (norms := np.linalg.norm(units, axis=0))
    errors = np.broadcast_to(rounding, peaks.shape)[places] / peaks[places] / norms
    errors = np.maximum(errors * np.sqrt(len(units)), _RESOLVED)
    if len(units) > len(places) + 1:
        kept = _spanning(np.asarray(np.linalg.qr(units, mode="r")), errors)
        if len(kept) == len(places) or len(np.unique(units[:, kept], axis=0)) > len(kept) + 1:
            return places[kept]
    return places[_without_multiples(units, errors)]


def _are_clearly_independent(centred: Floats, rounding: Floats | float) -> bool:
    """Whether their Gram matrix stays positive definite with far more than rounding taken off."""
    length, size = centred.shape
    if length <= size:
        return False
    gram = gram_matrix(centred.T)
    gram.flat[:: size + 1] -= size * (FIT_ROUNDING * gram.diagonal() + length * rounding**2)
    return not dpotrf(gram)[1]


def _spanning(units: Floats, errors: Floats) -> NDArray[np.intp]:
    """By Gram–Schmidt, which keeps the earlier columns. Edits ``units``."""
    kept: list[int] = []
    errors = errors.copy()
    for column in range(units.shape[1]):
        norm = np.linalg.norm(own := units[:, column])
        if norm > errors[column] or not kept:
            kept.append(column)
            parts = own @ units[:, column + 1 :] / norm**2
            units[:, column + 1 :] -= np.outer(own, parts)
            errors[column + 1 :] = np.hypot(errors[column + 1 :], parts * errors[column])
    return np.array(kept)


def _without_multiples(units: Floats, errors: Floats) -> NDArray[np.intp]:
    """Multiples are neighbours once sorted by the size of any projection."""
    probe = np.random.default_rng(0).standard_normal(len(units)) @ units
    order = np.argsort(np.abs(probe))
    aligned = (units * np.sign(probe))[:, order]
    is_new = np.linalg.norm(np.diff(aligned), axis=0) > errors[order][1:] + errors[order][:-1]
    return np.sort(np.minimum.reduceat(order, np.flatnonzero([True, *is_new])))


def regressed(dependent: Floats, independent: Floats, rows: Floats) -> Floats:
    """What the centred columns ``dependent`` are where the ``independent`` ones are ``rows``."""
    scales = np.abs(independent).max(axis=0)
    values: Floats = rows / scales @ np.linalg.lstsq(independent / scales, dependent)[0]
    return values


def independent_slices(data: Centred) -> list[NDArray[np.intp]]:
    """For each mode of a sample, the slices that vary and are no linear function of others."""
    axes = range(1, data.deviations.ndim)
    return [independent_columns(_fibres(data.deviations, axis)) for axis in axes]


def with_all_slices(means: Floats, centred: Floats, slices: Sequence[NDArray[np.intp]]) -> Floats:
    """Means of these slices of the samples, with the others that follow from them."""
    for axis, kept in enumerate(slices, 1):
        if len(kept) < centred.shape[axis]:
            fibres, own = _fibres(centred, axis), np.moveaxis(means, axis, -1)
            whole = regressed(fibres, fibres[:, kept], own)
            whole[..., kept] = own
            means = np.moveaxis(whole, -1, axis)
    return means


def _fibres(samples: Floats, axis: int) -> Floats:
    return np.moveaxis(samples, axis, -1).reshape(-1, samples.shape[axis])
