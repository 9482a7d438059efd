"""Tasks on the user's Dask cluster. Dask places them, moves their data, and redoes what is lost."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from itertools import count
from typing import Any
from uuid import uuid4

from invariantc.errors import DataError

_FAN_IN = 8  # results that one task merges: few tasks, and few results held by any
_FEWEST_THREADS = 2  # an adaptive cluster has no workers until it is given work


def _client(array: Any = None) -> Any:
    """The client that holds chunks of the array, or else the current one."""
    if not (distributed := sys.modules.get("distributed")):  # whoever has a client imported it
        return None
    for future in distributed.futures_of(array)[:1]:
        if future.client.status != "running":
            raise DataError("the Dask array was persisted by a client that is now closed.")
        return future.client
    try:
        return distributed.Client.current()
    except ValueError:
        return None


def cluster_threads(array: Any = None) -> int:
    """The threads of the workers that compute a Dask array, or 0 without a client."""
    client = _client(array)
    return max(sum(client.nthreads().values()), _FEWEST_THREADS) if client else 0


def unique_name(purpose: str) -> str:
    """For tasks, so that Dask need not hash their functions and data to name them."""
    return f"invariantc_{purpose}-{uuid4().hex}"


def _reduced(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return reduce(merge, parts)


class TaskGraph:
    """Calls on the chunks of Dask arrays, whose results are merged on the workers."""

    def __init__(self, purpose: str) -> None:
        # Dask estimates a task's time, and so where to run it, from others of the same name.
        self._names = {kind: unique_name(f"{purpose}_{kind}") for kind in ("task", "part", "value")}
        self._numbers = count()
        self._graph: dict[Hashable, Any] = {}
        self._arrays: list[Any] = []

    def chunks(self, array: Any) -> Callable[[Sequence[int]], Any]:
        """Add an array, and return what refers to a chunk of it by its numbers."""
        import dask
        from dask.task_spec import TaskRef

        self._arrays.append(array)
        [array] = dask.optimize(array)
        self._graph.update(array.__dask_graph__())
        return lambda numbers: TaskRef((array.name, *numbers))

    def constant(self, value: object) -> Any:
        """A reference to a value that each worker is then sent only once."""
        from dask.task_spec import DataNode

        return self._add("value", lambda key: DataNode(key, value))

    def call(self, function: Callable[..., Any], *arguments: Any, is_light: bool = False) -> Any:
        """A reference to a function's result. Its arguments may be references."""
        from dask.task_spec import Task

        return self._add(
            "part" if is_light else "task", lambda key: Task(key, function, *arguments)
        )

    def _add(self, kind: str, node_for: Callable[[Hashable], Any]) -> Any:
        from dask.task_spec import TaskRef

        key = self._names[kind], next(self._numbers)
        self._graph[key] = node_for(key)
        return TaskRef(key)

    def merged(self, references: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
        """Run the graph. Results are merged in a fixed tree, so the answer ignores who ran what."""
        from dask.optimization import cull

        while len(references) > 1:
            groups = (references[k : k + _FAN_IN] for k in range(0, len(references), _FAN_IN))
            references = [self.call(partial(_reduced, merge), *g, is_light=True) for g in groups]
        key = references[0].key
        return _client(self._arrays).get(cull(self._graph, [key])[0], key)
