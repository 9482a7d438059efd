import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

import invariantc as ic
from invariantc.cli import app
from invariantc.runtime import progress

ROOT = Path(__file__).parents[2]
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def run(line):
    return CliRunner().invoke(app, ["enumerate", *shlex.split(line)], catch_exceptions=False)


@contextmanager
def started(line):
    with subprocess.Popen(
        [sys.executable, "-m", "invariantc", "enumerate", *shlex.split(line)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        # A suite run in the background would hand down an ignored interrupt.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--permute-colors --all", {"permute_colors": True, "connected": False}),
        ("--bipartite", {"bipartite": True}),
        ("--melonic", {"melonic": True}),
        ("--no-loops", {"loops": False}),
    ],
)
def test_options(flags, options):
    expected = [graph.einsum for graph in ic.enumerate_graphs(3, 4, "mixed", **options)]
    heading, *lines = run(f"--degree 4 --kind mixed {flags}").stdout.splitlines()
    assert lines == expected
    assert heading.startswith(f"# {len(expected)} ")
    assert run(f"--degree 4 --kind mixed {flags} --count").stdout == f"{heading}\n"
    record = json.loads(run(f"--degree 4 --kind mixed {flags} --json").stdout)
    assert record.items() >= {**options, "count": len(expected), "graphs": expected}.items()


@pytest.mark.parametrize("degree", [2, 3, 6])
@pytest.mark.parametrize("flag", ["", "--json"])
def test_saving_changes_nothing_that_is_printed(tmp_path, degree, flag):
    text, as_json = (run(f"--degree {degree} {form}").stdout for form in ("", "--json"))
    assert json.loads(as_json)["graphs"] == text.splitlines()[1:]
    for name, saved in [("g.txt", text), ("g.JSON", as_json)]:
        printed = run(f"--degree {degree} {flag} -o '{tmp_path / name}'").stdout
        assert printed == (as_json if flag else text)
        assert (tmp_path / name).read_text() == saved


def test_a_refusal_gives_the_size_and_leaves_nothing(tmp_path):
    result = run(f"--degree 40 -o '{tmp_path}/g.txt'")
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (1, "", [])
    assert "roughly 10^" in result.stderr


@pytest.mark.parametrize(
    ("is_terminal", "saves", "ticks"), [(False, False, 11), (True, False, 0), (True, True, 11)]
)
def test_progress_unless_the_graphs_scroll_by(
    monkeypatch, capsys, tmp_path, is_terminal, saves, ticks
):
    done = []

    @contextmanager
    def recorded(description, total):
        assert total == 11
        yield done.append

    monkeypatch.setattr(progress, "progress", recorded)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    saving = ["-o", str(tmp_path / "g.txt")] if saves else []
    app(["enumerate", "--degree", "6", *saving], standalone_mode=False)
    assert (sum(done), len(capsys.readouterr().out.splitlines())) == (ticks, 12)


@on_posix
@pytest.mark.parametrize("flag", ["", "--json"])
def test_a_long_listing_streams_and_ends_with_its_reader(flag):
    with started(f"--degree 18 {flag}") as process:
        assert any("abc,abd" in process.stdout.readline() for _ in range(20))
        process.stdout.close()
        process.wait(timeout=30)
        assert process.stderr.read() == ""


@on_posix
def test_an_interrupt_leaves_the_earlier_file_and_no_traceback(tmp_path):
    path = tmp_path / "g.txt"
    path.write_text("earlier")
    with started(f"--degree 18 -o '{path}'") as process:
        while not any(scratch.stat().st_size for scratch in tmp_path.glob("*/*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=30)
    assert process.returncode != 0
    assert "Traceback" not in errors
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")
