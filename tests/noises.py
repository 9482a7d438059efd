"""Kinds of pure noise, none of which ``detect`` should call a signal."""

from itertools import permutations

import numpy as np


def gaussian(rng, shape):
    return rng.standard_normal(shape)


def uneven(rng, shape):
    scales = np.exp(rng.standard_normal(shape[0]))
    return gaussian(rng, shape) * scales.reshape(-1, *[1] * (len(shape) - 1))


def symmetrize(tensor):
    orders = list(permutations(range(tensor.ndim)))
    return sum(tensor.transpose(order) for order in orders) / len(orders)


def partly_symmetric(rng, shape):
    noise = gaussian(rng, shape)
    return (noise + noise.swapaxes(0, 1)) / 2


def centre(tensor, mode):
    return tensor - tensor.mean(mode, keepdims=True)


def standardise(tensor, mode):
    return centre(tensor, mode) / tensor.std(mode, keepdims=True)


def standardised(rng, shape):
    return np.round(standardise(gaussian(rng, shape), 0), 2)


def with_outlier(rng, shape):
    noise = gaussian(rng, shape)
    noise.flat[rng.integers(noise.size)] = 1e9
    return noise


NOISES = {
    "Gaussian": gaussian,
    "Student t(3)": lambda rng, shape: rng.standard_t(3, shape),
    "Laplace": lambda rng, shape: rng.laplace(size=shape),
    "centred exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "slices of different scales": uneven,
    "one entry of 1e9": with_outlier,
    "90% missing": lambda rng, shape: np.where(
        rng.random(shape) < 0.9, np.nan, gaussian(rng, shape)
    ),
    "symmetric": lambda rng, shape: symmetrize(gaussian(rng, shape)),
    "symmetric in two modes": partly_symmetric,
    "uneven, centred along two modes": lambda rng, shape: centre(centre(uneven(rng, shape), 0), 2),
    "symmetric, then standardised": lambda rng, shape: standardise(partly_symmetric(rng, shape), 0),
    "centred, then 25% missing": lambda rng, shape: np.where(
        rng.random(shape) < 0.25, np.nan, centre(gaussian(rng, shape), 1)
    ),
    "standardised and rounded": standardised,
}
