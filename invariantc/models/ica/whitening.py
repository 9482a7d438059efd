"""Whitening, which finds the rank of the channels whatever their units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.errors import DataError
from invariantc.models.tables import SampleMatrix
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.spectral import mode_svd

_MOST_NAMED = 8  # channels in a message, which should stay a line or two


@dataclass(frozen=True)
class Whitening:
    """``white = (X - mean) @ forward`` has the identity as its covariance.

    ``white @ backward.T + mean`` is X again, as far as the dimensions that were kept allow.
    """

    white: Floats
    mean: Floats
    forward: Floats
    backward: Floats


def whiten(table: SampleMatrix, count: int | None, context: Context) -> Whitening:
    """Keep the ``count`` directions of most variance, or all in which the data vary.

    Examples
    --------
    >>> twice = np.array([[1.0, 2.0], [2.0, 4.0], [6.0, 12.0]])
    >>> whiten(SampleMatrix(twice, 1e-15), None, Context()).white.shape
    (3, 1)
    """
    (length, width), varying = table.values.shape, table.varying()
    standard = table.values.take(varying, axis=1)
    peaks = np.maximum(standard.max(axis=0), -standard.min(axis=0))
    standard /= (units := np.ldexp(1.0, np.frexp(peaks)[1] - 1))
    mean = table.values[0].copy()
    mean[varying] = units * (centre := standard.mean(axis=0))
    standard -= centre
    standard -= standard.mean(axis=0)  # what rounding left of a large offset
    standard /= (deviations := standard.std(axis=0))

    values, axes = mode_svd(standard, 1, min(length - 1, len(varying)), context)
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
    return Whitening(multiplied(standard, {1: forward}, context, "whitening"), mean, *padded)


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
