"""A schedule without a search, for a small contraction that would not repay one.

It follows opt_einsum's greedy path, with a matrix product for each step. Steps are shared only if
they are written alike, which needs no canonical form.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from itertools import count
from math import prod

from opt_einsum.paths import ssa_greedy_optimize

from invariantc.compiler.cost import machine
from invariantc.compiler.ir.kernels import Kernel, Labels, Matmul, einsum_kernel
from invariantc.compiler.ir.schedule import Compute, Ref, Schedule, Stage
from invariantc.compiler.ir.spec import TensorSpec, label_sizes
from invariantc.graph.expression import Term

_SEARCH = 3e-5  # seconds, times the square of the factors: about a third of what a search takes


def greedy_schedule(term: Term, specs: Mapping[str, TensorSpec]) -> Schedule | None:
    """For a plain product of dense real arrays, unless it has enough work to be worth a search."""
    sizes = label_sizes(term, {name: spec.shape for name, spec in specs.items()})
    is_plain = term.coefficient == 1 and len(sizes.keys() & term.out) == len(term.out)
    if not is_plain or len(term.factors) < 2:
        return None
    builder, names = _Builder(term, sizes, len(specs)), list(specs)
    refs = [
        builder.reduced(Ref(names.index(name), labels, specs[name].shape))
        for name, labels in term.factors
    ]
    for first, second in _path(refs, term.out, sizes):
        refs.append(builder.joined(refs[first], refs[second]))
        if builder.seconds > _SEARCH * len(term.factors) ** 2:
            return None
    return Schedule(tuple(names), tuple(builder.stages), ((refs[-1], term.out),), ())


def _path(refs: list[Ref], out: Labels, sizes: dict[str, int]) -> list[tuple[int, ...]]:
    """Labels go by number, since the order of a set of strings differs between processes."""
    if len(refs) == 2:
        return [(0, 1)]
    number = dict(zip(sizes, count()))
    inputs, output = [frozenset(map(number.get, r.labels)) for r in refs], map(number.get, out)
    numbered = dict(enumerate(sizes.values()))
    return list(ssa_greedy_optimize(inputs, frozenset(output), numbered))


class _Builder:
    def __init__(self, term: Term, sizes: dict[str, int], operands: int) -> None:
        self.stages: list[Stage] = []
        self.seconds = 0.0
        self._sizes, self._first, self._values = sizes, operands, dict[Hashable, int]()
        self._users = Counter([k for f in term.factors for k in set(f.labels)] + list(term.out))

    def reduced(self, ref: Ref) -> Ref:
        """An operand with its traces, diagonals and private sums taken."""
        legs = tuple([k for k in dict.fromkeys(ref.labels) if self._users[k] > 1])
        return ref if legs == ref.labels else self._by_einsum((ref,), legs)

    def joined(self, left: Ref, right: Ref) -> Ref:
        """The contraction of two values, which nothing else then uses."""
        batch, inner, rows, users = list[str](), list[str](), list[str](), self._users
        for label in left.labels:
            if label not in right.labels:
                rows.append(label)
            else:
                users[label] -= 1
                (batch if users[label] > 1 else inner).append(label)
        columns = [label for label in right.labels if label not in left.labels]
        labels = (*batch, *rows, *columns)
        if not inner:
            return self._by_einsum((left, right), labels)
        ours, theirs = (
            (*[(own(k),) for k in batch], tuple(map(own, free)), tuple(map(own, inner)))
            for own, free in ((left.labels.index, rows), (right.labels.index, columns))
        )
        sizes, read = self._sizes, prod(left.shape) + prod(right.shape)
        calls, written = prod([sizes[k] for k in batch]), prod([sizes[k] for k in labels])
        flops = 2 * written * prod([sizes[k] for k in inner])
        seconds = flops * machine.FLOP + calls * machine.BLAS_CALL
        seconds += (machine.READ + machine.STRIDE) * (read + written)
        symmetric = left.value == right.value and ours == theirs
        # Both operands may be copied, to make matrices of them.
        kernel = Matmul(labels, flops, read, seconds, ours, theirs, 0, symmetric)
        return self._computed((left.value, right.value, ours, theirs), kernel, (left, right))

    def _by_einsum(self, refs: tuple[Ref, ...], legs: Labels) -> Ref:
        extents = {label: self._sizes[label] for ref in refs for label in ref.labels}
        kernel = einsum_kernel([ref.view for ref in refs], legs, extents)
        return self._computed((*[ref.value for ref in refs], kernel.subscripts), kernel, refs)

    def _computed(self, key: Hashable, kernel: Kernel, operands: tuple[Ref, ...]) -> Ref:
        new = self._first + len(self.stages)
        value = self._values.setdefault(key, new)
        ref = Ref(value, kernel.labels, tuple(map(self._sizes.__getitem__, kernel.labels)))
        if value == new:
            self.stages.append(Stage(ref, (Compute(ref, kernel, operands),)))
            self.seconds += kernel.seconds
        return ref
