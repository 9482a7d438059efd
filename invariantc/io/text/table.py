"""Reading a table of any layout."""

from itertools import chain

from invariantc.errors import FileError
from invariantc.io.text import layouts
from invariantc.io.text.cells import Cells
from invariantc.io.text.entries import Entries
from invariantc.io.text.hyperedges import Hyperedges, hyperedges_of
from invariantc.io.text.lines import FilePath, opened
from invariantc.io.text.numbers import Numbers
from invariantc.io.text.samples import read_samples
from invariantc.io.text.sheet import Names, Sheet, head_of
from invariantc.runtime.arrays import Floats
from invariantc.runtime.labels import LabelledTensor

LAYOUTS = ("long", "samples", "edges", "hyperedges")

_OTHER_LAYOUTS = " If a row is no entry, give layout='samples' or layout='hyperedges'."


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
) -> LabelledTensor | Floats | Hyperedges:
    """Read a table whose cells are separated by commas, semicolons, tabs or spaces.

    What is left as ``None`` is taken from the file, and is an error where the file leaves a doubt.
    Columns are named in any letter case, in a list or in one string with commas.

    Parameters
    ----------
    path
        The file, which is gzipped if its name ends in ``.gz``.
    layout
        What a row is. ``"long"``: an entry's labels and value; absent entries are missing.
        ``"samples"``: a row of a matrix. ``"edges"``: two nodes, and perhaps a layer and a weight;
        absent entries are zeros. ``"hyperedges"``: any number of nodes.
    index
        The columns of labels, in the order of the modes. For samples, the column of row names, or
        ``""`` for none.
    value
        The column of values. For samples, the columns to read.
    drop
        Columns to leave out.
    shared
        The index columns of a long table that get one common list of labels, or ``""`` for none.
    sort
        Whether the labels of a mode are sorted, or stay as they first appear.
    exact
        Take labels that look like slips as they are: ``Tea`` beside ``tea``, or a last ``Total``.
    header
        Whether a row names the columns. Without one they are ``column1``, ``column2`` and so on.
    separator
        A character, ``"tab"`` or ``"space"``.
    decimal
        ``"."`` or ``","``. The other may then separate thousands.
    encoding
        That of the text.

    Returns
    -------
    LabelledTensor, array or list
        An array for samples without any names, and a list of tuples for hyperedges.
    """
    if layout is not None and layout not in LAYOUTS:
        raise FileError(f"layout must be one of {', '.join(map(repr, LAYOUTS))}; got {layout!r}.")
    with opened(path, encoding) as lines:
        cells = Cells(lines, separator)
        numbers, (head, rest) = Numbers(cells.separator, decimal), head_of(cells)
        is_guess = layout is None and index is None and value is None
        if layout == "hyperedges" or (is_guess and layouts.is_ragged(head[1])):
            if index or value or drop or shared:
                raise FileError("a list of hyperedges has no columns to name.")
            return hyperedges_of(chain([head], rest), cells.separator, header, exact)
        sheet = Sheet(cells, head, rest, header)
        labels = None if index is None else sheet.find(index, "index")
        values = sheet.find(value, "value")
        dropped = sheet.find(drop, "drop")
        if len(set(named := [*values, *dropped, *(labels or ())])) < len(named):
            raise FileError("index, value and drop must name different columns.")
        sheet.leave_out(dropped)
        layout = layout or layouts.guessed_layout(sheet, labels, values)
        if shared and layout != "long":
            raise FileError(f"shared is for long tables, but the layout is {layout!r}.")
        if layout == "samples":
            roles = layouts.sample_roles(sheet, labels, values)
            return read_samples(sheet, roles, numbers, is_guess, exact)

        choose = layouts.long_roles if layout == "long" else layouts.edge_roles
        roles, common = choose(sheet, labels, values), sheet.find(shared, "shared")
        if not set(common) <= set(roles[0]):
            raise FileError("shared must name index columns.")
        entries = Entries.read(sheet, roles, numbers)
        is_doubtful = is_guess and layout == "long" and not layouts.is_plainly_long(sheet, roles)
        entries.refuse_repeats(_OTHER_LAYOUTS * is_doubtful)
        if is_doubtful and not layouts.are_coordinates(entries.pattern.shape, len(entries.values)):
            raise layouts.ambiguity()
        if layout == "long":
            lines.check_grid(entries.pattern, entries.lines[-1])
        if layout == "long" and not labels:
            entries.refuse_spare_column()
        groups = [[0, 1] if layout == "edges" else list(map(roles[0].index, common))]
        if layout == "long" and shared is None:
            groups = entries.shared_modes()
        entries = entries.arranged(groups, sort)
        if not exact:
            entries.refuse_slips()
        return entries.network() if layout == "edges" else entries.observed()
