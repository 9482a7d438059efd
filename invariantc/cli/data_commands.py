"""The commands that work on a tensor."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.inputs import Input, Reading, reads_a_file
from invariantc.cli.report import TEXT_FORMATS, Report, Writers, format_array

_ARRAY_FORMATS = (".npz", ".json", ".csv")

Correlated = Annotated[
    str, typer.Option(help="The modes of correlated noise, such as 0,2 or time; auto or none.")
]
Beyond = Annotated[
    str | None,
    typer.Option(help="Of no interest: mean, main-effects, or the .npz of a fit or of spikes."),
]


def _fit_files(beyond: str | None) -> list[Path]:
    return [Path(beyond)] if beyond and beyond.lower().endswith(".npz") else []


def _noise_options(tensor: Any, correlated: str, beyond: str | None) -> dict[str, Any]:
    """``correlated`` and ``beyond``, as the functions take them."""
    from invariantc.arrays import modes_of
    from invariantc.io.archives import reading_archive

    names, word = [mode.name for mode in modes_of(tensor)], correlated.strip().lower()
    modes: Any = [each.strip() for each in correlated.split(",") if each.strip()]
    modes = [int(m) if m.removeprefix("-").isdecimal() and m not in names else m for m in modes]
    known: Any = {"main-effects": "main effects"}.get(beyond or "", beyond)
    for path in _fit_files(beyond):
        with reading_archive(path) as arrays:
            is_model = "model" in arrays
        known = ic.load_model(path) if is_model else ic.load_recovery(path)
    return {"correlated": {"auto": "auto", "none": ()}.get(word, modes), "beyond": known}


def _load(
    reading: Reading, file: Path, graph: str | None, cut: str | None = None
) -> tuple[Any, Any]:
    """The tensor, and the graph if one is named. A cut alone is the melon's."""
    if cut is not None and graph is None:
        graph = "melon"
    tensor = reading.tensor(file)
    # A named graph takes the tensor's order. Below 2 there is none, and the shape is the fault.
    order = len(tensor.shape) if len(tensor.shape) >= 2 else None
    return tensor, None if graph is None else arg.read_graph(graph, order, cut)


@reads_a_file
def evaluate(
    graph: arg.GraphText,
    file: arg.TensorFile,
    reading: Reading,
    cut: arg.Cut = None,
    symmetric: arg.Symmetric = False,
    single: arg.Single = False,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Also save the result, as .npy, .json or .txt."),
    ] = None,
) -> None:
    """Compute a graph on a tensor: a number, or an array if the graph has open legs."""
    import numpy as np

    from invariantc.arrays import modes_of
    from invariantc.arrays.modes import leg_modes
    from invariantc.graph.expression import terms_of

    report = Report(as_json, output, [file, *arg.graph_files(graph)], (".npy", *TEXT_FORMATS))
    tensor, g = _load(reading, file, graph, cut)
    limit, given = arg.read_bytes(memory_limit), Input.of(tensor)
    with reading.placed(tensor) as X:
        precision: Any = "single" if single else "double"
        value = ic.evaluate(g, X, symmetric=symmetric, memory_limit=limit, precision=precision)
    lines = [repr(value)]
    if isinstance(value, ic.SparseTensor):
        value = value.form()
    terms = terms_of(g)
    legs = leg_modes(terms, {g.operand: modes_of(tensor)})
    axes = [legs[leg][0] for leg in range(len(g.legs)) if given.dims]
    names = tuple(mode.name for mode in axes) or None
    if g.legs:
        lines = [f"# {Input(value.shape, names).rows()['shape']}"]
        if output and output.suffix.lower() == ".txt":
            lines += [" ".join(map(repr, r)) for r in value.reshape(-1, value.shape[-1]).tolist()]
        else:
            lines.append(format_array(value))
    lines += [f"# tensor: {given.rows()['shape']}"] if given.reading else []
    lines += [f"# {line}" for line in given.remarks()]
    record = {
        "graph": g.einsum,
        **asdict(given),
        "value_dims": names,
        "coords": {mode.name: mode.labels for mode in axes if mode.labels is not None},
        "value": value,
    }
    report.emit(record, lines, {".npy": lambda path: np.save(path, value)})


def detection_record(result: "ic.Detection") -> dict[str, Any]:
    """The fields that JSON shows."""
    return {name: value for name, value in asdict(result).items() if name != "null_scores"}


@reads_a_file
def detect(
    file: arg.TensorFile,
    reading: Reading,
    graph: arg.OptionalGraph = None,
    cut: arg.Cut = None,
    eigenvalue: Annotated[
        bool, typer.Option("--eigenvalue", help="Test the top eigenvalues of the graph's cuts.")
    ] = False,
    statistic: Annotated[
        str | None, typer.Option(help="Test only this: fit, invariant or eigenvalue.")
    ] = None,
    correlated: Correlated = "auto",
    beyond: Beyond = None,
    sigma: Annotated[
        float | None, typer.Option(help="The size of the noise, if it is Gaussian and known.")
    ] = None,
    alpha: arg.Alpha = 0.01,
    seed: arg.Seed = 0,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
    plot: arg.Plot = None,
) -> None:
    """Test a tensor for a signal."""
    report = Report(
        as_json, output, [file, *arg.graph_files(graph), *_fit_files(beyond)], figure=plot
    )
    tensor, g = _load(reading, file, graph, cut)
    if eigenvalue and statistic not in (None, "eigenvalue"):
        raise ic.InvariantError("give --eigenvalue or --statistic, not both.")
    options = _noise_options(tensor, correlated, beyond)
    options["statistic"] = "eigenvalue" if eigenvalue else statistic
    limit, given = arg.read_bytes(memory_limit), Input.of(tensor)
    with reading.placed(tensor) as X:
        result = ic.detect(X, g, sigma, alpha, seed, limit, **options)
    report.emit({**asdict(given), **detection_record(result)}, given.after(result.summary()))
    report.draw(result.plot)


def _spike_writers(record: dict[str, Any], result: "ic.Recovery | ic.Spikes") -> Writers:
    from invariantc.io.positions import write_positions
    from invariantc.io.saved_spikes import write_spikes

    return {
        ".npz": lambda path: write_spikes(path, record),
        ".csv": lambda path: write_positions(path, result._positions()),
    }


@reads_a_file
def recover(
    file: arg.TensorFile,
    reading: Reading,
    graph: arg.OptionalGraph = None,
    cut: arg.Cut = None,
    method: Annotated[
        str | None, typer.Option(help="Start from unfolding, homotopy, power or amp instead.")
    ] = None,
    refine: Annotated[bool, typer.Option(help="Continue by power iteration.")] = True,
    symmetric: arg.OneVector = None,
    correlated: Correlated = "auto",
    beyond: Beyond = None,
    seed: arg.Seed = 0,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.ArrayOutput = None,
    plot: arg.Plot = None,
) -> None:
    """Estimate the strongest spike in a tensor: its strength and a vector for each mode."""
    report = Report(
        as_json, output, [file, *arg.graph_files(graph), *_fit_files(beyond)], _ARRAY_FORMATS, plot
    )
    tensor, g = _load(reading, file, graph, cut)
    named: Any = method and method.lower()
    options = _noise_options(tensor, correlated, beyond)
    limit, given = arg.read_bytes(memory_limit), Input.of(tensor)
    with reading.placed(tensor) as X:
        result = ic.recover(X, g, refine, symmetric, seed, limit, method=named, **options)
    record = {"graph": g and g.einsum, "method": named, **asdict(given), **asdict(result)}
    record["coords"] = result.coords
    report.emit(record, given.after(result.summary()), _spike_writers(record, result))
    report.draw(result.plot)


@reads_a_file
def recover_all(
    file: arg.TensorFile,
    reading: Reading,
    rank: Annotated[
        int | None, typer.Option(help="The number of spikes; by default, as many as stand out.")
    ] = None,
    symmetric: arg.OneVector = None,
    correlated: Correlated = "auto",
    beyond: Beyond = None,
    seed: arg.Seed = 0,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.ArrayOutput = None,
) -> None:
    """Count the spikes in a tensor, and estimate them all."""
    import numpy as np

    from invariantc.arrays import modes_of
    from invariantc.arrays.modes import dims_and_coords

    report = Report(as_json, output, [file, *_fit_files(beyond)], _ARRAY_FORMATS)
    tensor, _ = _load(reading, file, None)
    options = _noise_options(tensor, correlated, beyond)
    limit, given = arg.read_bytes(memory_limit), Input.of(tensor)
    with reading.placed(tensor) as X:
        spikes = ic.recover_all(
            X, "auto" if rank is None else rank, symmetric, seed, limit, **options
        )
    record = {**asdict(given), "coords": dims_and_coords(modes_of(tensor))[1], "rank": len(spikes)}
    record |= {f.name: [getattr(spike, f.name) for spike in spikes] for f in fields(ic.Recovery)}
    record["vectors"] = [
        np.reshape([spike.vectors[mode] for spike in spikes], (-1, size))
        for mode, size in enumerate(tensor.shape)
    ]
    record["warnings"] = spikes._warnings
    report.emit(record, given.after(spikes.summary()), _spike_writers(record, spikes))
