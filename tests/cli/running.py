"""Running a command in this process, and reading what it wrote."""

import csv
import json
import shlex

from typer.testing import CliRunner

from invariantc.cli import app


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def record(line):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    result = run(f"{line} --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=refuse)


def refusal(line):
    result = run(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.count("error: ") == 1
    return result.stderr


def write_rows(path, rows, delimiter=","):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def read_rows(path, mode=None):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return [row for row in csv.DictReader(file) if mode in (None, row["mode"])]
