"""Random tensors written as tables, and the options that a question offers."""

import ast
import csv
import io
import re
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

import invariantc as ic

NAMES = "id time year date index i j k from to count name row notes Freq sample node site x y"
NAMES = [*NAMES.split(), "dose (mg)", "a,b", "Größe", "t:1", "it's"]
WORDS = ["oak", "elm", "Ash", "fir", "yew", "Box", "red", "tan", "Süd", "a b", "x,y", "p;q", "=1"]


def offers(message):
    """The keyword arguments of each choice that an error names."""
    setting = r"""\w+=(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|True|False)"""
    return [
        {word.arg: word.value.value for word in ast.parse(f"f({found})").body[0].value.keywords}
        for found in re.findall(rf"(?<= ){setting}(?:, {setting})*", str(message))
    ]


def answers(path, options=None, depth=3):
    """Every result that following the questions leads to. Each offer must work as printed."""
    options = options or {}
    try:
        return [ic.load(path, **options)]
    except ic.FileError as error:
        choices = offers(str(error).partition("\nIt has no")[0])
        is_question = re.search("one reading|header or data|in common|decimals or", str(error))
        if not is_question or not depth:
            if "layout" in options and "index" in options:
                raise
            return []
        return [found for more in choices for found in answers(path, options | more, depth - 1)]


def labels(rng, size, mode):
    """Of a random kind, and different from those of any other mode unless they are numbers."""
    kind = rng.integers(6)
    if kind == 0:
        return [str(n) for n in range(int(rng.integers(2)), size + 1)][:size]
    if kind == 1:
        return list(map(str, rng.choice(5000, size, replace=False)))
    if kind == 2:
        return [str(250 + 2.5 * n) for n in range(size)]
    if kind == 3:
        return [str(np.datetime64(f"{2001 + mode}-03-25") + n) for n in range(size)]
    if kind == 4:
        return [f"{'pqrstu'[mode]}{n}" for n in range(size)]
    return [f"{rng.choice(WORDS)}{'pqrstu'[mode]}{n}" for n in range(size)]


def values(rng, shape):
    """Measurements, rounded ones, or counts that are large or small."""
    kind = rng.integers(4)
    if kind < 2:
        return np.round(rng.normal(size=shape) * 10 ** rng.integers(3), 14 if kind else 2)
    return rng.integers(1, 2000 if kind == 2 else 9, shape).astype(float)


def number(value):
    return repr(float(value)).removesuffix(".0")


@dataclass
class Written:
    """A table, and by the labels of each entry its value."""

    layout: str
    header: list | None
    rows: list
    entries: dict

    def text(self, rng):
        writer = csv.writer(text := io.StringIO(), delimiter=str(rng.choice([",", ";", "\t"])))
        writer.writerows([self.header, *self.rows] if self.header else self.rows)
        return text.getvalue()

    def reordered(self, rng):
        order = rng.permutation(len(self.rows[0]))
        self.header = self.header and [self.header[at] for at in order]
        self.rows = [[row[at] for at in order] for row in self.rows]
        return order.tolist()

    def is_read_as(self, found):
        if self.layout == "hyperedges" or isinstance(found, list):
            return isinstance(found, list) and [list(map(str, edge)) for edge in found] == self.rows
        is_sparse = isinstance(getattr(found, "data", None), ic.SparseTensor)
        if is_sparse != (self.layout == "edges"):
            return False
        array = found.data.form() if is_sparse else np.asarray(found)
        coords, dims = getattr(found, "coords", {}), getattr(found, "dims", "ab")
        axes = [list(map(str, coords.get(d, range(n)))) for d, n in zip(dims, array.shape)]
        if self.layout != "edges" and [len(set(a)) for a in zip(*self.entries)] != list(
            array.shape
        ):
            return False
        known = np.argwhere(array != 0 if is_sparse else ~np.isnan(array))
        read = {tuple(a[n] for a, n in zip(axes, at)): array[tuple(at)] for at in known}
        return read == self.entries


def _names(rng, count):
    return list(map(str, rng.choice(NAMES, count, replace=False))) if rng.random() < 0.8 else None


def long_table(rng):
    shape = rng.integers(2, 7, rng.integers(2, 5))
    axes = [labels(rng, size, mode) for mode, size in enumerate(shape)]
    rows = [[*at, number(x)] for at, x in zip(product(*axes), values(rng, shape.prod()))]
    if rng.random() < 0.5:
        rows = [rows[at] for at in rng.permutation(len(rows))]
    if rng.random() < 0.4 and len(rows) > 20:
        rows = [row for row in rows if rng.random() < 0.8]
    table = Written("long", _names(rng, len(shape) + 1), rows, {})
    at = table.reordered(rng).index(len(shape))
    table.entries = {(*row[:at], *row[at + 1 :]): float(row[at]) for row in table.rows}
    return table


def samples_table(rng):
    count, width = int(rng.integers(6, 30)), int(rng.integers(2, 13))
    matrix, header = values(rng, (count, width)), _names(rng, width + 1)
    rows, names = [list(map(number, row)) for row in matrix], list(map(str, range(count)))
    columns = header[1:] if header else list(map(str, range(width)))
    if rng.random() < 0.6:
        # Among counts, no structure tells arbitrary identifiers from more counts.
        names = labels(rng, count, 0)
        names = [f"n{x}" if (matrix % 1 == 0).all() and x.isdigit() else x for x in names]
        place = int(rng.choice([0, 0, 0, width]))
        if header and rng.random() < 0.3 and width > 4 and not place:
            columns = [str(400 + 5 * n) for n in range(width)]
        header = header and [*columns[:place], header[0], *columns[place:]]
        rows = [[*row[:place], name, *row[place:]] for name, row in zip(names, rows)]
    else:
        header = header and columns
    return Written("samples", header, rows, dict(zip(product(names, columns), matrix.ravel())))


def edges_table(rng):
    nodes, layers = (
        labels(rng, int(rng.integers(8, 16)), 0),
        labels(rng, int(rng.integers(2, 4)), 1),
    )
    nodes = [node.replace(".", "_") for node in nodes]
    edges = [(*pair, layer) for pair in combinations(nodes, 2) for layer in layers]
    edges = [edge for edge in edges if rng.random() < 0.5]
    is_weighted = rng.random() < 0.7
    weights = np.abs(values(rng, len(edges))) + 1 if is_weighted else np.ones(len(edges))
    rows = [[*edge, *[number(w)] * is_weighted] for edge, w in zip(edges, weights)]
    table = Written("edges", _names(rng, 3 + is_weighted), rows, {})
    order = table.reordered(rng)
    turn = order.index(0) > order.index(1)
    table.entries = {((b, a) if turn else (a, b)) + (c,): w for (a, b, c), w in zip(edges, weights)}
    return table


def hyperedges_table(rng):
    nodes = [node.replace(".", "_") for node in labels(rng, 12, 0)]
    most = int(rng.integers(2, 6))
    sizes = rng.integers(rng.choice([2, most]), most + 1, rng.integers(8, 30))
    rows = [list(map(str, rng.choice(nodes, size, replace=False))) for size in sizes]
    return Written("hyperedges", _names(rng, sizes.max()) if rng.random() < 0.4 else None, rows, {})


WRITERS = {
    "long": long_table,
    "samples": samples_table,
    "edges": edges_table,
    "hyperedges": hyperedges_table,
}
