"""The command line. Heavy libraries load inside the commands, so that ``--help`` is quick."""

import os
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperGroup

from invariantc.arrays.system.resources import thread_limit
from invariantc.cli import (
    apply,
    atlas,
    data_commands,
    demo,
    experiment,
    fit,
    graph_commands,
    info,
    listing,
    series,
)
from invariantc.cli.messages import as_options
from invariantc.cli.report import say, warn
from invariantc.cli.startup import load_numpy, without_early_collections
from invariantc.errors import InvariantError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        def worded(message: object) -> str:
            command = self.commands.get(ctx.invoked_subcommand)
            options = (each for each in command.params if each.opts[0][0] == "-") if command else ()
            return as_options(str(message), {each.name or "": each.opts[0] for each in options})

        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: warn(worded(message))
                return super().invoke(ctx)
        except (InvariantError, MemoryError) as error:
            say(f"error: {worded(error) or 'out of memory.'}", err=True)
            raise typer.Exit(1) from error


app = typer.Typer(
    cls=_Commands,
    help="Trace invariants of tensors: list them, get their exact moments, and find signals.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("enumerate")(listing.enumerate_)
for _command in (
    graph_commands.moments,
    graph_commands.threshold,
    graph_commands.best,
    series.expectation,
    series.series,
    series.low_degree,
    series.relations,
    graph_commands.explain,
    atlas.atlas,
    info.info,
    data_commands.evaluate,
    data_commands.detect,
    data_commands.recover,
    data_commands.recover_all,
    fit.fit,
    fit.select_rank,
    apply.transform,
    apply.predict,
    apply.forecast,
    demo.demo,
):
    app.command()(_command)
app.add_typer(experiment.app, name="experiment")


def main() -> None:
    """Run the command line."""
    if threads := thread_limit():  # every BLAS and OpenMP reads this as it loads
        os.environ["OMP_NUM_THREADS"] = str(threads)
    with without_early_collections():
        if sys.argv[1:] and "--help" not in sys.argv:
            load_numpy()
        app(prog_name="invariantc")
