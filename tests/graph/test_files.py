import tomllib

import pytest

import invariantc as ic
from tests.helpers import CORPUS

MELON = 'name = "melon"\ndescription = "Σ x²"\neinsum = "abc,abc"\n'


def test_the_corpus_is_named_described_and_free_of_repeats():
    loaded = {path.stem: ic.Graph.load(path) for path in CORPUS}
    for path in CORPUS:
        table = tomllib.loads(path.read_text(encoding="utf-8"))
        assert table["name"] == path.stem
        assert table["description"]
    assert len(set(loaded.values())) == len(CORPUS)
    assert loaded["tetrahedron"] == ic.tetrahedron()
    assert loaded["pillow2"] == ic.pillow(2)


@pytest.mark.parametrize(
    "content",
    [
        MELON.encode("utf-8-sig"),
        MELON.replace("\n", "\r\n").encode(),
        b'# mine\n\neinsum = """\n  i j k,\n  i j k\n"""',
    ],
)
def test_files_as_editors_save_them(tmp_path, content):
    (tmp_path / "g.toml").write_bytes(content)
    assert ic.Graph.load(tmp_path / "g.toml") == ic.melon()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MELON.encode("utf-16"), "not UTF-8"),
        (b"einsum = abc,abc", "not valid TOML.*line 1"),
        (b'name = "x"', "no einsum"),
        (b'Einsum = "abc,abc"', "the key 'Einsum'"),
        (b"einsum = 3", "must be text"),
        (b'einsum = "abc,abd"', "g.toml: index 'c' is used only once"),
        (None, "cannot read"),
    ],
)
def test_bad_files(tmp_path, content, message):
    if content is not None:
        (tmp_path / "g.toml").write_bytes(content)
    with pytest.raises(ic.InvariantError, match=message):
        ic.Graph.load(tmp_path / "g.toml")
