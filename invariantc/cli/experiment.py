"""The simulation studies."""

import math
import re
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.report import Report

app = typer.Typer(
    help="Simulation studies. Each writes CSV and a figure, and goes on from where it stopped.",
    no_args_is_help=True,
)

Folder = Annotated[
    Path, typer.Option("--output", "-o", help="The folder for the results and the finished trials.")
]
Runs = Annotated[int, typer.Option(help="The tensors for each point.")]
Order = Annotated[int, typer.Option(help="The order, where one size stands for every mode.")]
Betas = Annotated[str | None, typer.Option("--beta", help="Strengths, such as 15,17.5,20.")]
Multiples = Annotated[
    str | None, typer.Option("--multiple", help="Strengths in units of n^(order/4), such as 1,1.5.")
]
Shapes = Annotated[
    list[str] | None, typer.Option("--shape", help="Sizes, such as 5,40,60. It may be repeated.")
]
Then = Annotated[
    str, typer.Option(help="Steps for signal and noise together, such as ar90on1+uneven2.")
]

_FOLDER = Path("invariantc-experiment")
_CHECKED_SHAPES = ["30,30,30", "5,40,60", "6,6,6", "12,12,12,12"]


def _words(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", re.sub(r"\s*\+\s*", "+", text.lower()))


def _shape(text: str, order: int) -> tuple[int, ...]:
    from invariantc.compiler.ir.spec import checked_shape

    shape = checked_shape(arg.whole_shape(arg.read_shape(text), max(order, 1)))
    if len(shape) < 3 or min(shape) < 2:
        raise ic.ShapeError(f"a study needs three or more sizes, each from 2; got {shape}.")
    return shape


def _strengths(betas: str | None, multiples: str | None, shape: tuple[int, ...]) -> list[float]:
    from invariantc.experiments.detection import unit_of_beta

    strengths = []
    for text, unit in (betas, 1), (multiples, unit_of_beta(shape)):
        for word in _words(text or ""):
            if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", word) or math.isinf(float(word)):
                raise ic.InvariantError(
                    f"a strength is a number from 0, such as 17.5; got {word!r}."
                )
            strengths.append(float(f"{float(word) * unit:.6g}"))
    return strengths


def _run(study: Any, runs: int, seed: int, folder: Path, as_json: bool) -> None:
    from invariantc.experiments.trials import run_study
    from invariantc.summaries.tables import Table

    summary, paths = run_study(study, runs, seed, folder)
    lines = Table.of_records(study.name, summary, most=None).lines()
    files = list(map(str, paths))
    record = {"study": study.name, "seed": seed, "summary": summary, "files": files}
    Report(as_json, None).emit(record, [*lines, "", f"Written: {', '.join(files)}"])


@app.command()
def detection(
    shape: arg.Sizes = "100",
    order: Order = 3,
    noise: arg.Noise = "iid",
    betas: Betas = None,
    multiples: Multiples = None,
    tests: Annotated[
        str,
        typer.Option(
            help="Of melon, default, fit, invariant, recover, default-sigma, eigenvalue, "
            "eigenvalue-sigma."
        ),
    ] = "melon,default",
    then: Then = "",
    alpha: arg.Alpha = 0.01,
    runs: Runs = 200,
    seed: arg.Seed = 0,
    folder: Folder = _FOLDER,
    as_json: arg.Json = False,
) -> None:
    """Histograms of a test with and without a spike, and 1 - IoU and power against beta."""
    from invariantc.experiments.detection import Power

    sizes = _shape(shape, order)
    study = Power(
        sizes,
        noise,
        _strengths(betas, multiples, sizes),
        _words(tests),
        alpha,
        "+".join(_words(then)),
    )
    _run(study, runs, seed, folder, as_json)


@app.command()
def false_alarms(
    shapes: Shapes = None,
    order: Order = 3,
    noises: Annotated[
        str | None, typer.Option(help="Recipes, such as t3,laplace+uneven0+centred1+rounded.")
    ] = None,
    test: Annotated[
        str, typer.Option(help="default, fit, invariant, eigenvalue or recover.")
    ] = "default",
    alpha: arg.Alpha = 0.01,
    runs: Runs = 2000,
    seed: arg.Seed = 0,
    folder: Folder = _FOLDER,
    as_json: arg.Json = False,
) -> None:
    """How often detect fires on pure noise of many kinds, without sigma."""
    from invariantc.experiments.detection import FalseAlarms
    from invariantc.experiments.noises import STANDARD, suits

    sizes = [_shape(text, order) for text in shapes or _CHECKED_SHAPES]
    recipes = _words(noises or "") or [n for n in STANDARD if any(suits(n, s) for s in sizes)]
    _run(FalseAlarms(sizes, recipes, test.lower(), alpha), runs, seed, folder, as_json)


@app.command()
def recovery(
    shape: arg.Sizes = "100",
    order: Order = 3,
    noise: arg.Noise = "symmetric",
    betas: Betas = None,
    multiples: Multiples = None,
    methods: Annotated[
        str | None,
        typer.Option(
            help="Of melon, tadpole, tetrahedron, unfolding, homotopy, power, amp, default, perf."
        ),
    ] = None,
    runs: Runs = 200,
    seed: arg.Seed = 0,
    folder: Folder = _FOLDER,
    as_json: arg.Json = False,
) -> None:
    """Each method's overlap with the truth against beta, with and without power iteration."""
    from invariantc.experiments.recovery import Overlaps

    sizes, names = _shape(shape, order), None if methods is None else _words(methods)
    study = Overlaps(sizes, noise, _strengths(betas, multiples, sizes), names)
    _run(study, runs, seed, folder, as_json)


@app.command()
def spikes(
    shapes: Shapes = None,
    order: Order = 3,
    noise: arg.Noise = "iid",
    most: Annotated[int, typer.Option(help="Plant from 0 up to this many spikes.")] = 4,
    multiple: Annotated[float, typer.Option(help="Their strength, in units of n^(order/4).")] = 2,
    then: Then = "",
    runs: Runs = 100,
    seed: arg.Seed = 0,
    folder: Folder = _FOLDER,
    as_json: arg.Json = False,
) -> None:
    """How often recover_all counts the spikes right."""
    from invariantc.experiments.recovery import SpikeCounts

    sizes = [_shape(text, order) for text in shapes or ["40"]]
    _run(
        SpikeCounts(sizes, noise, most, multiple, "+".join(_words(then))),
        runs,
        seed,
        folder,
        as_json,
    )
