"""The finished trials of simulation studies, kept so that an interrupted one can go on."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from invariantc.errors import FileError
from invariantc.io.archives import FORMAT_VERSION

_SAVE_SECONDS = 2  # at most this much work is lost in a crash; a commit per trial would be slow
_WAIT_SECONDS = 60  # for another process's lock; generous, since a timeout ends the study


class Journal:
    """Results by key, in an SQLite file that several processes may share."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._unsaved: list[tuple[str, str]] = []
        self._saved_at = time.monotonic()

    def get(self, key: str) -> dict[str, Any] | None:
        """A saved result."""
        row = self._connection.execute("SELECT result FROM trials WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else None

    def add(self, key: str, result: Mapping[str, Any]) -> None:
        """Keep a result. Quick ones are saved together, every few seconds."""
        self._unsaved.append((key, json.dumps(result)))
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        """Write what is new, whole or not at all."""
        with self._connection:
            self._connection.executemany("REPLACE INTO trials VALUES (?, ?)", self._unsaved)
        self._unsaved, self._saved_at = [], time.monotonic()


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Make or open the file, and save on leaving, also after an error or Ctrl-C."""
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as connection:
            [version] = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise FileError(f"{path} has format version {version}, from a later release.")
            connection.execute("CREATE TABLE IF NOT EXISTS trials (key TEXT PRIMARY KEY, result)")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            journal = Journal(connection)
            try:
                yield journal
            finally:
                journal.save()
    except sqlite3.Error as error:
        raise FileError(f"cannot keep the trials in {path}: {error}.") from error
