"""Matching users' arrays to a program's operands, and checking them and the results."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from math import isfinite
from typing import Any

import numpy as np

from invariantc.arrays import Floats, Given, Source, SparseTensor, as_source
from invariantc.arrays.modes import Modes
from invariantc.arrays.reductions import check_finite
from invariantc.arrays.symmetry import asymmetric_members
from invariantc.arrays.tiles import check_chunks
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
) -> dict[str, Source]:
    """The operands by name. One without a name is for the one operand that is not ``held``."""
    given = dict(operands)
    if tensor is not None:
        free = [name for name in names if name not in given]
        missing = [name for name in free if name not in held] or free
        if "X" not in free and len(missing) != 1:
            raise GraphError(f"the operands are {', '.join(names)}; pass each once, by name.")
        given["X" if "X" in free else missing[0]] = tensor
    check_known(names, given)
    return {
        name: as_source(array, describe(name, names), is_operand=True)
        for name, array in given.items()
    }


def operand_modes(operands: Mapping[str, Source]) -> dict[str, Modes]:
    """The named modes of each."""
    return {name: operand.modes for name, operand in operands.items()}


def stored(operands: Mapping[str, Source]) -> dict[str, Source]:
    """The tensors that schedules read."""
    return {name: operand.stored for name, operand in operands.items()}


def is_on_device(operands: Iterable[Source]) -> bool:
    """Whether these call for another library's arrays as results."""
    given = list(operands)
    if (is_placed := any(operand.backend != "numpy" for operand in given)) and are_complex(given):
        raise DataError("a complex operand cannot meet a PyTorch tensor. Give NumPy arrays.")
    return is_placed


def are_complex(operands: Iterable[Source]) -> bool:
    """Whether any is."""
    return any(operand.is_complex for operand in operands)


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


def _storage(spec: TensorSpec) -> str:
    if spec.is_sparse:
        return "a SparseTensor"
    if spec.storage:
        return f"a MomentTensor of shape {spec.shape} with {spec.storage.count} samples"
    return "an array"


class OperandChecker:
    """The checks around a call of one program."""

    def __init__(self, job: Job, is_list: bool) -> None:
        self._specs = {name: spec.stored for name, spec in job.specs}
        self._promised = dict(job.specs)
        self._limit, self._is_list = job.limit, is_list
        # An entry that is not finite shows in the results if some factor reads all entries.
        self._read_in_full = {
            factor.operand
            for terms in job.sums
            for term in terms
            for factor in term.factors
            if term.coefficient and len(set(factor.labels)) == len(factor.labels)
        }
        if any(spec.is_sparse for _, spec in job.specs):
            self._read_in_full.clear()
        self.needs_scan = any(k not in self._read_in_full or s.symmetric for k, s in job.specs)

    def arrays(self, operands: Mapping[str, Source]) -> dict[str, Source]:
        """The tensors that hold these operands, which must be stored as was promised."""
        for name, operand in operands.items():
            given, promised = _storage(operand.spec), _storage(self._promised[name])
            if given != promised:
                raise ShapeError(
                    f"{describe(name, self._specs)} is {given}, but the program was compiled for "
                    f"{promised}. To compile for a MomentTensor or a SparseTensor, give its spec "
                    "as the shape."
                )
        return stored(operands)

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
                check_chunks(array.layout, self._limit)

    def check(self, name: str, array: Source, lead: int = 0) -> None:
        """Refuse an array that breaks anything that was promised of it."""
        self.check_shape(name, array, lead)
        for part in array.within(self._limit).real_parts:
            self._check_entries(name, part, lead)

    def _check_entries(self, name: str, array: Source, lead: int) -> None:
        spec, described = self._specs[name], describe(name, self._specs)
        self.check_scans({name: array})
        if name not in self._read_in_full:
            check_finite(array, self._limit, described)
        if lead and array.is_remote:
            return  # its members stay on the cluster, where a batch does not rely on symmetry
        for modes in (pair for group in spec.symmetric for pair in pairwise(group)):
            for index in asymmetric_members(array, modes, lead, self._limit, described):
                raise DataError(
                    f"{f'member {index} of ' * lead}{described} is not symmetric in modes "
                    f"{modes[0]} and {modes[1]}. Symmetrise it, or compile without symmetric."
                )

    def values(self, results: Sequence[Floats], arrays: Mapping[str, Source]) -> list[Any]:
        """The results, with Python's numbers for scalars; or why one is not finite, as an error."""
        held = (each.values if isinstance(each, SparseTensor) else each for each in results)
        numbers = (
            part for n in held for part in ((n.real, n.imag) if n.dtype.kind == "c" else (n,))
        )
        if not all(
            np.isfinite(n.min(initial=0)) and np.isfinite(n.max(initial=0)) for n in numbers
        ):
            for name, array in arrays.items():
                for part in array.within(self._limit).real_parts:
                    check_finite(part, self._limit, describe(name, self._specs))
            raise DataError("the result is too large for float64. Scale the data down.")
        return [result if result.shape else result.item() for result in results]

    def quick_answer(self, results: Sequence[Floats]) -> Any:
        """As :meth:`answer` for real arrays, or ``None`` if one may not be finite."""
        values: list[Any] = []
        for result in results:
            if result.ndim:
                values.append(result)
                flat = result.ravel("K")
            else:
                values.append(result.item())
            if not isfinite(np.vdot(flat, flat) if result.ndim else values[-1]):
                return None
        return values if self._is_list else values[0]

    def answer(self, results: Sequence[Floats], arrays: Mapping[str, Source]) -> Any:
        """What a call returns: a list only if a list was compiled."""
        values = self.values(results, arrays)
        return values if self._is_list else values[0]
