"""Mixtures of a given number of components, and the choice of it, beside ``GaussianMixture``."""

import warnings
from functools import partial

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from invariantc.models import LowRankMixture, MomentMixture
from tests.benchmarks.headline.other_models import race
from tests.benchmarks.mixtures import REAL_MATRICES, bundled, gaussian_mixture
from tests.benchmarks.timing import turns
from tests.models.mixture.planted import MATRICES

PEERS_FORMS = {"spherical": "spherical", "diagonal": "diag", "shared": "tied", "full": "full"}


def planted(length, size, count, distance, covariance, seed):
    """Clusters of that form and of uneven weights, about ``distance`` deviations apart."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(count, length, p=rng.dirichlet(np.full(count, 10)))
    means = distance * rng.standard_normal((count, size)) / np.sqrt(2 * size)
    X = rng.standard_normal((length, size))
    for k in range(count if covariance in ("full", "auto") else 0):
        X[labels == k] @= np.eye(size) + rng.standard_normal((size, size)) / np.sqrt(4 * size)
    X += means[labels]
    if covariance == "diagonal":
        return X * rng.uniform(0.5, 2, size)
    return X @ (np.eye(size) + 1 / size) if covariance == "shared" else X


def fits(draw, count, covariance, seed):
    """Both have their other defaults. The peer's default covariance is the full one."""
    X = draw(seed)
    ours = MomentMixture(count, covariance=covariance, random_state=seed)
    form = PEERS_FORMS.get(covariance, "full")
    peer = GaussianMixture(count, covariance_type=form, random_state=seed)
    return [partial(model.fit, X) for model in (ours, peer)], lambda model: model.bic(X) / len(X)


def vector_races():
    """The accuracy is BIC, since the two may fit different numbers of parameters.

    On the digits it does not compare them: the peer's density peaks on constant and tied pixels.
    """
    for case in [
        (100, 2, 2, 4, "auto"),
        (300, 4, 3, 6, "spherical"),
        (1000, 3, 4, 3, "auto"),
        (5000, 10, 5, 6, "auto"),
        (5000, 10, 5, 3, "full"),
        (5000, 2, 8, 12, "full"),
        (2000, 500, 4, 8, "diagonal"),
        (10_000, 20, 30, 10, "spherical"),
        (20_000, 50, 10, 8, "spherical"),
        (20_000, 30, 6, 6, "shared"),
        (100_000, 3, 5, 4, "auto"),
        (100_000, 20, 8, 8, "auto"),
    ]:
        length, size, count, distance, covariance = case
        pairs = partial(fits, partial(planted, *case), count, covariance)
        name = f"Mixture of {count}, {covariance}, {length:,} × {size}, {distance} apart"
        yield name, *race(pairs, "BIC a sample", 5 if length * size <= 50_000 else 2)
    for name, count in ("iris", 3), ("wine", 3), ("breast_cancer", 2), ("digits", 10):
        pairs = partial(fits, lambda _, name=name: bundled(name)[0], count, "auto")
        yield f"Mixture of {count}, {name.replace('_', ' ')}", *race(pairs, "BIC a sample", 3)


def matrix_fits(draw, seed):
    """The peer has flat samples, and like ours one covariance for all clusters."""
    X, labels = draw(np.random.default_rng(seed))
    count, flat = len(set(labels)), X.reshape(len(X), -1)
    ours = partial(LowRankMixture(count, random_state=seed).fit_predict, X)
    peer = GaussianMixture(count, covariance_type="tied", random_state=seed)
    return [ours, partial(peer.fit_predict, flat)], partial(adjusted_rand_score, labels)


def races():
    yield from vector_races()
    for name in "white", "weak, 30 × 30", "images of 2, 3, 4, 6":
        pairs = partial(matrix_fits, (MATRICES | REAL_MATRICES)[name])
        yield f"Low-rank mixture, {name}", *race(pairs, "adjusted Rand index", 3)


def chosen_number():
    X = planted(2000, 10, 4, 6, "full", seed=0)
    calls = {
        "ours": MomentMixture().fit,
        "peer": partial(gaussian_mixture, counts=range(1, 9), seed=0),
    }
    with warnings.catch_warnings(action="ignore"):
        times = turns({name: partial(call, X) for name, call in calls.items()}, 2)[0]
    yield (
        "`GaussianMixture` with BIC up to 8 components over `MomentMixture()`, on 2,000 × 10",
        "1×",
        f"{times['peer'] / times['ours']:.1f}×",
    )


SECTIONS = [chosen_number]
