"""The command that fits a statistical model to a file."""

import inspect
import os
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.fit_parameters import MODELS, estimator
from invariantc.cli.inputs import Input, Reading, reads_a_file
from invariantc.cli.report import TEXT_FORMATS, Report, Writers, warn
from invariantc.summaries.text import aligned


def _model(help: str, *flags: str, **options: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Model", **options)


def _data(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Samples and modes")


@reads_a_file
def fit(
    name: Annotated[str, typer.Argument(metavar="MODEL", help=f"{', '.join(MODELS)}.")],
    file: arg.TensorFile,
    reading: Reading,
    rank: Annotated[
        str | None,
        _model("Such as 3, 2,3,4 or auto. In a model without one, its number of components."),
    ] = None,
    components: Annotated[
        str | None, _model("The number of components or clusters.", "--components", "--clusters")
    ] = None,
    settings: Annotated[
        list[str] | None,
        _model("Any other parameter, such as lags=2. Repeat it.", "--set", metavar="NAME=VALUE"),
    ] = None,
    seed: Annotated[
        int | None, _model("The seed for anything random; by default 0.", callback=arg.checked_seed)
    ] = None,
    memory_limit: arg.MemoryLimit = None,
    response: Annotated[Path | None, _data("A file with a regression's responses.")] = None,
    response_variable: Annotated[
        list[str] | None,
        _data("The array or column of responses, in that file or else in FILE. Repeat it."),
    ] = None,
    fold: Annotated[
        str | None, _data("Make each row a tensor: 4,5 or site=4,band=5. The last is fastest.")
    ] = None,
    modes: Annotated[str | None, _data("Put these modes first, by name or number.")] = None,
    as_json: arg.Json = False,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            help="Also save the model (.npz), its factors or clusters (.csv), the fitted tensor "
            "(.npy) or what is printed (.json, .txt). Repeat it for several.",
        ),
    ] = None,
    plot: arg.Plot = None,
) -> None:
    """Fit a statistical model: a decomposition, a regression, a clustering or a time series."""
    flags = {"--rank": rank, "--components": components, "--seed": seed}
    model = estimator(name, {**flags, "--memory-limit": memory_limit}, settings or [])
    title = type(model).__name__
    _refuse_unused_options(model, reading, response, response_variable, fold, modes)
    formats = (".npz", ".csv", *[".npy"] * hasattr(model, "reconstruct"), *TEXT_FORMATS)
    report = Report(as_json, output, [file, response] if response else [file], formats, plot)

    from invariantc.cli import fit_data

    data_options = fit_data.DataOptions(fold, modes, response, response_variable or [])
    if getattr(model, "memory_limit", None) or reading.scheduler or reading.workers:
        data_options.refuse_reading_whole(file)
    X, y = data_options.read(file, reading, model._table_layout)
    given = None if isinstance(X, list) else Input.of(X)
    if given and given.absent and model._estimates_absent:
        # Such a model estimates the absent entries, and zeros would leave nothing to estimate.
        given = replace(given, absent="missing")

    with reading.placed(X) as placed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model.fit(placed, y)
    messages = list(dict.fromkeys(str(each.message) for each in caught))
    for message in messages:
        warn(message)

    record = {
        "model": title,
        "parameters": model.get_params(),
        **(asdict(given) if given else {"hyperedges": len(X)}),
        "coords": model.coords_,
        "warnings": messages,
        **results_of(model),
    }
    summary = model.summary()
    lines = given.after(summary) if given else [summary, "", *aligned(_hypergraph_rows(X, model))]
    report.emit(record, lines, _writers(model, X))
    report.draw(model.plot)


def results_of(model: Any) -> dict[str, Any]:
    """The public attributes, without their final underscore."""
    from invariantc.models.state import fitted_state

    return {
        name.removesuffix("_"): value
        for name, value in fitted_state(model).items()
        if name.endswith("_") and name != "feature_names_in_"  # the labels repeat those
    }


def _hypergraph_rows(hyperedges: Any, model: Any) -> dict[str, str | None]:
    return {
        "hyperedges": f"{len(hyperedges):,}, on {len(model.nodes_):,} nodes",
        "read as": "; ".join(hyperedges.reading) or None,
    }


def _refuse_unused_options(
    model: Any,
    reading: Reading,
    response: Path | None,
    response_variable: list[str] | None,
    *reshaping: str | None,
) -> None:
    """An option that the model cannot use is an error."""
    title, unused = type(model).__name__, dict[str, object]()
    if not model.__sklearn_tags__().target_tags.required:
        unused |= {"--response": response, "--response-variable": response_variable}
    elif response is None and response_variable is None:
        raise ic.InvariantError(f"{title} needs --response FILE or --response-variable NAME.")
    if "memory_limit" not in model.get_params():
        unused |= {"--scheduler": reading.scheduler, "--workers": reading.workers}
    if model._table_layout == "hyperedges":
        unused |= dict(zip(["--fold", "--modes"], reshaping))
    for flag, value in unused.items():
        if value is not None:
            raise ic.InvariantError(f"{flag} does not apply to {title}. Leave it out.")


def _writers(model: Any, X: Any) -> Writers:
    from invariantc.io.archives import write_archive
    from invariantc.io.positions import write_positions
    from invariantc.io.saved_models import model_arrays

    return {
        ".npz": lambda path: write_archive(path, model_arrays(model)),
        ".csv": lambda path: write_positions(path, model._positions(X)),
        ".npy": lambda path: _write_fitted(path, model, X),
    }


def _write_fitted(path: Path, model: Any, X: Any) -> None:
    """A model whose ``reconstruct`` takes ``out`` fills the file without holding the tensor."""
    import numpy as np

    if "out" in inspect.signature(model.reconstruct).parameters:
        out = np.lib.format.open_memmap(path, "w+", float, tuple(map(int, X.shape)))
        if hasattr(os, "posix_fallocate"):  # a full disk would end a write to a map with SIGBUS
            with path.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
        model.reconstruct(out)
        out.flush()
    else:
        np.save(path, model.reconstruct())
