"""Random graphs, and routes to their values that share nothing with the compiler."""

import tracemalloc
from contextlib import contextmanager
from importlib import import_module
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import opt_einsum
from hypothesis import strategies as st

import invariantc as ic
from invariantc.compiler.cost import machine
from invariantc.compiler.dense.selection import select_kernel
from invariantc.runtime.plans import plan_for

CORPUS = sorted((Path(__file__).parents[1] / "graphs").glob("*.toml"))
seeds = st.integers(0, 2**32 - 1)


def text_of(vertices, legs=()):
    return ", ".join(" ".join(labels) for labels in vertices) + " -> " + " ".join(legs)


def random_graph(rng, order, degree, mixed=False):
    degree += (degree * order if mixed else degree) % 2
    slots = np.arange(degree * order).reshape(degree, order)
    labels = np.empty(slots.size, dtype=object)
    for group in [slots.ravel()] if mixed else slots.T:
        for pair in rng.permutation(group).reshape(-1, 2):
            labels[pair] = f"e{pair[0]}"
    return ic.Graph.parse(text_of(labels.reshape(slots.shape)))


def random_unitary_graph(rng, order, pairs):
    return ic.Graph.from_permutations([rng.permutation(pairs) for _ in range(order)])


def melon_ring(degree):
    """Its value is the trace of a power of the Gram matrix of mode 0."""
    pairs = degree // 2
    return ic.Graph.parse(
        ", ".join(f"a{(v + 1) // 2 % pairs} b{v // 2} c{v // 2}" for v in range(degree))
    )


@st.composite
def graphs(draw, max_slots=18, max_cuts=0, mixed=None):
    rng = np.random.default_rng(draw(seeds))
    order = int(rng.choice([2, 3, 3, 3, 4]))
    degree = int(rng.integers(1, max_slots // order + 1))
    graph = random_graph(rng, order, degree, draw(st.booleans()) if mixed is None else mixed)
    for _ in range(draw(st.integers(0, max_cuts))):
        if graph.edges:
            graph = graph.cut(graph.edges[rng.integers(len(graph.edges))])
    return graph


def relabelled(graph, rng, shuffle_slots=False):
    labels = sorted({label for vertex in graph.vertices for label in vertex})
    names = dict(zip(labels, (f"x{k}" for k in rng.permutation(len(labels)))))
    vertices = [[names[k] for k in graph.vertices[v]] for v in rng.permutation(graph.degree)]
    if shuffle_slots:
        vertices = [rng.permutation(vertex) for vertex in vertices]
    return ic.Graph.parse(text_of(vertices, [names[leg] for leg in graph.legs]))


def mode_classes(graph):
    classes = list(range(graph.order))
    for _, first, second in graph.edges:
        old, new = classes[first.slot], classes[second.slot]
        classes = [new if name == old else name for name in classes]
    return classes


def random_shape(graph, rng, largest=4):
    sizes = rng.integers(1, largest + 1, graph.order)
    return tuple(int(sizes[name]) for name in mode_classes(graph))


def einsum(graph, tensor):
    """The graph's value by a general engine: exact, if the tensor is of integers."""
    copies = (tensor.conj() if star else tensor for star in graph.conjugated)
    arguments = [part for pair in zip(copies, graph.vertices) for part in pair]
    return opt_einsum.contract(*arguments, graph.legs, optimize="greedy")


def distinct_by_listing(graph, tensor, classes):
    """The sum over distinct indices, one assignment at a time."""
    modes = {label: slot for vertex in graph.vertices for slot, label in enumerate(vertex)}
    result = np.zeros([tensor.shape[modes[leg]] for leg in graph.legs], dtype=tensor.dtype)
    for values in product(*(range(tensor.shape[slot]) for slot in modes.values())):
        index = dict(zip(modes, values))
        if len({(classes[modes[label]], value) for label, value in index.items()}) == len(index):
            entries = [tensor[tuple(map(index.get, vertex))] for vertex in graph.vertices]
            result[tuple(map(index.get, graph.legs))] += np.prod(entries)
    return result


def least_memory(call):
    """The limit that ``call(memory_limit=...)`` says it needs."""
    try:
        call(memory_limit=1)
    except ic.MemoryLimitError as error:
        return error.least
    raise AssertionError("one byte was enough")


_LOADED_ON_FIRST_USE = (
    *("cotengra", "scipy.ndimage", "scipy.optimize", "scipy.sparse.linalg"),
    *("invariantc.theory.combination", "invariantc.theory.wick.recursion"),
)


def traced_peak(call):
    """What ``call`` returns, and the most bytes that it holds at once."""
    for library in _LOADED_ON_FIRST_USE:  # their own objects are no working memory
        import_module(library)
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def overlaps(planted, found):
    return np.array([abs(u @ v) for u, v in zip(planted, found.vectors, strict=True)])


@contextmanager
def miniature_machine():
    """A model so slow and cramped that tiny tensors get the plans of large ones."""
    figures = {"FLOP": 1e-4, "READ": 1e-4, "EINSUM": 1e-3, "TILE": 30, "LARGE": 120}
    with patch.multiple(machine, **figures):
        try:
            plan_for.cache_clear()
            select_kernel.cache_clear()
            yield
        finally:
            plan_for.cache_clear()
            select_kernel.cache_clear()


def symmetric_integers(rng, shape):
    X = rng.integers(-2, 3, shape)
    return X[tuple(np.sort(np.indices(shape), axis=0))]
