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


def _mixed(rng, factors, shape):
    """Each column of factors times an outer product of its own, with entries of size 1."""
    terms = [reduce(np.multiply.outer, map(rng.standard_normal, shape)) for _ in factors.T]
    return np.tensordot(factors, terms, 1)


def _entrywise(rng, steps, shape, low, high):
    persistences = rng.uniform(low, high, np.prod(shape))
    return autoregressive(rng, steps, persistences).reshape(steps, *shape)


def hourly_weather(rng, steps, shape):
    """A daily cycle whose phase varies, fronts that all entries share, and local persistence."""
    angles = np.add.outer(2 * np.pi * np.arange(steps) / 24, rng.normal(0, 0.4, shape))
    cycle = rng.uniform(1, 3, shape) * (np.sin(angles) + 0.3 * np.sin(2 * angles + 1))
    fronts = _mixed(rng, 2 * autoregressive(rng, steps, [0.98, 0.97]), shape)
    return 10 + cycle + fronts + _entrywise(rng, steps, shape, 0.85, 0.98)


def _with_factors(rng, steps, shape):
    return cp_series(rng, steps, shape, [8, 6])[0]


def _sloping(rng, steps, shape, size):
    return np.multiply.outer(np.arange(steps), rng.normal(0, size, shape))


def _unlike(rng, steps, shape):
    """White noise, random walks and alternating entries, of very different sizes."""
    kinds = [noise(rng, steps, shape), noise(rng, steps, shape).cumsum(0)]
    kinds.append(_entrywise(rng, steps, shape, -0.9, -0.5))
    return np.choose(rng.integers(3, size=shape), kinds) * rng.lognormal(0, 1, shape)


# Each takes a generator, the steps and a shape. The first three are the estimators' own models.
KINDS = {
    "Tucker factors": lambda r, n, s: tucker_series(r, n, s, [2] * len(s), 4, None, 0.3)[0],
    "CP factors": _with_factors,
    "tensor autoregression": lambda r, n, s: driven(
        stable_coefficients(r, s, [0.9]), noise(r, n, s, 0.3)
    ),
    "white noise": lambda r, n, s: noise(r, n, s, 0.3),
    "persistent remainder": lambda r, n, s: (
        _with_factors(r, n, s) + 2 * _entrywise(r, n, s, 0.5, 0.95)
    ),
    "linear trends": lambda r, n, s: _with_factors(r, n, s) + _sloping(r, n, s, 0.1),
    "random walks": lambda r, n, s: noise(r, n, s, 0.3).cumsum(0),
    "random walks with drift": lambda r, n, s: noise(r, n, s).cumsum(0) + _sloping(r, n, s, 0.5),
    "factors with unit roots": lambda r, n, s: (
        _mixed(r, r.standard_normal((n, 2)).cumsum(0), s) + noise(r, n, s)
    ),
    "smooth trends": lambda r, n, s: _entrywise(r, n, s, 0.7, 0.95).cumsum(0),
    "daily cycle": hourly_weather,
    "unlike entries": _unlike,
    "heavy tails": lambda r, n, s: _with_factors(r, n, s) + r.standard_t(3, (n, *s)),
}


def with_gaps(rng, series, part=0.1):
    """With NaN at scattered entries, at a few whole steps, and over a stretch of one slice."""
    holed, steps = np.where(rng.random(series.shape) < part, np.nan, series), len(series)
    holed[rng.choice(steps, steps // 40, replace=False)] = np.nan
    holed[steps // 3 : steps // 2, 0] = np.nan
    return holed
