"""The examples of the command line's page."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

import invariantc as ic
from invariantc.cli import app
from invariantc.models.state import stored_attributes
from tests.cli.running import run, write_rows
from tests.io.saved_examples import EXAMPLES

PAGE = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
LINES = re.findall(r"(?m)(?:^|\| `)invariantc ([^`\n]+)", PAGE)
ON_FILES = (
    "evaluate",
    "detect",
    "recover",
    "fit",
    "info",
    "select",
    "transform",
    "predict",
    "forecast",
)


@pytest.fixture
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, series = ic.spiked_tensor((9, 10, 11), [60, 40, 30])[0], EXAMPLES["CP"][1]
    np.save("data.npy", X)
    np.save("series.npy", series)
    ic.save_model(ic.models.Tucker(2).fit(X), "model.npz")
    shutil.copy(Path(__file__).parents[1] / "io" / "version1" / "TensorAR.npz", "series.npz")
    np.savez("scans.npz", X=X[:, :3, :3].repeat(4, axis=0), y=X[:, 0, 0].repeat(4))
    sold = np.ndenumerate(ic.spiked_tensor((4, 5, 6), 40)[0])
    rows = [(f"shop {i}", j, f"item {k}", x) for (i, j, k), x in sold]
    write_rows("sales.csv", [("shop", "week", "item", "sold"), *rows])
    rows = [(month, x.mean(), *x.ravel()) for month, x in enumerate(series)]
    write_rows("returns.csv", [("month", "market", *(f"p{k}" for k in range(12))), *rows])
    pairs = [(a, b, "work") for side in ("abcd", "wxyz") for a in side for b in side if a < b]
    write_rows("edges.csv", [("from", "to", "layer"), *pairs])


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize("line", [line for line in LINES if line.startswith(ON_FILES)])
def test_an_example_on_a_file_runs(line):
    result = run(line)
    assert result.exit_code == 0, result.output
    assert all(Path(name).stat().st_size for name in re.findall(r"(?:-o|--plot) (\S+)", line))


def test_the_other_examples_have_valid_options():
    """Some take minutes, and their commands have tests of their own."""
    program = get_command(app)
    for line in LINES:
        command, words = program, shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context(line, words).params


def test_the_page_names_every_array_that_is_no_public_attribute():
    declared = (stored_attributes(getattr(ic.models, name)).values() for name in EXAMPLES)
    entries = ((entry.name, entry) for own in declared for entry in own)
    assert all(f"`{name}" in PAGE for name, entry in entries if entry.attribute != f"{name}_")
