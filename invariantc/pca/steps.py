"""The program behind every power iteration: the tensor on many sets of vectors at once."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from invariantc.compiler.spec import TensorSpec
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Expression, Term
from invariantc.pca.cuts import TENSOR, vector_name
from invariantc.pca.deflation import Deflated
from invariantc.pca.workspace import Request, Workspace
from invariantc.runtime.arrays import (
    Floats,
    Source,
    is_native,
)

Columns = Sequence[Floats]
"""A matrix for each mode, with a column for each set of vectors."""

Image = Callable[[int, Columns], Floats]
"""The tensor contracted, column by column, with the vectors of all modes but one."""

_WORTH_KEEPING = 1e6  # flops; below this, keeping a value costs more than computing it again


class Steps:
    """For one shape and ``width`` columns. If ``symmetric``, only mode 0's vectors are read."""

    def __init__(
        self, shape: tuple[int, ...], symmetric: bool, width: int, space: Workspace
    ) -> None:
        self._space, order = space, len(shape)
        names = [vector_name(0 if symmetric else mode) for mode in range(order)]
        labels = tuple(f"i{mode}" for mode in range(order))
        vectors = [Factor(name, (label, "r")) for name, label in zip(names, labels)]
        self._names = names[: 1 if symmetric else order]
        self._specs = {name: TensorSpec([size, width]) for name, size in zip(names, shape)}
        self._specs[TENSOR] = TensorSpec(shape)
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
        programs = self._space.compile(self.requests)
        has_room = is_native(tensor) and self._space.can_copy(tensor.shape)
        if len(programs) == 1 or programs[0].flops < _WORTH_KEEPING or not has_room:
            return lambda mode, columns: programs[mode].run(
                {TENSOR: tensor, **dict(zip(self._names, columns))}
            )[0]

        # Neighbouring modes share the tensor's product with the vectors that neither changes.
        [together] = self._space.compile([(self._images, self._specs)])
        bound = together.bind(copy=False, **{TENSOR: tensor})  # type: ignore[arg-type]
        held: dict[str, Floats] = {}

        def image(mode: int, columns: Columns) -> Floats:
            new = {k: v for k, v in zip(self._names, columns) if held.get(k) is not v}
            held.update(new)
            result: Floats = bound.bind(**new).result(mode)
            return result

        return image
