"""The command that says how a file is read."""

from dataclasses import asdict
from typing import Any

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.inputs import Input, Reading, reads_a_file
from invariantc.cli.report import Report
from invariantc.summaries.text import first_members, label_text


@reads_a_file
def info(
    file: arg.TensorFile,
    reading: Reading,
    fold: arg.Fold = None,
    modes: arg.Modes = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Say how a file is read: its modes, labels, gaps and range. Summarise a saved result."""
    from invariantc.cli.fit_data import DataOptions
    from invariantc.io.loading import saved_result

    report = Report(as_json, output, [file])
    if reading.variable is None and (kind := saved_result(file)):
        result = ic.load_model(file) if kind == "load_model" else ic.load_recovery(file)
        summary = result.summary()
        tables = {table.name: dict(table.columns) for table in summary.tables}
        report.emit({**summary.rows, "tables": tables, "warnings": summary.warnings}, [summary])
        return
    if fold or modes:
        content = DataOptions(fold, modes).read(file, reading, None)[0]
    else:
        content = reading.load(file)
    record, summary = (
        _hyperedges(content) if isinstance(content, list) else _tensor(content, reading)
    )
    report.emit(record, [summary])


def _hyperedges(hyperedges: Any) -> tuple[dict[str, Any], "ic.Summary"]:
    nodes = list(dict.fromkeys(node for edge in hyperedges for node in edge))
    sizes = list(map(len, hyperedges))
    record = {"hyperedges": len(sizes), "nodes": len(nodes), "reading": hyperedges.reading}
    rows = {
        "hyperedges": f"{len(sizes):,}, of {min(sizes)} to {max(sizes)} nodes",
        "nodes": f"{len(nodes):,}: {first_members(nodes)}",
        "read as": "; ".join(hyperedges.reading),
    }
    return record, ic.Summary.of(None, rows)


def _tensor(tensor: Any, reading: Reading) -> tuple[dict[str, Any], "ic.Summary"]:
    from invariantc.arrays import is_sparse, is_stored, modes_of
    from invariantc.arrays.labels import data_and_gaps
    from invariantc.arrays.modes import dims_and_coords, mode_titles
    from invariantc.summaries.tables import Table

    given, data = Input.of(tensor), data_and_gaps(tensor)[0]
    coords, names = (
        dims_and_coords(modes_of(tensor))[1],
        mode_titles(given.dims, range(len(given.shape))),
    )
    held = "in the file, read in blocks" if is_stored(data) else "as an array"
    held = f"as its {len(data.values):,} entries" if is_sparse(data) else held
    facts = _entries(data.values if is_sparse(data) else data)
    rows = {
        **given.rows(),
        "type": f"{tensor.dtype}, held {held}",
        "missing entries": facts["missing"] if facts["missing"] and not given.absent else None,
        "infinite entries": facts["infinite"] or None,
        "range": None
        if facts["least"] is None
        else f"{facts['least']:.6g} to {facts['largest']:.6g}",
    }
    columns = {"mode": names, "size": given.shape, "labels": [_span(coords.get(k)) for k in names]}
    record = {**asdict(given), "coords": coords, "dtype": str(tensor.dtype), **facts}
    return record, ic.Summary.of(None, rows, [Table("modes", columns)] * bool(given.dims))


def _span(labels: Any) -> str:
    if labels is None:
        return ""
    first = first_members(labels)
    return f"{first}, {label_text(labels[-1])}" if first.endswith("...") else first


def _entries(data: Any) -> dict[str, Any]:
    """From one pass, block by block. The range of complex entries is that of their moduli."""
    import numpy as np

    from invariantc.arrays import as_source

    missing, infinite, ends = 0, 0, []
    if np.dtype(data.dtype).kind == "c":
        data = np.abs(np.asarray(data))
    if all(data.shape):
        source = as_source(data if data.shape else np.reshape(data, 1), "the tensor")
        for _, [values] in source.blocks(ic.Context().scan_bytes):
            finite = values[np.isfinite(values)]
            missing += (gaps := int(np.isnan(values).sum()))
            infinite += values.size - finite.size - gaps
            ends += [finite.min(), finite.max()] if finite.size else []
    extremes = {"least": min(ends, default=None), "largest": max(ends, default=None)}
    return {"missing": missing, "infinite": infinite, **extremes}
