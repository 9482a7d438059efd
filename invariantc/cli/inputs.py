"""The options of every command that reads a tensor, and what such a command says of its input."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import wraps
from math import prod
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.errors import MissingEntriesError
from invariantc.summaries.text import aligned, format_shape, printable


def _table(help: str, *flags: str) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Tables", show_default=False)


def _cluster(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Cluster")


@dataclass(frozen=True)
class TableOptions:
    """The table options of :func:`invariantc.load`; ``None`` where one was not given."""

    layout: Annotated[str | None, _table("What a row is: long, samples, edges or hyperedges.")] = (
        None
    )
    index: Annotated[str | None, _table("The columns of labels, such as site,day.")] = None
    value: Annotated[str | None, _table("The columns of values, such as a,b or a:z.")] = None
    drop: Annotated[str | None, _table("Columns to leave out.")] = None
    shared: Annotated[str | None, _table("Index columns with one list of labels.")] = None
    sort: Annotated[bool | None, _table("Sort labels, or keep them as they first appear.")] = None
    exact: Annotated[bool | None, _table("Accept labels that look like typos.", "--exact")] = None
    header: Annotated[bool | None, _table("Whether a row names the columns.")] = None
    separator: Annotated[str | None, _table("A character, tab or space.")] = None
    decimal: Annotated[str | None, _table("The decimal mark: a point or a comma.")] = None
    encoding: Annotated[str | None, _table("The text's encoding, if it is not UTF-8.")] = None
    sheet: Annotated[str | None, _table("A workbook's sheet: a name, or a number from 0.")] = None


@dataclass(frozen=True)
class Reading(TableOptions):
    """How to read a command's file, and where."""

    variable: Annotated[
        str | None, typer.Option(help="The array to read, in a file that has several.")
    ] = None
    dims: Annotated[
        str | None,
        typer.Option(
            help="Name the modes, as in trial,channel,time. NAME=SOURCE also labels one, from an "
            "array of the file or from a file with a label on each line."
        ),
    ] = None
    scheduler: Annotated[str | None, _cluster("Run on the Dask scheduler at this address.")] = None
    workers: Annotated[int | None, _cluster("Run on this many local Dask processes.")] = None

    @property
    def table_options(self) -> dict[str, Any]:
        """The table options that were given."""
        given = ((field.name, getattr(self, field.name)) for field in fields(TableOptions))
        return {name: value for name, value in given if value is not None}

    def load(self, file: Path) -> Any:
        """Load a file."""
        options = self.table_options
        if self.dims is None:
            return ic.load(file, self.variable, **options)
        from invariantc.io.loading import variable_shapes
        from invariantc.io.mode_names import with_mode_names

        if file.suffix.lower() == ".npy" or variable_shapes(file):
            options.pop("encoding", None)  # it is that of the labels
        if isinstance(content := ic.load(file, self.variable, **options), list):
            raise ic.InvariantError(f"{file} lists hyperedges, to which --dims does not apply.")
        return with_mode_names(content, file, self.dims.split(","), self.encoding or "utf-8")

    def tensor(self, file: Path) -> Any:
        """Load a file that must hold a tensor."""
        if isinstance(tensor := self.load(file), list):
            raise ic.FileError(
                f"{file} seems to list hyperedges, which only fit hypergraph-communities takes. "
                "If it is a table, give --layout."
            )
        return tensor

    @contextmanager
    def placed(self, tensor: Any) -> Iterator[Any]:
        """The tensor on a Dask cluster, if one was asked for, for the length of the context."""
        from invariantc.runtime.cluster import cluster

        with cluster(self.scheduler, self.workers) as on_workers:
            try:
                yield on_workers(tensor)
            except MissingEntriesError as error:
                if not getattr(tensor, "missing", 0):
                    raise
                raise ic.DataError(
                    f"the file has no value for {tensor.missing:,} of the {prod(tensor.shape):,} "
                    "entries. Those are missing, not zeros, and this needs them all. Write them "
                    "into the file, or estimate them with fit tensor-completion -o filled.npy."
                ) from error


def reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the fields of :class:`Reading` as options, in place of its ``reading``."""
    options = inspect.signature(Reading).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @wraps(command)
    def with_options(**given: Any) -> None:
        command(reading=Reading(**{name: given.pop(name) for name in options}), **given)

    with_options.__signature__ = inspect.Signature([*own, *options.values()])  # type: ignore[attr-defined]
    return with_options


@dataclass(frozen=True)
class Input:
    """A tensor's shape and names, how it was read, and what absent entries stand for."""

    shape: tuple[int, ...]
    dims: tuple[str, ...] | None = None
    absent: str | None = None
    absent_count: int = 0
    reading: tuple[str, ...] | None = None

    @classmethod
    def of(cls, tensor: Any) -> "Input":
        """Describe a tensor that :func:`invariantc.load` returned."""
        shape, dims, data, reading = tuple(tensor.shape), None, tensor, None
        if isinstance(tensor, ic.LabelledTensor):
            dims, data, reading = tensor.dims, tensor.data, tensor.reading or None
            if tensor.missing:
                return cls(shape, dims, "missing", tensor.missing, reading)
        if isinstance(data, ic.SparseTensor):
            return cls(shape, dims, "zeros", prod(shape) - len(data.values), reading)
        return cls(shape, dims, reading=reading)

    def rows(self) -> dict[str, str | None]:
        """The description as named rows of a text report."""
        count = f"{self.absent_count:,} of {prod(self.shape):,}"
        return {
            "shape": format_shape(self.shape, self.dims),
            "read as": printable("; ".join(self.reading)) if self.reading else None,
            "absent entries": self.absent and f"{count}, taken as {self.absent}",
        }

    def after(self, summary: "ic.Summary") -> list[str]:
        """The lines of a result's summary, and then what that does not say of the input."""
        rows = self.rows()
        if f"{rows['shape']}\n" in f"{summary}\n":
            del rows["shape"]
        return "\n\n".join(filter(None, [summary, "\n".join(aligned(rows))])).split("\n")

    def remarks(self) -> list[str]:
        """The rows after the shape that have anything to say, as lines."""
        return [f"{name}: {text}" for name, text in list(self.rows().items())[1:] if text]
