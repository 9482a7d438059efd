"""The commands that apply a saved model to a file."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.inputs import Input, Reading, reads_a_file
from invariantc.cli.messages import model_name
from invariantc.cli.report import TEXT_FORMATS, Report
from invariantc.cli.startup import load_estimators
from invariantc.summaries.text import format_shape

_FORMATS = (".npy", ".csv", *TEXT_FORMATS)
_METHODS = {"transform": "transform", "predict": "predict", "forecast": "get_forecast"}

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="The .npz file that fit saved.")]
Outputs = Annotated[
    list[Path] | None,
    arg.outputs("the array (.npy), the labelled table (.csv), .json or .txt"),
]


def commands_for(model: Any) -> list[str]:
    """Those that take it."""
    return [command for command, method in _METHODS.items() if hasattr(model, method)]


def _loaded(path: Path, command: str, reading: Reading) -> Any:
    if path.suffix.lower() != ".npz":
        raise ic.FileError(f"the model comes first, as the .npz file that fit saved; got {path}.")
    load_estimators()
    model = ic.load_model(path)
    name = model_name(type(model).__name__)
    if command not in (others := commands_for(model)):
        advice = f"Use {' or '.join(others)}." if others else "It describes only its own data."
        raise ic.InvariantError(f"{path} holds a {name} model, which cannot {command}. {advice}")
    if "memory_limit" not in model.get_params() and (reading.scheduler or reading.workers):
        raise ic.InvariantError(
            f"--scheduler and --workers do not apply to {name}. Leave them out."
        )
    return model


def _read(model: Any, file: Path, reading: Reading, fold: str | None, modes: str | None) -> Any:
    from invariantc.cli.fit_data import DataOptions, with_labels_like

    return with_labels_like(DataOptions(fold, modes).read(file, reading, None)[0], model)


def _applied(method: Any, X: Any, reading: Reading) -> Any:
    try:
        with reading.placed(X) as placed:
            return method(placed)
    except ic.ShapeError as error:
        raise ic.ShapeError(
            f"{error} The file was read as {Input.of(X).rows()['shape']}. If the fit had --fold, "
            "--modes or --drop, give them here too, and drop any column of responses."
        ) from error


def _sample_table(model: Any, X: Any, columns: dict[str, Any]) -> Any:
    """A row for each sample."""
    from invariantc.summaries.tables import Positions, Table

    name, labels = model._sample_axis(X)
    part = Positions.of(name, labels, columns)
    return Table("samples", [(name, part.label_column()), *part.columns.items()], keys=1)


def _entry_table(model: Any, X: Any, title: str, values: Any) -> Any:
    """A row for each entry of a result that has the shape of the data."""
    from invariantc.summaries.tables import entry_table

    others = map(model._axis_labels, range(1, values.ndim))
    return entry_table("entries", [model._sample_axis(X), *others], {title: values})


def _emit(
    report: Report, model: Any, X: Any, summary: "ic.Summary", values: Any, record: dict[str, Any]
) -> None:
    import numpy as np

    from invariantc.io.positions import write_table

    given = None if X is None else Input.of(X)
    report.emit(
        {"model": type(model).__name__, **(asdict(given) if given else {}), **record},
        given.after(summary) if given else [summary],
        {
            ".npy": lambda path: np.save(path, values, allow_pickle=False),
            ".csv": lambda path: write_table(path, summary.tables[0]),
        },
    )


def _emit_samples(
    report: Report, model: Any, X: Any, table: Any, arrays: dict[str, Any], labels: Any
) -> None:
    (name, values), *_ = arrays.items()
    rows = {"model": type(model).__name__, name: format_shape(values.shape)}
    _emit(
        report, model, X, ic.Summary.of(None, rows, [table]), values, {"labels": labels, **arrays}
    )


@reads_a_file
def transform(
    saved: ModelFile,
    file: arg.TensorFile,
    reading: Reading,
    fold: arg.Fold = None,
    modes: arg.Modes = None,
    as_json: arg.Json = False,
    output: Outputs = None,
) -> None:
    """Give the scores of new samples in a saved model."""
    report = Report(as_json, output, [saved, file], _FORMATS)
    model = _loaded(saved, "transform", reading)
    X = _read(model, file, reading, fold, modes)
    scores = _applied(model.transform, X, reading)
    if isinstance(model, ic.models.MultiwayScaler):
        table = _entry_table(model, X, "value", scores)
    else:
        table = _sample_table(model, X, {"component": scores})
    _emit_samples(report, model, X, table, {"scores": scores}, model._sample_axis(X)[1])


@reads_a_file
def predict(
    saved: ModelFile,
    file: arg.TensorFile,
    reading: Reading,
    fold: arg.Fold = None,
    modes: arg.Modes = None,
    as_json: arg.Json = False,
    output: Outputs = None,
) -> None:
    """Predict responses, clusters, each next step of a series, or the entries that a file lists."""
    from invariantc.summaries.text import plain

    report = Report(as_json, output, [saved, file], _FORMATS)
    model = _loaded(saved, "predict", reading)
    if model._estimates_absent:
        from invariantc.cli.entries import listed_entries

        X, predicted, table = listed_entries(model, file, reading, fold or modes)
        _emit_samples(report, model, X, table, {"predictions": predicted}, None)
        return
    X = _read(model, file, reading, fold, modes)
    arrays, more = {"predictions": _applied(model.predict, X, reading)}, {}
    if hasattr(model, "predict_proba"):
        chances = arrays["probabilities"] = model.predict_proba(X)
        is_one_column = arrays["predictions"].ndim == 1 and hasattr(model, "classes_")
        names = plain(model.classes_) if is_one_column else range(chances.shape[1])
        more = {f"probability_{name}": column for name, column in zip(names, chances.T)}
    if hasattr(model, "forecast"):
        table = _entry_table(model, X, "prediction", arrays["predictions"])
    else:
        title = "cluster" if hasattr(model, "labels_") else "prediction"
        table = _sample_table(model, X, {title: arrays["predictions"], **more})
    _emit_samples(report, model, X, table, arrays, model._sample_axis(X)[1])


@reads_a_file
def forecast(
    saved: ModelFile,
    reading: Reading,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="The series to go on from; by default the fit's."),
    ] = None,
    steps: Annotated[int, typer.Option(help="How many steps ahead.")] = 1,
    level: Annotated[float, typer.Option(help="The chance that each interval holds.")] = 0.95,
    fold: arg.Fold = None,
    modes: arg.Modes = None,
    as_json: arg.Json = False,
    output: Outputs = None,
) -> None:
    """Forecast a time series with a saved model, with intervals."""
    report = Report(as_json, output, [saved, *filter(None, [file])], _FORMATS)
    model = _loaded(saved, "forecast", reading)
    if file:
        X = _read(model, file, reading, fold, modes)
        found = _applied(lambda history: model.get_forecast(steps, history, level), X, reading)
    elif reading != Reading() or fold or modes:
        raise ic.InvariantError("those options say how to read a series, but no FILE was given.")
    else:
        X, found = None, model.get_forecast(steps, level=level)
    record = {
        "level": level,
        "coords": {name: labels for name, labels in found.axes if labels is not None},
        **{"forecast": found.mean, "lower": found.lower, "upper": found.upper},
    }
    _emit(report, model, X, found.summary(), found.mean, record)
