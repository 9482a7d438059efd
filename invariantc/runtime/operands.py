"""Matching users' arrays to a program's operands, and checking them and the results."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from invariantc.arrays import Floats, Source, SparseTensor
from invariantc.arrays.conversion import remote_of, within
from invariantc.arrays.moments import Given, Operand, as_operand, held_arrays, shape_of
from invariantc.arrays.reductions import check_finite
from invariantc.arrays.scans import check_chunks
from invariantc.arrays.symmetry import asymmetric_members
from invariantc.arrays.tables import unstacked
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import DataError, GraphError, ShapeError
from invariantc.runtime.plans import Job

_OPTIONS = ("symmetric", "memory_limit", "precision", "batch", "copy")


def describe(name: str, names: Collection[str]) -> str:
    """An operand, as an error message calls it."""
    if not name.isidentifier():
        return name
    return "the tensor" if len(names) == 1 else f"operand {name}"


def match(
    names: Sequence[str],
    tensor: Given | None,
    operands: Mapping[str, Given],
    held: Collection[str] = (),
) -> dict[str, Operand]:
    """The arrays by name. One without a name is for the one operand that is not ``held``."""
    given = dict(operands)
    if tensor is not None:
        free = [name for name in names if name not in given]
        missing = [name for name in free if name not in held] or free
        if "X" not in free and len(missing) != 1:
            raise GraphError(f"the operands are {', '.join(names)}; pass each once, by name.")
        given["X" if "X" in free else missing[0]] = tensor
    check_known(names, given)
    return {name: _operand(array, describe(name, names)) for name, array in given.items()}


def _operand(given: Any, name: str) -> Operand:
    return as_operand(unstacked(given, name, numbers_are_a_matrix=True), name)


def check_known(names: Sequence[str], given: Collection[str]) -> None:
    """Refuse a name that is no operand's."""
    for name in given:
        if name not in names:
            raise GraphError(f"there is no operand {name!r}; the operands are {', '.join(names)}.")


def check_complete(names: Collection[str], given: Collection[str], kind: str = "array") -> None:
    """Refuse an operand that was left out."""
    for name in names:
        if name not in given:
            hint = " Rename it, since that is also the name of an option." * (name in _OPTIONS)
            raise GraphError(f"no {kind} was given for the operand {name!r}.{hint}")


def _kind(shape: tuple[int, ...] | TensorSpec) -> str:
    if isinstance(shape, TensorSpec) and shape.is_sparse:
        return "a SparseTensor"
    if isinstance(shape, TensorSpec) and shape.storage:
        return f"a MomentTensor of shape {shape.shape} with {shape.storage.count} samples"
    return "an array"


class Checker:
    """The checks around a call of one program."""

    def __init__(self, job: Job, is_list: bool) -> None:
        self._specs = {name: spec.stored for name, spec in job.specs}
        self._with_storage = {name: spec for name, spec in job.specs if spec.storage}
        self._limit, self._is_list = job.limit, is_list
        # An entry that is not finite shows in the results if some factor reads all entries.
        self._read_in_full = {
            factor.name
            for terms in job.sums
            for term in terms
            for factor in term.factors
            if term.coefficient and len(set(factor.labels)) == len(factor.labels)
        }
        if any(spec.is_sparse for _, spec in job.specs):
            self._read_in_full.clear()

    def arrays(self, operands: Mapping[str, Operand]) -> dict[str, Source]:
        """The arrays that hold these operands, which must be stored as was promised."""
        arrays = held_arrays(operands)
        for name, operand in operands.items():
            promised = self._with_storage.get(name)
            is_stored = arrays[name] is not operand or isinstance(operand, SparseTensor)
            if (promised or is_stored) and _kind(shape_of(operand)) != _kind(promised or ()):
                raise ShapeError(
                    f"{describe(name, self._specs)} is {_kind(shape_of(operand))}, but the program "
                    f"was compiled for {_kind(promised or ())}. To compile for a MomentTensor "
                    "or a SparseTensor, give its spec as the shape."
                )
        return arrays

    def check_shape(self, name: str, array: Source, lead: int = 0) -> None:
        """Refuse an array of another shape than was promised. ``lead`` axes are a batch's."""
        spec, described = self._specs[name], describe(name, self._specs)
        if array.shape[lead:] != spec.shape:
            shape = array.shape[lead:]
            hint = " A bound program takes no batch." * (not lead and shape[1:] == spec.shape)
            raise ShapeError(
                f"{'each member of ' * lead}{described} has order {len(shape)} and shape {shape}, "
                f"but the program was compiled for order {len(spec.shape)} and shape {spec.shape}."
                + hint
            )

    def check_scans(self, arrays: Mapping[str, Source]) -> None:
        """Refuse a file that :meth:`check` has to scan, if its chunks are too large for that."""
        for name, array in arrays.items():
            if name not in self._read_in_full or self._specs[name].symmetric:
                check_chunks(array, self._limit)

    def check(self, name: str, array: Source, lead: int = 0) -> None:
        """Refuse an array that breaks anything that was promised of it."""
        self.check_shape(name, array, lead)
        spec, described = self._specs[name], describe(name, self._specs)
        array = within(array, self._limit)
        self.check_scans({name: array})
        if name not in self._read_in_full:
            check_finite(array, self._limit, described)
        if lead and remote_of(array) is not None:
            return  # its members stay on the cluster, where a batch does not rely on symmetry
        for modes in (pair for group in spec.symmetric for pair in pairwise(group)):
            for index in asymmetric_members(array, modes, lead, self._limit, described):
                raise DataError(
                    f"{f'member {index} of ' * lead}{described} is not symmetric in modes "
                    f"{modes[0]} and {modes[1]}. Symmetrise it, or compile without symmetric."
                )

    def values(self, results: Sequence[Floats], arrays: Mapping[str, Source]) -> list[Any]:
        """The results with floats for scalars, or an error that says why one is not finite."""
        numbers = (each.values if isinstance(each, SparseTensor) else each for each in results)
        if not all(
            np.isfinite(n.min(initial=0)) and np.isfinite(n.max(initial=0)) for n in numbers
        ):
            for name, array in arrays.items():
                check_finite(within(array, self._limit), self._limit, describe(name, self._specs))
            raise DataError("the result is too large for float64. Scale the data down.")
        return [result if result.shape else float(result) for result in results]

    def answer(self, results: Sequence[Floats], arrays: Mapping[str, Source]) -> Any:
        """What a call returns: a list only if a list was compiled."""
        values = self.values(results, arrays)
        return values if self._is_list else values[0]
