"""The one object that a call hands to its solvers."""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import Any
from weakref import ref

import numpy as np

from invariantc.arrays import Alike, Floats, Source, TensorLike, energy_of, source_of, whole
from invariantc.arrays.source import Compute, Merge, Summary
from invariantc.arrays.system.memory import resolve_limit
from invariantc.arrays.system.threads import BLAS
from invariantc.arrays.tiles import Scanned
from invariantc.runtime.budget import MemoryBudget, Request
from invariantc.runtime.program import Compilable, Precision, Program
from invariantc.runtime.programs import Programs
from invariantc.runtime.progress import progress
from invariantc.runtime.seeds import Seed, side_generator


class Context(MemoryBudget, Programs):
    """The memory limit, the seed, the threads, the progress bar and the programs of one call.

    Its scans and maps take any tensor. A plain array counts as one block.

    Parameters
    ----------
    limit
        Working memory in bytes. By default all that the process may use, so that a program gets
        the half that :func:`invariantc.compile` would give it.
    rng
        A seed or a NumPy ``Generator``; seed 0 by default.
    data
        The tensor of which the call keeps transformed copies, if it does.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> context = Context(limit=10**6, rng=1)
    >>> context.evaluate("energy", ic.melon(), T=np.ones((2, 3, 4)))
    24.0
    >>> context.map_reduce(lambda block, values: values.size, np.ones((2, 3, 4)), 0)
    24
    """

    limit: int
    progress = staticmethod(progress)

    def __init__(
        self, limit: float | None = None, rng: Seed = None, data: Source | None = None
    ) -> None:
        Programs.__init__(self)
        MemoryBudget.__init__(self, resolve_limit(limit) * (2 if limit is None else 1), data)
        self._compiled: dict[tuple[object, ...], Program] = {}
        self._facts: dict[int, tuple[ref[TensorLike], dict[Hashable, Any]]] = {}
        if rng is not None:
            self.random = side_generator(rng)

    @cached_property
    def random(self) -> np.random.Generator:
        """The one stream from which the call draws."""
        return side_generator(None)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around the call's work: BLAS keeps to the job's CPUs, and refusals name its limit."""
        with self.naming_limit(), BLAS.capped():
            yield

    @property
    def programs(self) -> Programs:
        """The programs alone, now and to come, without the data or the seed."""
        programs = Programs(self.limit)
        programs._by_title = self._by_title
        return programs

    def titled(self, title: str, request: Request, precision: Precision = "double") -> Program:
        """As :meth:`reserve` for one program, which :meth:`explain` then lists."""
        [program] = self.reserve([request], precision=precision)
        self._by_title[title] = program
        return program

    def run(self, title: str, what: Compilable, /, **operands: TensorLike) -> Any:
        """As :meth:`evaluate` for an inner loop: it checks nothing, and compiles once a shape.

        The title must tell apart expressions whose operands have the same names and shapes.
        """
        kinds = [
            each.shape if isinstance(each, np.ndarray) else each.spec for each in operands.values()
        ]
        if (program := self._compiled.get(key := (title, *operands, *kinds))) is None:
            specs = {name: source_of(each).spec for name, each in operands.items()}
            program = self._compiled[key] = self.compile(title, what, specs)
        return program.run(operands)[0]

    def unlisted(self) -> "Context":
        """For a side computation with the same limit and seed, whose programs are not listed."""
        side = copy(self)
        side.random, side._by_title, side._compiled = self.random, {}, {}
        return side

    def with_data(self, data: Source) -> "Context":
        """For another tensor, with the same limit and seed."""
        other = Context(self.limit, data=data)
        other.random = self.random
        return other

    def scan(
        self,
        summarise: Callable[[Iterable[Scanned]], Summary],
        merge: Merge[Summary],
        tensor: TensorLike,
    ) -> Summary:
        """As :meth:`Source.scan`."""
        if isinstance(tensor, np.ndarray):
            return summarise([(whole(tensor.shape), [tensor])])
        return tensor.scan(summarise, merge, self.scan_bytes)

    def map_reduce(
        self,
        measure: Callable[..., Summary],
        tensor: TensorLike,
        start: Summary,
        merge: Merge[Summary] = operator.add,
        others: Sequence[Source] = (),
        is_enough: Callable[[Summary], bool] | None = None,
    ) -> Summary:
        """As :meth:`Source.map_reduce`."""
        if isinstance(tensor, np.ndarray) and not others:
            return merge(start, measure(whole(tensor.shape), tensor))
        source = source_of(tensor)
        return source.map_reduce(measure, self.scan_bytes, start, merge, others, is_enough)

    def facts(self, tensor: TensorLike, is_constant: bool = False) -> dict[Hashable, Any]:
        """A place for what is computed of a tensor, so that it is computed once.

        That of an array lasts only after a promise that the array ``is_constant``.
        """
        known = self._facts.get(id(tensor))  # a user's source may have no hash
        if known is None or known[0]() is not tensor:
            if isinstance(tensor, np.ndarray) and not is_constant:
                return {}
            for gone in [key for key, (alive, _) in self._facts.items() if alive() is None]:
                del self._facts[gone]
            known = self._facts[id(tensor)] = ref(tensor), {}
        return known[1]

    def energy(self, tensor: TensorLike) -> float:
        """The sum of squares. A source is read for it only once."""
        if "energy" not in (facts := self.facts(tensor)):
            facts["energy"] = self.map_reduce(lambda _, values: energy_of(values), tensor, 0.0)
        return float(facts["energy"])

    def map_blocks(self, compute: Compute, tensor: Alike) -> Alike:
        """As :meth:`Source.map_blocks`. An array gives an array."""
        if isinstance(tensor, np.ndarray):
            return compute(whole(tensor.shape), tensor)
        return tensor.map_blocks(compute, self.scan_bytes)

    def map(self, function: Callable[[Floats], Floats], tensor: Source) -> Source:
        """A function of every entry, held in memory if there is room."""
        return self.held(self.map_blocks(lambda _, values: function(values), tensor))

    def held(self, tensor: Source) -> Source:
        """The tensor in memory if there is room, and otherwise as it is."""
        if tensor.is_lazy and self.can_copy(tensor.shape):
            return source_of(tensor.copied(self.scan_bytes))
        return tensor

    def array(self, tensor: TensorLike) -> Floats:
        """As an array, for a tensor that is known to be small."""
        return tensor if isinstance(tensor, np.ndarray) else tensor.copied(self.scan_bytes)
