"""The command that does the whole job on examples."""

from pathlib import Path
from typing import Annotated

import typer

from invariantc.cli import arguments as arg
from invariantc.cli.data_commands import detection_record
from invariantc.cli.report import FIGURE_FORMATS, Report
from invariantc.summaries.text import aligned, format_shape


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The figure: .png, .pdf or .svg.")
    ] = Path("invariantc-demo.png"),
    seed: arg.Seed = 0,
    as_json: arg.Json = False,
) -> None:
    """Do the whole job on a planted tensor and on handwritten digits, and draw a figure."""
    from rich.console import Console

    from invariantc.io.results import check_destination

    check_destination(output, FIGURE_FORMATS, ())
    with Console(stderr=True).status("Running the demo"):
        from invariantc.experiments.demo import digits_study, draw, planted_study

        planted, digits = planted_study(seed), digits_study(seed)
        draw(planted, digits, output)

    facts = planted.facts
    overlaps = ", ".join(f"{overlap:.3f}" for overlap in facts["overlaps"])
    planted_rows = {
        "graph": f"{facts['graph']} (the tetrahedron), in {facts['flops']:.2g} flops",
        "under noise": f"mean {facts['mean']}, variance {facts['variance']}",
        "threshold": f"beta = {facts['threshold']:.1f}; planted {facts['planted_beta']:.1f}",
        "detect": planted.detection,
        "recover": f"beta = {facts['recovered_beta']:.1f}, overlaps {overlaps}",
    }
    digits_rows = {
        "detect": digits.detection,
        "if shuffled": digits.control,
        "recover": f"beta = {digits.recovery.beta:.1f}",
    }
    record = {
        "planted": {**facts, "detection": detection_record(planted.detection)},
        "digits": {
            "detection": detection_record(digits.detection),
            "shuffled": detection_record(digits.control),
            "beta": digits.recovery.beta,
        },
        "figure": str(output),
    }
    lines = [
        f"A spike planted in Gaussian noise, {format_shape(facts['shape'])}",
        *(f"  {line}" for line in aligned(planted_rows)),
        f"\nHandwritten digits less their mean, {format_shape(digits.images.shape)}, noise unknown",
        *(f"  {line}" for line in aligned(digits_rows)),
        f"\nFigure: {output}",
    ]
    Report(as_json, None).emit(record, lines)
