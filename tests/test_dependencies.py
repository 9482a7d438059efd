"""Every library that the package imports is declared, with a lower bound for ``.ci/lowest``."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_DEVELOPERS = {"test", "dev", "benchmarks"}
DISTRIBUTIONS = {"sklearn": "scikit-learn", "distributed": "dask"}


def distribution(name):
    """Of a module or a requirement."""
    top = re.match(r"[\w-]+", name)[0]
    return DISTRIBUTIONS.get(top, top).lower().replace("_", "-")


def imported(path):
    """By a statement, or by ``require``."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, level=0):
                yield module
            case ast.Call(ast.Name("require"), [ast.Constant(module), *_]):
                yield module


def test_every_import_is_declared():
    for_users = (each for name in EXTRAS.keys() - FOR_DEVELOPERS for each in EXTRAS[name])
    declared = set(map(distribution, [*PROJECT["dependencies"], *for_users]))
    used = {
        (distribution(module), path.name)
        for path in (ROOT / "invariantc").rglob("*.py")
        for module in imported(path)
        if module.partition(".")[0] not in sys.stdlib_module_names
    }
    assert {"numpy", "h5py"} <= {name for name, _ in used}
    assert {(name, file) for name, file in used if name not in declared} == set()


def test_every_requirement_has_a_lower_bound():
    every = [*PROJECT["dependencies"], *(each for extra in EXTRAS.values() for each in extra)]
    assert [each for each in every if ">=" not in each and distribution(each) != "invariantc"] == []
