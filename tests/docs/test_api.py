import invariantc as ic
from docs import build_api


def test_the_page_is_that_of_the_docstrings():
    is_fresh = build_api.PAGE.read_text(encoding="utf-8") == build_api.page()
    assert is_fresh, "docs/api.md is stale. Run: python docs/build_api.py"


def test_the_page_has_every_public_name():
    lines = build_api.PAGE.read_text(encoding="utf-8").splitlines()
    shown = {line.split()[-1] for line in lines if line.startswith("### ")}
    public = {*ic.__all__, *ic.models.__all__, *ic.solvers.__all__}
    assert public - shown == {"models", "solvers"}
