"""The program behind every power iteration: the tensor on many sets of vectors at once."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import prod

from invariantc.arrays import Floats, Source
from invariantc.arrays.conversion import grain_of, is_native, remote_of
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Expression, Term
from invariantc.pca.cuts import TENSOR, vector_name
from invariantc.pca.deflation import Deflated
from invariantc.runtime.context import Context, Request

Columns = Sequence[Floats]
"""A matrix for each mode, with a column for each set of vectors."""

Image = Callable[[int, Columns], Floats]
"""The tensor contracted, column by column, with the vectors of all modes but one."""

_LONG = 8
_WORTH_KEEPING = 1e6  # flops; below this, keeping a value costs more than computing it again


class Steps:
    """For one shape and ``width`` columns. If ``symmetric``, only mode 0's vectors are read."""

    def __init__(
        self, shape: tuple[int, ...], symmetric: bool, width: int, context: Context
    ) -> None:
        self._context, order = context, len(shape)
        names = [vector_name(0 if symmetric else mode) for mode in range(order)]
        labels = tuple(f"i{mode}" for mode in range(order))
        vectors = [Factor(name, (label, "r")) for name, label in zip(names, labels)]
        self._names = names[: 1 if symmetric else order]
        self._specs = {name: TensorSpec([size, width]) for name, size in zip(names, shape)}
        self._specs[TENSOR] = TensorSpec(shape)
        self._whole, self._vectors = Factor(TENSOR, labels), vectors
        self._images = []
        for mode in range(len(self._names)):
            factors = Factor(TENSOR, labels), *vectors[:mode], *vectors[mode + 1 :]
            self._images.append(Expression([Term(Fraction(1), factors, (labels[mode], "r"))]))

    @property
    def requests(self) -> list[Request]:
        """What must fit in memory."""
        return [(image, self._specs) for image in self._images]

    def on(self, tensor: Source) -> Image:
        """The images under this tensor. It may keep values, so hold only one at a time."""
        if isinstance(tensor, Deflated):
            return tensor.image(self.on)
        programs = self._context.reserve(self.requests)
        if len(programs) > 1 and (image := self._by_halves(tensor)):
            return image
        has_room = is_native(tensor) and self._context.can_copy(tensor.shape)
        if len(programs) == 1 or programs[0].flops < _WORTH_KEEPING or not has_room:
            return lambda mode, columns: programs[mode].run(
                {TENSOR: tensor, **dict(zip(self._names, columns))}
            )[0]

        # Neighbouring modes share the tensor's product with the vectors that neither changes.
        [together] = self._context.reserve([(self._images, self._specs)])
        bound = together.bind(copy=False, **{TENSOR: tensor})  # type: ignore[arg-type]
        held: dict[str, Floats] = {}

        def shared(mode: int, columns: Columns) -> Floats:
            new = {k: v for k, v in zip(self._names, columns) if held.get(k) is not v}
            held.update(new)
            result: Floats = bound.bind(**new).result(mode)
            return result

        return shared

    def _by_halves(self, tensor: Source) -> Image | None:
        """For a file: each pass contracts the mode that changed last, and serves all the others."""
        shape, context, labels = tensor.shape, self._context, self._whole.labels
        width = self._specs[self._names[0]].shape[1]
        most = ENTRY_BYTES * prod(shape) // min(shape) * width
        is_worth_it = grain_of(tensor) and remote_of(tensor) is None and min(shape) > _LONG * width
        if not is_worth_it or most > context.limit // 6:
            return None
        kept: dict[int, tuple[Floats, Floats]] = {}

        def run(factors: Sequence[Factor], out: tuple[str, ...], **operands: Source) -> Floats:
            what = Expression([Term(Fraction(1), tuple(factors), out)])
            specs = {name: TensorSpec(array.shape) for name, array in operands.items()}
            return context.reserve([(what, specs)])[0].run(operands)[0]

        def image(mode: int, columns: Columns) -> Floats:
            vectors: dict[str, Source] = dict(zip(self._names, columns))
            valid = [m for m, (column, _) in kept.items() if m != mode and column is columns[m]]
            gone = valid[0] if valid else (mode - 1) % len(shape)
            left = (*labels[:gone], *labels[gone + 1 :], "r")
            if not valid:
                kept.clear()
                factors = self._whole, self._vectors[gone]
                kept[gone] = columns[gone], run(factors, left, **{TENSOR: tensor}, **vectors)
            others = [v for m, v in enumerate(self._vectors) if m not in (mode, gone)]
            return run(
                [Factor("M", left), *others], (labels[mode], "r"), M=kept[gone][1], **vectors
            )

        return image
