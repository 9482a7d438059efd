"""Spectral starts for communities: coordinates for the nodes of a network.

Entries are divided by the roots of their nodes' degrees plus the mean degree, so that neither hubs
nor nodes of low degree take the leading vectors. No one matrix shows every kind of community:

- The sum over all pairs in an edge has the least noise, but effects of opposite sign cancel in it.
  Communities that attract are at the top of its spectrum, and those that repel at the bottom.
- The diagonal-deleted Gram matrix of the unfoldings loses nothing, but needs more edges.
- Regularised HOOI improves either, by projecting the other modes before it unfolds.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import combinations
from operator import mul

import numpy as np

from invariantc.arrays import Floats, SparseTensor
from invariantc.graph.dsl import Index, Tensor, indices
from invariantc.graph.expression import Expression, contract
from invariantc.models.network.relations import Relation, added_up, node_degrees, row_numbers
from invariantc.runtime.context import Context
from invariantc.solvers.eigenpairs import lanczos_eigenpairs, leading_eigenpairs
from invariantc.solvers.multilinear import mode_products
from invariantc.solvers.spectral import mode_svd

_FORMED_UP_TO = 300  # nodes; so small a matrix costs less to form than ARPACK's many products
_EMBEDDING_TOLERANCE = 1e-2  # of ARPACK; k-means needs only rough vectors
_COMPARABLE = 0.7  # of the last top eigenvalue; a bottom one below that is not worth a start
_REGULARISED_SWEEPS = 3  # HOOI gains most in its first few, and Gibbs sampling does the rest
_SETTLED_COSINE = 0.95  # of the largest principal angle of a sweep: 18°
_WIDEST_UNFOLDING = 256  # columns once projected; it is dense, with a row for each node
_LONGEST_ROW = 2  # over the root mean square; a lower cap would distort ordinary nodes

_B, _V = Tensor(2, name="B"), Tensor(2, name="V")
_i, _j, _r = indices("i j r")
_TIMES = contract(_B[_i, _j] * _V[_j, _r], (_i, _r))
_TRANSPOSE_TIMES = contract(_B[_i, _j] * _V[_i, _r], (_j, _r))


@cache
def _projected_unfolding(order: int, slot: int) -> Expression:
    """The edges ``T`` times ``U`` in all slots but one, and ``W`` along the layers."""
    nodes, layer, mix = [Index(f"i{k}") for k in range(order)], Index("l"), Index("p")
    columns = {node: Index(f"r{k}") for k, node in enumerate(nodes) if k != slot}
    matrices = (Tensor(2, name="U")[pair] for pair in columns.items())
    product = Tensor(order + 1)[*nodes, layer] * Tensor(2, name="W")[layer, mix]
    return contract(reduce(mul, matrices, product), (nodes[slot], *columns.values(), mix))


class Embeddings:
    """The spectral coordinates of one network's nodes, all of which have an edge."""

    def __init__(self, relations: Sequence[Relation], context: Context) -> None:
        self._relations, self._context = relations, context
        degrees = node_degrees(relations)
        self._size, self._scales = len(degrees), np.sqrt(degrees.sum() / (degrees + degrees.mean()))
        self._tensors = [self._standardised(relation) for relation in relations]

    def _standardised(self, relation: Relation) -> SparseTensor:
        """Each entry over about its standard deviation, so that all sizes and layers compare."""
        spread = np.sqrt(math.factorial(relation.order) * relation.totals)[relation.layers]
        scales = reduce(mul, (self._scales[member] for member in relation.members))
        shape = (*[self._size] * relation.order, relation.n_layers)
        places = np.column_stack([*relation.members, relation.layers])
        return SparseTensor(places, relation.weights * scales / spread, shape)

    def _product(self, title: str, what: Expression, B: SparseTensor) -> Callable[[Floats], Floats]:
        def apply(V: Floats) -> Floats:
            program = self._context.compile(title, what, {"B": B.spec, "V": V.shape})
            return program.run({"B": B, "V": V})[0]

        return apply

    def _eigenpairs(self, apply: Callable[[Floats], Floats], count: int) -> tuple[Floats, Floats]:
        """The ``count`` largest eigenvalues of a symmetric operator, roughly, and their vectors."""
        size, random = self._size, self._context.random
        if size <= max(_FORMED_UP_TO, 3 * count):
            return leading_eigenpairs(apply(np.eye(size)), count)
        start, width = random.standard_normal(size), min(2 * count + 20, size)
        if found := lanczos_eigenpairs(
            lambda v: apply(v.reshape(-1, 1)), start, count, _EMBEDDING_TOLERANCE, width=width
        ):
            return found
        # ARPACK fails on an operator of very low rank, whose range one step finds.
        basis = np.linalg.qr(apply(random.standard_normal((size, width)))).Q
        values, vectors = leading_eigenpairs(basis.T @ apply(basis), count)
        return values, basis @ vectors

    def starts(self, count: int) -> list[Floats]:
        """``count`` orthonormal columns from each matrix, the strongest first."""
        pairs = self._product("sum over pairs", _TIMES, self._pair_matrix())
        highs, attracting = self._eigenpairs(pairs, count)
        lows, repelling = self._eigenpairs(lambda V: -pairs(V), count - 1)
        found = [attracting]
        if lows[0] > _COMPARABLE * highs[-1]:
            # The first vector only follows the degrees, and belongs to every start.
            found.append(np.hstack([attracting[:, :1], repelling]))
            strongest = np.argsort(-np.append(highs, lows), kind="stable")[:count]
            if 1 < np.count_nonzero(strongest < count) < count:
                found.append(np.hstack([attracting, repelling])[:, strongest])
        if gram := self._diagonal_deleted_gram():
            found.append(self._eigenpairs(gram, count)[1])
        return found

    def spectra(self, count: int) -> Floats:
        """Rows of the ``count - 1`` eigenvalues that so many communities would raise.

        They are those of the sum over pairs from its top and from its bottom, over its norm, and
        those of the Gram matrix, or NaN without it. The first from the top follows the degrees.
        """
        matrix, gram = self._pair_matrix(), self._diagonal_deleted_gram()
        pairs, norm = self._product("sum over pairs", _TIMES, matrix), np.linalg.norm(matrix.values)
        highs = self._eigenpairs(pairs, count)[0][1:] / norm
        lows = self._eigenpairs(lambda V: -pairs(V), count - 1)[0] / norm
        grams = self._eigenpairs(gram, count)[0][1:] if gram else np.full(count - 1, np.nan)
        return np.array([highs, lows, grams])

    def _pair_matrix(self) -> SparseTensor:
        """Each edge shares its weight among a node's partners in it, which keeps the degrees."""
        parts = [
            (first, second, relation.weights / (relation.order - 1))
            for relation in self._relations
            for first, second in combinations(relation.members, 2)
        ]
        firsts, seconds, weights = map(np.concatenate, zip(*parts))
        (rows, columns), weights = added_up([firsts, seconds], weights)
        weights *= self._scales[rows] * self._scales[columns] / weights.sum()
        places = np.column_stack([np.append(rows, columns), np.append(columns, rows)])
        return SparseTensor(places, np.tile(weights, 2), (self._size,) * 2)

    def _diagonal_deleted_gram(self) -> Callable[[Floats], Floats] | None:
        """Its product with a matrix, unless hardly any two edges differ in just one node.

        A plain graph has none either, as its sum over pairs shows as much.
        """
        if [(each.order, each.n_layers) for each in self._relations] == [(2, 1)]:
            return None
        parts, width = [], 0
        for relation, tensor in zip(self._relations, self._tensors):
            members, slots = relation.members, range(relation.order)
            others = zip(*(members[:slot] + members[slot + 1 :] for slot in slots))
            layers = np.tile(relation.layers, relation.order)
            columns = row_numbers([*map(np.concatenate, others), layers])
            shared = np.bincount(columns) > 1  # a column of one entry adds only to the diagonal
            kept, numbers = shared[columns], width + np.cumsum(shared) - 1
            values = np.tile(tensor.values, relation.order)[kept]
            parts.append((np.concatenate(members)[kept], numbers[columns[kept]], values))
            width += int(shared.sum())
        rows, columns, values = map(np.concatenate, zip(*parts))
        if len(rows) < self._size:
            return None
        values /= np.linalg.norm(values)
        unfolding = SparseTensor(np.column_stack([rows, columns]), values, (self._size, width))
        there = self._product("transposed unfolding", _TRANSPOSE_TIMES, unfolding)
        back = self._product("unfolding", _TIMES, unfolding)
        diagonal = np.bincount(rows, values**2, self._size)[:, None]
        batch = max(len(rows) // width, 2**20 // width, 1)

        def apply(V: Floats) -> Floats:
            batches = (V[:, k : k + batch].copy() for k in range(0, V.shape[1], batch))
            return np.hstack([back(there(each)) for each in batches]) - diagonal * V

        return apply

    def regularised_hooi(self, start: Floats) -> Floats | None:
        """After regularised HOOI, or ``None`` if that has nothing to add or would be too wide."""
        count, basis = start.shape[1], start
        tensors = [t for t in self._tensors if count ** (len(t.shape) - 2) <= _WIDEST_UNFOLDING]
        if all(tensor.shape[2:] == (1,) for tensor in tensors):
            return None
        for _ in range(_REGULARISED_SWEEPS):
            # Capping the rows keeps the iteration from settling on a few nodes.
            cap = _LONGEST_ROW * math.sqrt(count / self._size)
            lengths = np.linalg.norm(basis, axis=1, keepdims=True)
            basis = np.linalg.qr(basis * (cap / np.maximum(lengths, cap))).Q
            unfoldings = np.hstack([self._unfolded(tensor, basis) for tensor in tensors])
            right = mode_svd(unfoldings, 1, count, self._context)[1]
            old, basis = basis, np.linalg.qr(unfoldings @ right).Q
            if np.linalg.svd(old.T @ basis, compute_uv=False).min() > _SETTLED_COSINE:
                break
        return basis

    def _unfolded(self, tensor: SparseTensor, basis: Floats) -> Floats:
        order, layers, count = len(tensor.shape) - 1, tensor.shape[-1], basis.shape[1]
        width = min(count + 1, max(_WIDEST_UNFOLDING // count ** (order - 1), 1))
        mix = np.eye(layers) if layers <= width else self._layer_basis(tensor, basis, width)
        products = [_projected_unfolding(order, slot) for slot in range(order)]
        title = f"HOOI on edges of {order}"
        parts = (self._context.evaluate(title, p, T=tensor, U=basis, W=mix) for p in products)
        half = reduce(np.add, parts)
        return _symmetrised(half, range(1, order)).reshape(self._size, -1)

    def _layer_basis(self, tensor: SparseTensor, basis: Floats, width: int) -> Floats:
        order = len(tensor.shape) - 1
        matrices = {f"U{slot}": basis for slot in range(order)}
        product = mode_products(order + 1, tuple(range(order)))
        core = self._context.evaluate("HOOI core", product, T=tensor, **matrices)
        return mode_svd(_symmetrised(core, range(order)), order, width, self._context)[1]


def _symmetrised(half: Floats, modes: range) -> Floats:
    """Averaged over the orders of those modes, since each edge is stored in just one of them."""
    for last in modes[1:]:
        swapped = [np.swapaxes(half, mode, last) for mode in range(modes[0], last + 1)]
        half = reduce(np.add, swapped) / len(swapped)
    return half
