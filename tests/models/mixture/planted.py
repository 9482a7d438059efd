"""Planted clusters that break one assumption of a mixture at a time. Each gives data and labels."""

from functools import partial

import numpy as np
from sklearn.preprocessing import scale

from tests.models.planted_samples import clustered


def vectors(rng, change=None, count=3, size=10, length=600, norm=5.0):
    """Round clusters on the axes; ``change`` is given their centres and their noise."""
    labels = rng.integers(count, size=length)
    centres, noise = norm * np.eye(count, size)[labels], rng.standard_normal((length, size))
    return change(rng, centres, noise, labels) if change else centres + noise, labels


def matrices(rng, change=None, count=2, shape=(10, 12), length=200, norm=7.0):
    """The same around centres of rank 1."""
    X, centres, labels = clustered(rng, shape, count, 1, length, norm)
    return change(rng, centres[labels], X - centres[labels], labels) if change else X, labels


def mapped(transform):
    return lambda rng, centres, noise, _: transform(rng, centres + noise)


def noisy(transform):
    return lambda rng, centres, noise, _: centres + transform(rng, noise)


def _turned(rng, X, outputs=None):
    return X @ rng.standard_normal((X.shape[1], outputs or X.shape[1]))


def _own_shapes(rng, centres, noise, labels):
    maps = rng.standard_normal((3, 10, 10)) / np.sqrt(10)
    return centres + np.einsum("si,sij->sj", noise, maps[labels])


def _own_sizes(rng, centres, noise, labels):
    return centres + (noise.T * np.array([0.5, 1.5, 1])[labels]).T


def _autoregression(size, correlation):
    return np.linalg.cholesky(correlation ** abs(np.subtract.outer(*[np.arange(size)] * 2)))


def _varying_pattern(rng, Z):
    pattern = rng.standard_normal(Z.shape[1:])
    return Z + np.multiply.outer(rng.standard_normal(len(Z)), 3 * pattern / np.linalg.norm(pattern))


_MULTIPLE = mapped(lambda _, X: np.concatenate([X, 3 * X[:, :1]], axis=1))
_STUDENT = noisy(lambda rng, Z: rng.standard_t(4, Z.shape) / np.sqrt(2))
_ROWS = np.geomspace(0.3, 3, 10)[:, None]

VECTORS = {
    name: partial(vectors, change=change)
    for name, change in {
        "round": None,
        "standardised": mapped(lambda _, X: scale(X)),
        "one feature tripled": mapped(lambda _, X: X * [3, *[1] * 9]),
        "units from 1e-4 to 1e4": mapped(lambda _, X: X * np.geomspace(1e-4, 1e4, 10)),
        "a random linear map": mapped(_turned),
        "whitened": mapped(lambda _, X: np.linalg.svd(X - X.mean(axis=0), False)[0]),
        "mapped to 25 features": mapped(partial(_turned, outputs=25)),
        "a multiple of a feature": _MULTIPLE,
        "own sizes, mapped": lambda rng, *parts: _turned(rng, _own_sizes(rng, *parts)),
        "own shapes": _own_shapes,
        "rounded to integers": mapped(lambda _, X: (X / 1.5).round()),
        "Student t(4)": _STUDENT,
        "skewed": noisy(lambda rng, Z: (rng.gamma(4, size=Z.shape) - 4) / 2),
    }.items()
} | {
    "two, mapped": partial(vectors, change=mapped(_turned), count=2),
    "six in 30 features, mapped": partial(
        vectors, change=mapped(_turned), count=6, size=30, length=1500
    ),
    "100 features, 80 samples, mapped": partial(
        vectors, change=mapped(_turned), size=100, length=80, norm=8.0
    ),
    "300 features, standardised": partial(
        vectors,
        change=lambda rng, centres, noise, _: scale(_turned(rng, centres) / 8 + noise),
        size=300,
        length=120,
    ),
}

MATRICES = {
    name: partial(matrices, change=change)
    for name, change in {
        "white": None,
        "uneven rows": noisy(lambda _, Z: Z * _ROWS),
        "correlated rows": noisy(lambda _, Z: _autoregression(10, 0.8) @ Z),
        "correlated columns": noisy(lambda _, Z: Z @ _autoregression(12, 0.9).T),
        "uneven rows, correlated columns": noisy(
            lambda _, Z: _ROWS * Z @ _autoregression(12, 0.7).T
        ),
        "a multiple of a row": _MULTIPLE,
        "uneven entries": noisy(lambda rng, Z: Z * np.exp(rng.normal(0, 0.4, Z.shape[1:]))),
        "a pattern of varying strength": noisy(_varying_pattern),
        "own sizes": _own_sizes,
        "Student t(4)": _STUDENT,
    }.items()
} | {
    "weak, 30 × 30": partial(matrices, count=3, shape=(30, 30), length=300, norm=3.0),
    "order 3, uneven rows": partial(
        matrices, change=noisy(lambda _, Z: Z * _ROWS[:, None]), shape=(10, 5, 6), length=100
    ),
}
