"""The command that fits a statistical model to a file."""

import inspect
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.fit_parameters import (
    MODELS,
    estimator,
    files_in,
    flags_of,
    naming_options,
    read_value,
)
from invariantc.cli.inputs import Input, Reading, reads_a_file
from invariantc.cli.messages import Flags, as_options, model_name
from invariantc.cli.report import TEXT_FORMATS, Report, Writers, warn
from invariantc.summaries.text import aligned


def _model(help: str, *flags: str, **options: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Model", **options)


Settings = Annotated[
    list[str] | None,
    _model("Any other parameter, such as lags=2. Repeat it.", "--set", metavar="NAME=VALUE"),
]
Seed = Annotated[
    int | None, _model("The seed for anything random; by default 0.", callback=arg.checked_seed)
]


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
    settings: Settings = None,
    seed: Seed = None,
    memory_limit: arg.MemoryLimit = None,
    response: Annotated[
        Path | None, arg.data_option("A file with a regression's responses.")
    ] = None,
    response_variable: Annotated[
        list[str] | None,
        arg.data_option(
            "The array or column of responses, in that file or else in FILE. Repeat it."
        ),
    ] = None,
    groups: Annotated[
        str | None,
        arg.data_option(
            "Samples to hold out together: a file of labels, or an array or column's name."
        ),
    ] = None,
    fold: arg.Fold = None,
    modes: arg.Modes = None,
    as_json: arg.Json = False,
    output: Annotated[
        list[Path] | None,
        arg.outputs("the model (.npz), its table (.csv), the fitted tensor (.npy), .json or .txt"),
    ] = None,
    plot: arg.Plot = None,
) -> None:
    """Fit a statistical model: a decomposition, a regression, a clustering or a time series."""
    flags = {"--rank": rank, "--components": components, "--seed": seed}
    model = estimator(name, {**flags, "--memory-limit": memory_limit}, settings or [])
    title = type(model).__name__
    _refuse_unused_options(model, reading, response, response_variable, groups, fold, modes)
    if plot and not hasattr(model, "plot"):
        raise ic.InvariantError(f"--plot does not apply to {model_name(title)}. Leave it out.")
    formats = (".npz", ".csv", *[".npy"] * hasattr(model, "reconstruct"), *TEXT_FORMATS)
    inputs = [Path(each) for each in (file, response, groups, *files_in(settings)) if each]
    report = Report(as_json, output, inputs, formats, plot)

    from invariantc.cli.fit_data import DataOptions

    data_options = DataOptions(fold, modes, response, response_variable or [], groups)
    X, y, by_sample = _read(model, file, reading, data_options)
    if model._table_layout == "hyperedges" and getattr(X, "ndim", 2) != 2:
        raise ic.FileError(f"{file} holds a tensor, not a line of nodes for each hyperedge.")
    given = None if isinstance(X, list) else Input.of(X)
    if given and given.absent and model._estimates_absent:
        # Such a model estimates the absent entries, and zeros would leave nothing to estimate.
        given = replace(given, absent="missing")

    options = flags_of(model)
    with naming_options(options), reading.placed(X) as placed, _recording(options) as messages:
        model.fit(placed, y, **by_sample)
    summary = model.summary()
    doubts = [as_options(each, options) for each in summary.warnings]
    summary = ic.Summary.of(None, summary.rows, summary.tables, doubts)
    # A terminal shows both streams, so there the summary's warnings would stand twice.
    is_shown = not as_json and sys.stdout.isatty() and sys.stderr.isatty()
    for message in messages:
        if not (is_shown and message in doubts):
            warn(message)

    record = {
        "model": title,
        "parameters": model._saved_parameters(),
        **(asdict(given) if given else {"hyperedges": len(X)}),
        "coords": model.coords_,
        "warnings": messages,
        **results_of(model),
    }
    lines = given.after(summary) if given else [summary, "", *aligned(_hypergraph_rows(X, model))]
    report.emit(record, lines, _writers(model, X))
    if plot:
        report.draw(model.plot)


@reads_a_file
def select_rank(
    name: Annotated[str, typer.Argument(metavar="MODEL", help="cp, tucker or odeco.")],
    file: arg.TensorFile,
    reading: Reading,
    ranks: Annotated[str, _model("Such as 1-6 or 2,4,8; for tucker also 2x3x2,3x3x3.")] = "1-6",
    settings: Settings = None,
    seed: Seed = None,
    memory_limit: arg.MemoryLimit = None,
    fold: arg.Fold = None,
    modes: arg.Modes = None,
    as_json: arg.Json = False,
    output: Annotated[
        list[Path] | None,
        arg.outputs("the best model (.npz), the evidence (.csv), .json or .txt"),
    ] = None,
    plot: arg.Plot = None,
) -> None:
    """Fit a decomposition at several ranks, and give the evidence for each."""
    model = estimator(name, {"--seed": seed, "--memory-limit": memory_limit}, settings or [])
    if not hasattr(model, "to_tensorly"):
        raise ic.InvariantError(f"select-rank takes cp, tucker or odeco; got {name!r}.")
    if model.rank != "auto":
        raise ic.InvariantError("give the ranks with --ranks, not with --set.")
    _refuse_unused_options(model, reading, None, None, None)
    inputs, wanted = [file, *files_in(settings)], _ranks(ranks)
    report = Report(as_json, output, inputs, (".npz", ".csv", *TEXT_FORMATS), plot)

    from invariantc.cli.fit_data import DataOptions
    from invariantc.io.positions import write_table

    X = _read(model, file, reading, DataOptions(fold, modes))[0]
    with naming_options({**flags_of(model), "rank": "--ranks"}), reading.placed(X) as placed:
        found = ic.models.select_rank(model, placed, wanted)
    given, table = Input.of(X), found._table()
    record = {"model": type(model).__name__, **asdict(given), "best": found.best}
    writers = {**_writers(found.models[found.best], X), ".csv": lambda to: write_table(to, table)}
    report.emit(
        record | {"ranks": list(map(asdict, found.rows))}, given.after(found.summary()), writers
    )
    report.draw(found.plot)


def _ranks(text: str) -> list[Any]:
    """Numbers, ranges of them, and ranks for each mode.

    Examples
    --------
    >>> _ranks("1-3, 5, 2x3xnone")
    [1, 2, 3, 5, (2, 3, None)]
    """
    ranks: list[Any] = []
    for word in text.lower().replace(" ", "").split(","):
        if (ends := re.fullmatch(r"(\d{1,4})(?:-|\.\.|:)(\d{1,4})", word)) and int(ends[1]) <= int(
            ends[2]
        ):
            ranks += range(int(ends[1]), int(ends[2]) + 1)
        elif re.fullmatch(r"\d+|(\d+|none)([x×](\d+|none))+", word):
            ranks.append(read_value(re.sub("[x×]", ",", word)))
        else:
            raise ic.InvariantError(f"write --ranks like 1-6, 2,4,8 or 2x3x2,3x3x3; got {text!r}.")
    return ranks


def _read(model: Any, file: Path, reading: Reading, options: Any) -> Any:
    if getattr(model, "memory_limit", None) or reading.scheduler or reading.workers:
        options.refuse_reading_whole(file)
    X, *rest = options.read(file, reading, model._table_layout)
    start = getattr(getattr(model, "init", None), "factors_", None)
    if start and len(start[0]) != X.shape[0]:  # the saved fit had other samples
        model.set_params(init=[None, *start[1:]])
    return X, *rest


@contextmanager
def _recording(flags: Flags) -> Iterator[list[str]]:
    """The distinct warnings, once it has ended, without the name of the model."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield messages
    texts = (re.sub(r"^[A-Z]\w+: ", "", str(each.message)) for each in caught)
    messages += dict.fromkeys(as_options(text, flags) for text in texts)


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
    groups: str | None,
    *reshaping: str | None,
) -> None:
    """An option that the model cannot use is an error."""
    title, unused = model_name(type(model).__name__), dict[str, object]()
    if not model.__sklearn_tags__().target_tags.required:
        unused |= {
            "--response": response,
            "--response-variable": response_variable,
            "--groups": groups,
        }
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
