"""Samples of noise that is not white, each kind with a mean variance of about 1."""

import numpy as np
from scipy.signal import lfilter


def autoregressive(rng, shape, memory, *axes):
    values = rng.standard_normal(shape)
    for axis in axes:
        first = (slice(None),) * axis + (0,)
        values[first] /= np.sqrt(1 - memory**2)  # so that it starts stationary
        values = lfilter([np.sqrt(1 - memory**2)], [1, -memory], values, axis)
    return values


def uneven(rng, shape, spread, *axes):
    values = rng.standard_normal(shape)
    for axis in axes:
        sizes = [size if k == axis else 1 for k, size in enumerate(shape)]
        values *= rng.lognormal(0, spread, sizes)
    return values / values.std()


NOISES = {
    "white": lambda rng, shape: rng.standard_normal(shape),
    "Student t(3)": lambda rng, shape: rng.standard_t(3, shape) / np.sqrt(3),
    "uneven rows": lambda rng, shape: uneven(rng, shape, 0.5, 1),
    "uneven rows and columns": lambda rng, shape: uneven(rng, shape, 0.3, 1, 2),
    "uneven samples": lambda rng, shape: uneven(rng, shape, 0.5, 0),
    "AR(0.3) rows": lambda rng, shape: autoregressive(rng, shape, 0.3, 1),
    "AR(0.9) rows": lambda rng, shape: autoregressive(rng, shape, 0.9, 1),
    "AR(0.7) rows and columns": lambda rng, shape: autoregressive(rng, shape, 0.7, 1, 2),
    "AR(0.8) samples": lambda rng, shape: autoregressive(rng, shape, 0.8, 0),
}
