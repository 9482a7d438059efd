"""The rules of the source's layout that import-linter cannot check."""

import ast
from collections import Counter
from pathlib import Path

import invariantc

PACKAGE = Path(invariantc.__file__).parent
SOURCES = {path.relative_to(PACKAGE): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
KINDS = {"Chunked", "Dense", "LazyTensor", "MomentTensor", "Remote", "SparseTensor", "TorchTensor"}


def is_number(node):
    """Whether an expression is arithmetic on literals and names, or a tuple of such."""
    parts = list(ast.walk(node))
    literals = [part.value for part in parts if isinstance(part, ast.Constant)]
    is_plain = not any(isinstance(part, ast.Subscript | ast.Lambda | ast.Dict) for part in parts)
    return is_plain and literals and all(type(value) in (int, float) for value in literals)


def constants(source):
    """The name of each numeric constant, and whether a comment or a docstring goes with it."""
    lines, body = ["", *source.splitlines()], ast.parse(source).body
    for node, following in zip(body, [*body[1:], None]):
        if isinstance(node, ast.Assign) and is_number(node.value):
            has_comment = "#" in "".join(lines[node.lineno : node.end_lineno + 1])
            has_comment |= lines[node.lineno - 1].startswith("#") or isinstance(following, ast.Expr)
            for part in ast.walk(node.targets[0]):
                if isinstance(part, ast.Name) and part.id.isupper() and len(part.id) > 2:
                    yield part.id.lstrip("_"), has_comment


def test_no_folder_has_over_twenty_modules():
    assert max(Counter(path.parent for path in SOURCES if path.stem != "__init__").values()) <= 20


def test_each_constant_has_one_definition_and_says_where_its_value_comes_from():
    assert list(constants("A_B = 1\n_C_D = 2**3  # why")) == [("A_B", False), ("C_D", True)]
    found = [(str(path), *each) for path, source in SOURCES.items() for each in constants(source)]
    assert [(path, name) for path, name, is_explained in found if not is_explained] == []
    assert [name for name, count in Counter(n for _, n, _ in found).items() if count > 1] == []


def test_drivers_and_solvers_never_test_for_a_kind_of_tensor():
    asked = {
        (str(path), part.id)
        for path, source in SOURCES.items()
        if path.parts[0] in ("models", "pca", "solvers", "theory")
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance"
        for part in ast.walk(node.args[1])
        if isinstance(part, ast.Name) and part.id in KINDS
    }
    assert asked == set()
