import ast
from pathlib import Path

import invariantc

FORBIDDEN = {"einsum", "einsum_path", "tensordot", "opt_einsum", "cotengra"}


def names_in(source):
    for node in ast.walk(ast.parse(source)):
        for field in "id", "attr", "name", "module":
            if isinstance(name := getattr(node, field, None), str):
                yield from name.split(".")


def test_the_models_leave_every_contraction_to_the_compiler():
    assert FORBIDDEN & set(names_in("from numpy import tensordot\nnp.einsum")) == {
        "einsum",
        "tensordot",
    }
    package = Path(invariantc.__file__).parent
    paths = [path for part in ("models", "solvers") for path in (package / part).rglob("*.py")]
    assert paths
    found = {p.name: FORBIDDEN.intersection(names_in(p.read_text("utf-8"))) for p in paths}
    assert not {name: names for name, names in found.items() if names}
