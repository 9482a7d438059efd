"""Series of tensors with known dynamics, and the Fama-French portfolios."""

from functools import reduce
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

SHARED = Path(__file__).parents[3] / "shared"
PORTFOLIOS = SHARED / "data" / "fama_french_10x10.csv"
REFERENCE = SHARED / "reference" / "fama_french.json"


def portfolios():
    """Monthly returns by size and book-to-market."""
    table = np.loadtxt(PORTFOLIOS, delimiter=",", skiprows=1)
    return table[:, 2:].reshape(-1, 10, 10).transpose(0, 2, 1)


def times(series, matrices):
    for mode, matrix in enumerate(matrices, 1):
        series = np.moveaxis(np.tensordot(series, matrix, (mode, 1)), -1, mode)
    return series


def autoregressive(rng, steps, persistences):
    """A column of variance 1 for each persistence."""
    columns = [
        lfilter([np.sqrt(1 - each**2)], [1, -each], rng.standard_normal(steps + 50))[50:]
        for each in persistences
    ]
    return np.column_stack(columns)


def noise(rng, steps, shape, correlation=0.0):
    """White in time, with that correlation between the slices of each mode."""
    roots = [np.linalg.cholesky(correlation + (1 - correlation) * np.eye(d)) for d in shape]
    return times(rng.standard_normal((steps, *shape)), roots)


def tucker_series(rng, steps, shape, ranks, strength, persistences=None, correlation=0.0):
    loadings = [np.linalg.qr(rng.standard_normal(pair))[0] for pair in zip(shape, ranks)]
    if persistences is None:
        persistences = rng.uniform(0.6, 0.9, np.prod(ranks))
    factors = strength * autoregressive(rng, steps, persistences).reshape(steps, *ranks)
    return times(factors, loadings) + noise(rng, steps, shape, correlation), loadings


def cp_series(rng, steps, shape, strengths, overlap=0.0, correlation=0.0):
    loadings = [rng.standard_normal((size, len(strengths))) for size in shape]
    loadings = [each + overlap * each[:, :1] for each in loadings]
    loadings = [each / np.linalg.norm(each, axis=0) for each in loadings]
    persistences = np.resize([0.8, -0.7], len(strengths))
    factors = autoregressive(rng, steps, persistences) * strengths
    terms = [reduce(np.multiply.outer, columns) for columns in zip(*(x.T for x in loadings))]
    return np.tensordot(factors, terms, 1) + noise(rng, steps, shape, correlation), loadings


def stable_coefficients(rng, shape, radii):
    """Scaled and signed as ``TensorAR.coef_``, with a spectral norm for each lag."""
    coefficients = []
    for radius in radii:
        matrices = [np.linalg.qr(rng.standard_normal((d, d)))[0] + 0.5 * np.eye(d) for d in shape]
        matrices = [each / np.linalg.norm(each) * np.sign(each.trace()) for each in matrices]
        matrices[-1] *= radius / np.prod([np.linalg.norm(each, 2) for each in matrices])
        coefficients.append(matrices)
    return coefficients


def driven(coefficients, shocks):
    rows = shocks.reshape(len(shocks), -1).copy()
    products = [reduce(np.kron, matrices) for matrices in coefficients]
    for step in range(len(products), len(rows)):
        rows[step] += sum(each @ rows[step - lag] for lag, each in enumerate(products, 1))
    return rows.reshape(shocks.shape)


def distance(first, second):
    """The sine of the largest angle between the spans of orthonormal columns."""
    return np.linalg.norm(first - second @ (second.T @ first), 2)
