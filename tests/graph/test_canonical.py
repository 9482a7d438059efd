from itertools import permutations
from math import factorial

import numpy as np
from hypothesis import given, settings

from invariantc.graph.canonical import canonical_form
from tests.helpers import seeds

SYMMETRIES = {"S": (0, 0, 0), "P": (0, 1, 0), "M": (0, 1)}


def random_network(rng):
    names = rng.choice(list(SYMMETRIES), rng.integers(1, 5))
    return [(str(n), tuple(rng.integers(4, size=len(SYMMETRIES[n])).tolist())) for n in names]


def written(factors, names):
    return sorted(
        (name, sorted(zip(SYMMETRIES[name], (names[label] for label in labels))))
        for name, labels in factors
    )


@settings(max_examples=300)
@given(seeds)
def test_networks_with_shared_labels_and_symmetries_against_every_relabelling(seed):
    rng = np.random.default_rng(seed)
    factors = random_network(rng)
    form = canonical_form(factors, None, SYMMETRIES)
    labels = sorted(form.labels)
    images = [written(factors, dict(zip(labels, order))) for order in permutations(labels)]
    reorderings = sum(list(order) == images[0] for order in permutations(images[0]))
    assert form.automorphisms == images.count(images[0]) * reorderings

    names = rng.permutation(4).tolist()
    other = [(name, tuple(names[k] for k in labels)) for name, labels in reversed(factors)]
    other_form = canonical_form(other, None, SYMMETRIES)
    assert other_form.codes == form.codes
    assert written(factors, dict(zip(form.labels, other_form.labels))) == written(other, range(4))


def test_a_huge_group_is_counted_without_listing_it():
    labels = tuple(range(14))
    form = canonical_form([("T", labels), ("T", labels)], None, {"T": (0,) * 14})
    assert form.automorphisms == 2 * factorial(14)
