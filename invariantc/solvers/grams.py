"""The Gram matrices of a large array: each made once, and in single precision where that does."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from invariantc.arrays import Floats, TensorLike, source_of
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import gram, rough_precision

ROUGH_GRAM_RESOLVES = 1e-4  # of the top eigenvalue; single precision leaves such a one three digits
_NEARLY_EVEN = 0.1  # of the largest factor; such weights widen the bulk of noise by under 1%
_PROBING_FIBRES = 4  # for each slice; their least eigenvalue is then a quarter of that of all


def _facts(tensor: TensorLike, context: Context) -> dict[object, Floats]:
    is_array = not isinstance(tensor, np.ndarray) and tensor.is_native and not tensor.is_sparse
    return context.facts(source_of(tensor).to_array() if is_array else tensor, is_array)


def known_gram(tensor: TensorLike, mode: int, context: Context) -> Floats | None:
    """The one that :func:`rough_gram` has made, if any. It must not be edited."""
    return _facts(tensor, context).get(("Gram matrix", mode))


def rough_gram(
    tensor: TensorLike, mode: int, context: Context, resolves_all: bool = True
) -> Floats | None:
    """With three digits of every eigenvalue, or else of those above ``ROUGH_GRAM_RESOLVES``.

    ``None`` if that takes double precision, or if the tensor is no large array.
    """
    if (precision := rough_precision(tensor, context)) == "double":
        return None
    if (matrix := known_gram(tensor, mode, context)) is None:
        if resolves_all and not _is_resolved(_of_some_fibres(source_of(tensor).to_array(), mode)):
            return None
        request = gram(tensor.ndim, mode), {"T": source_of(tensor).spec}
        program = context.titled(f"Gram matrix of mode {mode}", request, precision)
        [matrix] = program.run({"T": tensor})
        _facts(tensor, context)["Gram matrix", mode] = matrix
    return matrix if not resolves_all or _is_resolved(matrix) else None


def pass_on_grams(
    tensor: TensorLike, scaled: TensorLike, factors: Mapping[int, Floats], context: Context
) -> None:
    """To the tensor with the slices of every mode times these factors, if those are nearly even.

    A mode's own factors then act on its matrix, and the others' average out over its fibres.
    """
    facts = context.facts(scaled, is_constant=True)
    if all(own.min() > (1 - _NEARLY_EVEN) * own.max() for own in factors.values()):
        for mode, own in factors.items():
            if (matrix := known_gram(tensor, mode, context)) is not None:
                matrix = matrix * own * own[:, np.newaxis]
                facts["Gram matrix", mode] = matrix * (context.energy(scaled) / matrix.trace())


def _of_some_fibres(array: Floats, mode: int) -> Floats:
    fibres = np.moveaxis(array, mode, -1)
    count = array.size // (size := array.shape[mode])
    places = np.random.default_rng(0).choice(
        count, min(_PROBING_FIBRES * size, count), replace=False
    )
    some = fibres[np.unravel_index(places, fibres.shape[:-1])]
    return np.asarray(some.T @ some)


def _is_resolved(matrix: Floats) -> bool:
    with suppress(np.linalg.LinAlgError):
        least = ROUGH_GRAM_RESOLVES * np.abs(matrix).sum(axis=1).max()
        return np.linalg.cholesky(matrix - least * np.eye(len(matrix))) is not None
    return False
