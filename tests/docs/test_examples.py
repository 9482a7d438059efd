"""The examples that are not doctests. Those of the command line's page are in ``tests/cli``."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io

import invariantc as ic
from tests.cli.running import run
from tests.docs.pages import PAGES, ROOT, blocks

LONG = ("performance.md", "scale.md")


def commands(pages):
    text = "".join(block for page in pages for block in blocks(page, "sh"))
    return re.findall(r"(?m)^invariantc (.+?)(?: +#.*)?$", text)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "line", commands(page for page in PAGES if page.name not in (*LONG, "command-line.md"))
)
def test_a_command_runs(line):
    X, _ = ic.spiked_tensor((9, 10, 11), 40)
    scipy.io.savemat("scan.mat", {"X": X})
    modes = ["sample", "emission", "excitation"]
    index = pd.MultiIndex.from_product(map(range, X.shape), names=modes)
    spectra = np.einsum("ir,jr,kr", *[np.cos(np.outer(range(n), [1, 2, 3])) ** 4 for n in X.shape])
    pd.Series((spectra + X / 1000).ravel(), index, name="intensity")[3:].to_csv("eem.csv")
    with h5py.File("scans.h5", "w") as file:
        file.update({"before": -X, "after": X})
    shutil.copy(ROOT / "graphs" / "melon.toml", "mine.toml")
    result = run(line)
    assert (result.exit_code, result.stderr) == (0, "")
    assert all(Path(name).stat().st_size for name in re.findall(r"(?:-o|--plot) (\S+)", line))


@pytest.mark.parametrize("line", commands(page for page in PAGES if page.name in LONG))
def test_a_long_command_has_known_options(line):
    """An unknown option is an error even beside ``--help``, which runs nothing."""
    assert run(f"{line} --help").exit_code == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_python_example_escapes_the_doctests(page):
    assert not blocks(page, "python"), "Write it as a pycon block, which is run."
