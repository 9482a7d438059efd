import gzip

import pytest


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Writes text to a file exactly as it is, and returns the path."""
    folder = tmp_path_factory.mktemp("text")

    def save(text, name="table.csv", encoding="utf-8"):
        content = text.encode(encoding)
        path = folder / name
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return path

    return save
