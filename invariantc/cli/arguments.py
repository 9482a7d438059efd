"""The options that commands share, and how their text is read."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.errors import whole_number

_NAMES = "melon, tadpole, pillow0, pillow1, ..., tetrahedron, k33, prism, cube"
_GRAPH_HELP = f"A name ({_NAMES}), einsum text such as abc,abc, or a .toml file."
_FILE_HELP = "A NumPy, MATLAB, HDF5, Zarr, NetCDF or .tns file, a table, or a quoted 'scans/*.csv'."
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def checked_seed(seed: int | None) -> int | None:
    """The value of ``--seed``, if it is one that NumPy takes."""
    return seed and whole_number(seed, "--seed", 0, ic.InvariantError)


GraphText = Annotated[str, typer.Argument(metavar="GRAPH", help=_GRAPH_HELP)]
OptionalGraph = Annotated[str | None, typer.Option("--graph", "-g", help=_GRAPH_HELP)]
TensorFile = Annotated[Path, typer.Argument(metavar="FILE", help=_FILE_HELP)]
Cut = Annotated[str | None, typer.Option(help="Open the edge with this label into two legs.")]
Order = Annotated[
    int | None, typer.Option(help="The order of a named graph; by default the shape's, or 3.")
]
Shape = Annotated[
    str | None, typer.Option(help="Sizes or symbols, such as 50,60,70 or n1,n2,n3, or one for all.")
]
Sizes = Annotated[
    str, typer.Option(help="The tensor's sizes, such as 50,60,70, or one for every mode.")
]
Power = Annotated[float, typer.Option(help="The chance of detecting the spike.")]
Latex = Annotated[bool, typer.Option("--latex", help="Write formulas in LaTeX.")]
Kind = Annotated[str, typer.Option(help="colored, mixed, symmetric or unitary.")]
Connected = Annotated[
    bool, typer.Option("--connected/--all", help="Whether to leave out disconnected graphs.")
]
PermuteColors = Annotated[
    bool, typer.Option("--permute-colors", help="One graph for all orders of the colours.")
]
Bipartite = Annotated[bool, typer.Option("--bipartite", help="Only bipartite graphs.")]
Melonic = Annotated[bool, typer.Option("--melonic", help="Only melonic graphs.")]
Loops = Annotated[
    bool, typer.Option("--loops/--no-loops", help="Whether to keep graphs with loops.")
]
Noise = Annotated[str, typer.Option(help="iid or symmetric.")]
Ensemble = Annotated[
    str, typer.Option(help="iid, symmetric, antisymmetric, traceless, complex or haar.")
]
SymmetricModes = Annotated[
    list[str] | None,
    typer.Option(help="Average iid noise over the orders of these modes, such as 0,1. Repeat it."),
]
Cumulants = Annotated[
    str | None,
    typer.Option(help="Of the noise's entries, from the third: numbers or symbols, such as 0,k4."),
]
Spike = Annotated[bool, typer.Option("--spike", help="Add a spike of strength beta.")]
Strengths = Annotated[
    str | None, typer.Option(help="Add orthogonal spikes of these strengths, such as 2,b.")
]
Sigma = Annotated[str, typer.Option(help="The size of the noise: a number or a symbol.")]
Leading = Annotated[bool, typer.Option("--leading", help="Keep the leading term in n.")]
Alpha = Annotated[float, typer.Option(help="The chance of a false alarm.")]
Single = Annotated[
    bool, typer.Option("--single", help="Multiply in single precision, and add up in double.")
]
Symmetric = Annotated[bool, typer.Option("--symmetric", help="The tensor is symmetric.")]
Seed = Annotated[int, typer.Option(help="The seed for anything random.", callback=checked_seed)]
MemoryLimit = Annotated[
    str | None, typer.Option(help="Working memory beside the input, such as 500MB or 2GiB.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def outputs(what: str) -> Any:
    """The option ``-o``, which may be repeated."""
    return typer.Option("--output", "-o", help=f"Also save {what}. Repeat it for several.")


Output = Annotated[list[Path] | None, outputs("the result, as .json or .txt")]
ArrayOutput = Annotated[list[Path] | None, outputs("the result, as .npz, .json or .csv")]
Plot = Annotated[Path | None, typer.Option(help="Also draw the result, as .png, .pdf or .svg.")]
OneVector = Annotated[
    bool | None, typer.Option(help="Fit one vector for all modes; by default, as the tensor is.")
]


def data_option(help: str) -> Any:
    """One that comes between a file and a model."""
    return typer.Option(help=help, rich_help_panel="Samples and modes")


Fold = Annotated[
    str | None, data_option("Make each row a tensor: 4,5 or site=4,band=5. The last is fastest.")
]
Modes = Annotated[str | None, data_option("Put these modes first, by name or number.")]


@dataclass(frozen=True)
class NoiseOptions:
    """``--noise``, ``--symmetric-modes`` and ``--cumulants``."""

    name: str
    groups: list[str] | None = None
    cumulants: str | None = None

    def read(self) -> Any:
        """As the functions take it."""
        if not self.groups and self.cumulants is None:
            return self.name
        if self.name != "iid" and (self.groups or self.name != "symmetric"):
            flag = "--symmetric-modes" if self.groups else "--cumulants"
            raise ic.InvariantError(f"{flag} does not go with --noise {self.name}. Leave one out.")
        symmetric: Any = self.name == "symmetric" or [read_shape(g) for g in self.groups or []]
        given = () if self.cumulants is None else read_numbers(self.cumulants, "--cumulants")
        return ic.Noise(symmetric, given)

    def record(self) -> dict[str, Any]:
        """For JSON."""
        groups = [read_shape(group) for group in self.groups or []]
        given = {"noise": self.name, "symmetric_modes": groups, "cumulants": self.cumulants}
        return {name: value for name, value in given.items() if value}

    def __str__(self) -> str:
        return f"{self.read()} noise"


def read_numbers(text: str, flag: str) -> list[Any]:
    """Exact numbers, such as 0.1 or 1/3, or the names of symbols. Nothing is evaluated."""
    from invariantc.theory.symbols import number_or_symbol

    return [number_or_symbol(word.strip(), flag) for word in text.split(",")]


def read_sigma(text: str) -> Any:
    """The value of ``--sigma``. A whole number keeps the formulas exact."""
    try:
        size = float(text)
    except ValueError:
        from invariantc.theory.symbols import number_or_symbol

        return number_or_symbol(text.strip(), "--sigma")
    return int(size) if size.is_integer() else size


def read_spikes(spike: bool, strengths: str | None) -> tuple[Any, str]:
    """``--spike`` and ``--strengths`` as the functions take them, and in words."""
    if strengths is None:
        return spike, "with spike" if spike else "no spike"
    return read_numbers(strengths, "--strengths"), f"spikes of {strengths}"


def read_graph(text: str, order: int | None, cut: str | None = None) -> "ic.Graph":
    """A graph from its name, its einsum text or its file. ``order`` applies to names only."""
    name, order = text.strip().lower(), 3 if order is None else order
    if name in ("tetrahedron", "k33", "prism", "cube"):
        graph: ic.Graph = getattr(ic, name)()
    elif name in ("melon", "tadpole"):
        graph = ic.melon(order) if name == "melon" else ic.tadpole(order)
    elif match := re.fullmatch(r"pillow[-_]?(\d{0,3})", name):
        graph = ic.pillow(int(match[1] or 0), order)
    elif name.endswith(".toml"):
        graph = ic.Graph.load(text)
    else:
        try:
            graph = ic.Graph.parse(text)
        except ic.GraphError as error:
            if "," in text or "->" in text:
                raise
            raise ic.GraphError(
                f"{text!r} is not a graph's name ({_NAMES}) or a .toml file. "
                f"As einsum text: {error}"
            ) from None
    return graph if cut is None else graph.cut(cut)


def graph_files(*texts: str | None) -> list[Path]:
    """The files that :func:`read_graph` would read."""
    return [Path(text) for text in texts if text and text.strip().lower().endswith(".toml")]


def read_shape(text: str) -> tuple[Any, ...]:
    """Sizes that are whole numbers or the names of symbols."""
    parts = re.split(r"\s*[,×]\s*|(?<=\d)\s*x\s*(?=\d)|\s+", text.strip("()[] "))
    return tuple(int(part) if re.fullmatch(r"-?\d{1,18}", part) else part for part in parts)


def whole_shape(sizes: tuple[Any, ...], order: int) -> tuple[Any, ...]:
    """One size stands for every mode."""
    return sizes * order if len(sizes) == 1 else sizes


def read_graph_and_shape(
    text: str, shape: str | None, order: int | None, cut: str | None = None
) -> tuple["ic.Graph", Any]:
    """A graph, and the sizes if they are given."""
    sizes = None if shape is None else read_shape(shape)
    graph = read_graph(text, len(sizes) if sizes and sizes[1:] and order is None else order, cut)
    if order not in (None, graph.order):
        raise ic.GraphError(f"{text} has order {graph.order}, not {order}.")
    return graph, sizes and whole_shape(sizes, graph.order)


def read_bytes(text: str | None) -> float | None:
    """A memory size: a number of bytes, or one with a decimal or binary unit."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*(?:e\d+)?) *(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise ic.InvariantError(f"cannot read the memory limit {text!r}. Write it like 500MB.")
    base: float = 1024 if match[3] else 1000
    return float(match[1]) * base ** _UNITS[match[2] or ""]
