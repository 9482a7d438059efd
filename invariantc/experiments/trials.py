"""Running a simulation study: seeded by trial, so that order and interruptions change nothing."""

import json
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from invariantc.errors import FileError, InvariantError, cause_of, whole_number
from invariantc.io.journal import open_journal
from invariantc.io.results import replacing, save_figure
from invariantc.io.tables import to_csv
from invariantc.runtime.progress import progress

Row = dict[str, Any]


class Cell(NamedTuple):
    """All runs of one method in one setting."""

    setting: Row
    method: str
    results: list[Row]

    def column(self, name: str) -> Any:
        """One measure, over the runs."""
        return np.array([result[name] for result in self.results])


class Study(ABC):
    """Every method is applied to the same tensor of each run, in each setting."""

    name: str
    settings: Sequence[Row]
    methods: Sequence[str]

    @abstractmethod
    def draw(self, setting: Row, random: np.random.Generator) -> Any:
        """The data of one run."""

    @abstractmethod
    def measure(self, method: str, data: Any, setting: Row, seed: int) -> Row:
        """The measurements of one method on those data."""

    @abstractmethod
    def summarise(self, cells: Sequence[Cell]) -> list[Row]:
        """The table of results."""

    @abstractmethod
    def figure(self, cells: Sequence[Cell], summary: Sequence[Row]) -> Any:
        """The figure of the results."""


def run_study(study: Study, runs: int, seed: int, folder: Path) -> tuple[list[Row], list[Path]]:
    """Do the trials that the folder does not have yet. Gives the summary and the files written."""
    runs = whole_number(runs, "runs", 1, InvariantError)
    seed = whole_number(seed, "seed", 0, InvariantError)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot make the folder {folder}: {cause_of(error)}.") from error
    cells = _trials(study, runs, seed, folder / "journal.sqlite")
    summary = study.summarise(cells)
    trials = [
        {**cell.setting, "method": cell.method, "run": run, **result}
        for cell in cells
        for run, result in enumerate(cell.results)
    ]
    paths = [folder / f"{study.name}{end}" for end in (".csv", "-trials.csv", ".png")]
    for path, rows in zip(paths, (summary, trials)):
        columns = list(dict.fromkeys(name for row in rows for name in row))
        text = to_csv(columns, (defaultdict(str, row) for row in rows))
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="")
    save_figure(paths[2], study.figure(cells, summary))
    return summary, paths


def _trials(study: Study, runs: int, seed: int, path: Path) -> list[Cell]:
    cells = [[Cell(setting, method, []) for method in study.methods] for setting in study.settings]
    release = version("invariantc")
    with open_journal(path) as journal, progress(study.name, runs * len(cells)) as tick:
        for run in range(runs):
            for row in cells:
                setting, data = row[0].setting, None
                random = np.random.default_rng(
                    [seed, run, zlib.crc32(json.dumps(setting).encode())]
                )
                own_seed = int(random.integers(2**63))
                for cell in row:
                    key = json.dumps([release, study.name, setting, cell.method, seed, run])
                    if (result := journal.get(key)) is None:
                        data = study.draw(setting, random) if data is None else data
                        result = study.measure(cell.method, data, setting, own_seed)
                        journal.add(key, result)
                    cell.results.append(result)
                tick(1)
    return [cell for row in cells for cell in row]


def chosen(names: Sequence[str], known: Sequence[str] | Mapping[str, Any], what: str) -> list[str]:
    """The names without repeats, if all are known."""
    for name in names or [""]:
        if name not in known:
            raise InvariantError(f"{name!r} is not {what}. Choose from {', '.join(known)}.")
    return list(dict.fromkeys(names))


def shape_text(shape: Sequence[int]) -> str:
    """A shape as the text that a setting holds, such as ``30x30x30``."""
    return "x".join(map(str, shape))


def shape_of(setting: Row) -> tuple[int, ...]:
    """The shape of a setting's tensors."""
    return tuple(map(int, setting["shape"].split("x")))


def rate(name: str, hits: Any) -> Row:
    """A share of the runs, with Wilson's 95% interval."""
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return {"runs": len(hits), name: float(hits.mean()), "low": float(low), "high": float(high)}


def average(name: str, values: Any) -> Row:
    """The mean of values between 0 and 1, with Student's 95% interval."""
    count, mean = len(values), float(values.mean())
    error = stats.t.ppf(0.975, count - 1) * values.std(ddof=1) / count**0.5 if count > 1 else 1
    low, high = np.clip([mean - error, mean + error], 0, 1).tolist()
    return {"runs": count, name: mean, "low": low, "high": high}


def curves(summary: Sequence[Row], *columns: str) -> dict[str, Any]:
    """For each method, an array with a row for each of these columns."""
    methods = dict.fromkeys(row["method"] for row in summary)
    return {
        method: np.array([[row[c] for row in summary if row["method"] == method] for c in columns])
        for method in methods
    }
