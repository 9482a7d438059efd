"""Whitening, which finds the rank of the channels whatever their units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.errors import DataError
from invariantc.models.tables import SampleMatrix
from invariantc.runtime.context import Context
from invariantc.runtime.jit import compiled_sums
from invariantc.solvers.spectral import mode_svd

_TRANSPOSED_AT_ONCE = 2**14  # entries: 128 kB, which fits the second cache of any processor
_MOST_NAMED = 8  # channels in a message, which should stay a line or two


@dataclass(frozen=True)
class Whitening:
    """``white.T = (X - mean) @ forward`` has the identity as its covariance.

    ``white.T @ backward.T + mean`` is X again, as far as the dimensions that were kept allow.
    """

    white: Floats
    mean: Floats
    forward: Floats
    backward: Floats
    spread: float
    """The root of the channels' total variance."""


def whiten(table: SampleMatrix, count: int | None, context: Context) -> Whitening:
    """Keep the ``count`` directions of most variance, or all in which the data vary.

    Examples
    --------
    >>> twice = np.array([[1.0, 2.0], [2.0, 4.0], [6.0, 12.0]])
    >>> whiten(SampleMatrix(twice, 1e-15), None, Context()).white.shape
    (1, 3)
    """
    (length, width), standard = table.values.shape, _by_channel(table.values)
    ends = np.array([standard.min(axis=1), standard.max(axis=1)])
    varying, mean = table._replace(values=ends).varying(), table.values[0].copy()
    standard = standard[varying] if len(varying) < width else standard
    units = np.ldexp(1.0, np.frexp(np.abs(ends[:, varying]).max(axis=0))[1] - 1)
    centre, deviations = np.empty((2, len(varying)))
    _standardise(standard, units, centre, deviations)
    mean[varying] = units * centre

    values, axes = mode_svd(standard, 0, min(length - 1, len(varying)), context)
    values /= np.sqrt(length)
    # Entries were rounded in proportion to their size, which includes the offset.
    roundings = table.rounding * np.hypot(1, centre / deviations)
    is_real = values > np.linalg.norm(roundings[:, None] * axes, axis=0)
    is_real &= values > STEP_ROUNDING * values[0]  # what the decomposition itself can resolve
    is_real[0] = True
    if count is not None and count > is_real.sum():
        raise DataError(_why_too_few(count, table, varying, axes[:, is_real]))

    scales = (units * deviations)[:, None]
    forward, backward = axes[:, is_real] / values[is_real], axes[:, is_real] * values[is_real]
    if count is not None and count < is_real.sum():
        leading = np.linalg.svd(backward * (scales / scales.max()), full_matrices=False)[2][:count]
        forward, backward = forward @ leading.T, backward @ leading.T
    padded = np.zeros((2, width, forward.shape[1]))
    padded[:, varying] = forward / scales, backward * scales
    spread = float(np.hypot.reduce(scales[:, 0]))
    return Whitening(forward.T @ standard, mean, padded[0], padded[1], spread)


def _by_channel(samples: Floats) -> Floats:
    """A copy with a row for each channel, made in blocks that stay in the cache."""
    rows, step = np.empty(samples.shape[::-1]), _TRANSPOSED_AT_ONCE // samples.shape[1] + 8
    for start in range(0, len(samples), step):
        rows[:, start : start + step] = samples[start : start + step].T
    return rows


@compiled_sums
def _standardise(rows: Floats, units: Floats, centres: Floats, deviations: Floats) -> None:
    """In place. Each row's mean and deviation are given in its unit, where nothing overflows."""
    length = rows.shape[1]
    for row in range(len(rows)):
        values, unit, centre, rest, squares = rows[row], units[row], 0.0, 0.0, 0.0
        for k in range(length):
            values[k] /= unit
            centre += values[k]
        centre /= length
        for k in range(length):
            values[k] -= centre
        for k in range(length):  # the rest is what rounding left of a large offset
            rest, squares = rest + values[k], squares + values[k] * values[k]
        rest /= length
        centres[row], deviations[row] = centre, np.sqrt(squares / length - rest * rest)
        scale = 1 / deviations[row]
        for k in range(length):
            values[k] = (values[k] - rest) * scale


def _why_too_few(count: int, table: SampleMatrix, varying: NDArray[np.intp], span: Floats) -> str:
    (length, width), rank = table.values.shape, span.shape[1]
    causes = [f"X has only {width} channels"] * (count > width)
    if constant := sorted(set(range(width)) - set(varying.tolist())):
        causes.append(f"channels {_listed(constant)} are constant")
    if rank == length - 1:
        causes.append(f"there are only {length} samples")
    elif rank < len(varying):
        # A channel that no others determine lies wholly within the span.
        tied = varying[np.square(span).sum(axis=1) < 1 - 1e-6].tolist()
        causes.append(f"channels {_listed(tied)} are duplicates or combinations of each other")
    return (
        f"n_components={count} is more than the rank {rank} of the data: {', and '.join(causes)}. "
        f"Use at most {rank}, or None."
    )


def _listed(channels: list[int]) -> str:
    return f"[{', '.join(map(str, channels[:_MOST_NAMED]))}{', …' * (len(channels) > _MOST_NAMED)}]"
