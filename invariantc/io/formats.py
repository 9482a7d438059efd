"""What a file's name says of it. Nothing here needs a format's library."""

import glob
import os
import zipfile
from pathlib import Path, PurePosixPath

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".edges", *WORKBOOKS, *PARQUET)


def zipped_files(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Without folders, and without the hidden files that macOS adds."""
    files = (member for member in archive.infolist() if not member.is_dir())
    return [f for f in files if not PurePosixPath(f.filename).name.startswith(("._", ".DS_Store"))]


def suffix_of(path: Path) -> str:
    """The file's suffix in lower case; for a compressed file, that of the text within."""
    name = PurePosixPath(path.name.lower())
    if name.suffix not in COMPRESSIONS:
        return name.suffix
    inner = PurePosixPath(name.stem).suffix
    if name.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = zipped_files(archive)
        inner = PurePosixPath(members[0].filename.lower()).suffix if len(members) == 1 else ".zip"
    return name.suffix if inner in (*WORKBOOKS, *PARQUET) else inner or name.suffix


def matching(pattern: str | os.PathLike[str]) -> list[Path]:
    """The files that a name with ``*``, ``?`` or ``[]`` stands for, unless a file has that name."""
    return [] if os.path.lexists(pattern) else list(map(Path, glob.glob(os.fspath(pattern))))
