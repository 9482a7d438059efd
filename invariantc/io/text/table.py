"""Reading a table of any layout, from text, a workbook or a Parquet file."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from invariantc.arrays import Floats, LabelledTensor
from invariantc.arrays.tables.assembly import tensor_of
from invariantc.arrays.tables.edges import is_extended, node_pairs
from invariantc.arrays.tables.frames import read_frame
from invariantc.arrays.tables.reading import Options
from invariantc.arrays.tables.table import Names, Table
from invariantc.errors import FileError, require
from invariantc.io.binary.variables import reading
from invariantc.io.formats import PARQUET, WORKBOOKS, suffix_of
from invariantc.io.text.hyperedges import Hyperedges, hyperedges_of, is_ragged
from invariantc.io.text.rows import rows_of, separator_of
from invariantc.io.text.sheet import head_of, table_of
from invariantc.io.text.source import FilePath, opened
from invariantc.io.text.workbooks import sheet_text


def read_table(
    path: FilePath,
    *,
    layout: str | None = None,
    index: Names = None,
    value: Names = None,
    drop: Names = None,
    shared: Names = None,
    sort: bool = True,
    exact: bool = False,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
) -> LabelledTensor | Floats | Hyperedges:
    """Read a table: text with commas, semicolons, tabs or spaces, a workbook, or a Parquet file.

    What is left as ``None`` is taken from the file's structure. Where that allows several readings,
    the error lists the options of each. Columns are named in any letter case, in a list or in one
    string with commas. ``column3`` is the third, and ``a:c`` those from a to c.

    A table is long if all columns but one tell its rows apart, or if only one column of numbers
    stands beside several of text. It holds edges if two columns of text share their labels, and
    hyperedges if its rows differ in length. It holds samples if it has a column that names the
    rows, several columns of varied fractions, or more than nine columns of numbers.

    A first row of numbers is a header if its first cell is blank, or if that cell is text and the
    numbers advance in equal steps above rows that do not. Row numbers are dropped, and so is a last
    column of text that is constant or mostly blank. ``True`` and ``False`` are 1 and 0. In a
    workbook, a label that is merged over several rows stands in each.

    Parameters
    ----------
    path
        The file. Text may be compressed: ``.gz``, ``.bz2``, ``.xz`` or ``.zip``.
    layout
        What a row is. ``"long"``: an entry's labels and value; absent entries are missing.
        ``"samples"``: a row of a matrix. ``"edges"``: two nodes, and perhaps a layer and a weight;
        absent entries are zeros. ``"hyperedges"``: any number of nodes.
    index
        The columns of labels, in the order of the modes. For samples, the column of row names, or
        ``""`` for none.
    value
        The columns of values. Several of them are the last mode. For edges, ``""`` is no weights.
    drop
        Columns to leave out.
    shared
        The index columns of a long table that get one common list of labels, or ``""`` for none.
    sort
        Whether the labels of a mode are sorted, or stay as they first appear.
    exact
        Take labels that look like typos as they are: ``Tea`` beside ``tea``, or a last ``Total``.
    header
        Whether a row names the columns. Without one they are ``column1``, ``column2`` and so on.
    separator
        A character, ``"tab"`` or ``"space"``.
    decimal
        ``"."`` or ``","``. The other may then separate thousands.
    encoding
        The text's encoding.
    sheet
        The sheet of a workbook, by name or by number from 0.

    Returns
    -------
    LabelledTensor, array or list
        An array for samples without any names, and a list of tuples for hyperedges.
    """
    suffix, remarks = suffix_of(Path(path)), []
    if sheet is not None and suffix not in WORKBOOKS:
        raise FileError(f"{path} is no workbook, so it has no sheets.")
    if suffix in PARQUET:
        require("pyarrow", "parquet", "reading Parquet files")
        with reading(Path(path), "Parquet file"), open(path, "rb") as file:
            frame = pd.read_parquet(file, "pyarrow")
    elif suffix in WORKBOOKS:
        name, text = sheet_text(Path(path), sheet)
        separator, remarks = ",", [f"sheet {name!r}"]
    with opened(path, encoding) as source:
        options = Options(layout, index, value, drop, shared, sort, exact)
        if suffix in PARQUET:
            return read_frame(frame, options)
        source = text if suffix in WORKBOOKS else source
        separator = separator_of(source, separator)
        if suffix == ".edges" and not layout:
            options = replace(options, layout="edges")
        is_open = options.layout is None and index is None and value is None
        head = None if layout == "hyperedges" else head_of(rows_of(source.lines(), separator))
        if head is None or (is_open and is_ragged(source, head.rows, separator)):
            if index or value or drop or shared:
                raise FileError("a list of hyperedges has no columns to name.")
            return hyperedges_of(source, separator, header, exact)
        table = table_of(source, head, separator, header, decimal)
        table.skipped += remarks
        if suffix in WORKBOOKS:
            table.row_word = "row"
        if suffix == ".edges" and not table.has_header and len(table.columns) == 4 and not index:
            _name_as_muxviz(table)
        return tensor_of(table, options)


def _name_as_muxviz(table: Table) -> None:
    """Its four columns are the layer, two nodes and the weight, unless the nodes are elsewhere."""
    layer, source, target, weight = table.columns
    pairs = node_pairs(table.columns)
    if not is_extended(table.columns) and (len(pairs) != 1 or pairs == [(source, target)]):
        layer.title, source.title, target.title, weight.title = "layer", "from", "to", "weight"
