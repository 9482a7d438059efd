"""Dimension trees: the contractions of one tensor for each mode in turn share partial products.

A product lasts until a matrix in it changes. Matrices are told apart by identity, so none may be
edited in place.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from invariantc.arrays import Floats, Source, TensorLike, source_of
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import MemoryLimitError
from invariantc.graph.expression import Expression
from invariantc.runtime.budget import Request
from invariantc.runtime.context import Context
from invariantc.runtime.program import Precision
from invariantc.solvers.multilinear import (
    by_mode,
    has_room,
    mttkrp,
    multiplied,
    named,
    partial_mttkrp,
)

Apply = Callable[[int, Sequence[Floats]], Floats]
"""Takes a mode and a matrix for each mode, and gives the MTTKRP for that mode."""

_WORTH_A_PASS = 8  # times smaller than the tensor, that a partial product must be to be kept
_KEPT_SHARE = 6  # of the limit, one part in this many: the product and the next, within a third


class DimensionTree:
    """A tensor in memory, bound to one program for several contractions with its matrices."""

    def __init__(
        self,
        tensor: TensorLike,
        expressions: Iterable[Expression],
        factors: Sequence[Floats | None],
        context: Context,
        title: str,
        precision: Precision = "double",
    ) -> None:
        operands = {"T": tensor, **named(factors)}
        specs = {name: source_of(each).spec for name, each in operands.items()}
        program = context.titled(title, (list(expressions), specs), precision)
        self._held = {name: operands[name] for name in program.specs}
        self.memo = program.memo()
        self.memo.hold(self._held)

    def result(self, index: int, factors: Sequence[Floats | None]) -> Floats:
        """One of the contractions, with these matrices."""
        changed = {k: v for k, v in named(factors).items() if self._held.get(k, v) is not v}
        self._held |= changed
        self.memo.hold(changed)
        return self.memo.run([index])[0]


class StreamedTree:
    """A streamed tensor times the matrices of all modes but one, for each mode in turn.

    A pass takes only as many of the newest matrices as leave a product that there is room for.
    That serves until the turn of the oldest of them.
    """

    def __init__(self, tensor: TensorLike, context: Context, title: str) -> None:
        self._tensor, self._context, self._title = tensor, context, title
        self._taken: set[int] = set()
        self._product = tensor

    def result(self, mode: int, factors: Sequence[Floats | None]) -> TensorLike:
        """The product without this mode's matrix, which alone may change before the next call."""
        tensor, matrices = self._tensor, by_mode(factors)
        others = [(mode - back) % tensor.ndim for back in range(1, tensor.ndim)]
        others = [other for other in others if other in matrices]
        if mode in self._taken or not self._taken:
            newest: dict[int, Floats] = {}
            for other in others:
                newest[other] = matrices[other]
                if has_room(tensor.shape, newest, self._context):
                    break
            self._product, self._taken = tensor, set(newest)  # the last product makes room first
            title = f"{self._title}, the pass before mode {mode}"
            self._product = multiplied(tensor, newest, self._context, title)
        rest = {other: matrices[other] for other in others if other not in self._taken}
        return multiplied(self._product, rest, self._context, f"{self._title}, mode {mode}")


def mttkrp_requests(shape: Sequence[int], width: int, symmetric: bool = False) -> list[Request]:
    """The programs that must fit in memory, for matrices of this many columns."""
    specs = {f"U{mode}": TensorSpec([size, width]) for mode, size in enumerate(shape)}
    specs["T"] = TensorSpec(shape)
    return [(mttkrp(len(shape), mode), specs) for mode in range(1 if symmetric else len(shape))]


def mttkrps(
    tensor: Source,
    first: Sequence[Floats],
    symmetric: bool,
    context: Context,
    title: str,
    precision: Precision = "double",
) -> Apply:
    """For matrices of the shapes of the ``first``, with as much sharing as there is room for."""
    requests = mttkrp_requests(tensor.shape, width := first[0].shape[1], symmetric)
    if tensor.is_sparse:
        requests = [(what, {**specs, "T": tensor.spec}) for what, specs in requests]
    elif not tensor.is_lazy and context.can_copy(tensor.shape):
        expressions = [mttkrp(tensor.ndim, mode) for mode in range(len(requests))]
        with suppress(MemoryLimitError):
            return DimensionTree(tensor, expressions, first, context, title, precision).result
    kept = ENTRY_BYTES * tensor.size // min(tensor.shape) * width
    is_small = min(tensor.shape) > _WORTH_A_PASS * width and kept <= context.limit // _KEPT_SHARE
    if not symmetric and is_small and tensor.layout and not tensor.is_remote:
        return _by_passes(tensor, context)
    titles = [title] if symmetric else [f"{title}, mode {mode}" for mode in range(tensor.ndim)]
    programs = list(map(context.titled, titles, requests))
    return lambda mode, factors: programs[mode].run({"T": tensor, **named(factors)})[0]


def _by_passes(tensor: Source, context: Context) -> Apply:
    """For a file: each pass contracts the mode that changed last, and serves all the others."""
    kept: dict[int, tuple[Floats, Floats]] = {}
    order = tensor.ndim

    def run(what: Expression, operands: dict[str, TensorLike]) -> Floats:
        specs = {name: source_of(each).spec for name, each in operands.items()}
        return context.reserve([(what, specs)])[0].run(operands)[0]

    def apply(mode: int, factors: Sequence[Floats]) -> Floats:
        valid = [m for m, (factor, _) in kept.items() if m != mode and factor is factors[m]]
        done, matrices = valid[0] if valid else (mode - 1) % order, named(factors)
        if not valid:
            kept.clear()
            kept[done] = (
                factors[done],
                run(partial_mttkrp(order, (done,)), {"T": tensor, **matrices}),
            )
        others = tuple(other for other in range(order) if other not in (mode, done))
        return run(partial_mttkrp(order, others, done), {"T": kept[done][1], **matrices})

    return apply
