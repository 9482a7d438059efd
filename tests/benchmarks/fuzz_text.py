"""Mutated text files, under a cap on time and memory. Each must give a result or a clear error.

python -m tests.benchmarks.fuzz_text [CASES]
"""

import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import invariantc as ic
from tests.io.text.tables import WRITERS
from tests.io.text.test_formats import INSTRUMENTS, MPX, X

SECONDS, BYTES = 5, 4 * 2**30
CASES = Path(__file__).parents[1] / "io" / "text" / "cases"
PIECES = [
    *(bytes([byte]) for byte in b'\0\t\n\r "#,-.0;e{[\xff'),
    *b"NA inf 1e999 1e308 -1e308 99999999999999999999 1000000000 True 1,234 value layer".split(),
    *(
        text.encode()
        for text in ("\u00a0", "\ufeff", "²", "٣", "\n\n", "weight", "1 PM", "9" * 5000)
    ),
]
OPTIONS = [
    *({"layout": layout} for layout in ("long", "samples", "edges", "hyperedges")),
    *({"header": flag} for flag in (True, False)),
    *({"decimal": ","}, {"separator": "space"}, {"sort": False}, {"index": "column2,column1"}),
    *({"value": "column1"}, {"drop": "column1"}, {"shared": "column1,column2"}, {"index": ""}),
]
FACTOR = "matrix\n2\n2 2\n1 2\n3 4\n"


def seeds(rng):
    yield from ((path.suffix, path.read_bytes()) for path in sorted(CASES.iterdir()))
    texts = [(".csv", write(rng).text(rng)) for write in WRITERS.values() for _ in range(4)]
    texts += [(".txt", write(X[0].round(2), "s")) for write in INSTRUMENTS.values()]
    texts += [(".mpx", MPX), (".mpx", "#TYPE multilayer\n#EDGES\nAnn,p,Bo,q\nBo,p,Cy,p\n")]
    texts += [(".edges", "1 1 2 1\n1 2 3 2\n2 1 2 1\n"), (".edges", "1 1 2 1 1\n2 2 3 2 4\n")]
    texts += [(".tns", "sptensor\n2\n2 3\n2\n1 1 5\n2 3 6\n"), (".tns", "tensor\n2\n1 2\n5\n6\n")]
    texts += [
        (".tns", "ktensor\n2\n2 2\n2\n1 2\n" + 2 * FACTOR),
        (".tns", "matrix\n2\n1 2\n5\n6\n"),
    ]
    yield from ((suffix, text.encode()) for suffix, text in texts)


def mutated(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = int(rng.integers(len(content) + 1))
        stop = start + int(rng.choice([0, 0, 1, 1, 3, 30, 3000]))
        own = content[(source := rng.integers(len(content) + 1)) : source + rng.integers(40)]
        piece = [b"", own, PIECES[rng.integers(len(PIECES))]][rng.choice([0, 1, 2, 2])]
        content = content[:start] + piece + content[stop:]
    return content


def scrambled(rng):
    """A small table of odd cells."""
    cells = [*PIECES, *b"0 1 2 3 1.5 a b".split() * 8]
    cells = [cells[at] for at in rng.integers(len(cells), size=rng.integers(2, 9))]
    rows = rng.integers(len(cells), size=rng.integers(1, [10, 7]))
    return b"".join(b",".join(cells[at] for at in row) + b"\n" for row in rows)


def too_slow(*_):
    raise SystemError(f"over {SECONDS} s")


def main(count):
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    signal.signal(signal.SIGALRM, too_slow)
    warnings.simplefilter("error")
    rng, outcomes = np.random.default_rng(count), Counter()
    corpus = list(seeds(rng))
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(count):
            suffix, content = corpus[rng.integers(len(corpus))]
            content = scrambled(rng) if rng.random() < 0.3 else mutated(content, rng)
            (path := Path(folder, f"x{suffix}")).write_bytes(content)
            picks = rng.integers(len(OPTIONS), size=rng.integers(3))
            is_table = suffix not in (".tns", ".mpx", ".json")
            options = {k: v for at in picks for k, v in OPTIONS[at].items() if is_table}
            signal.alarm(SECONDS)
            try:
                ic.load(path, **options)
                outcomes["read"] += 1
            except ic.InvariantError:
                outcomes["refused"] += 1
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                frame = next(f for f in reversed(frames) if "invariantc/" in f.filename)
                outcomes[fault := f"{type(error).__name__} in {frame.name}:{frame.lineno}"] += 1
                if outcomes[fault] == 1:
                    print(fault, str(error)[:100], suffix, options, content[:200])
            signal.alarm(0)
    print(dict(outcomes))
    return len(outcomes.keys() - {"read", "refused"})


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 50_000))
