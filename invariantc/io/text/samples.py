"""Tables with a row for each sample."""

import numpy as np

from invariantc.errors import FileError
from invariantc.io.text.labels import as_array, cleaned, refuse_total
from invariantc.io.text.layouts import MOST_GUESSED_MODES, Roles, ambiguity, are_coordinates
from invariantc.io.text.lines import grouped
from invariantc.io.text.numbers import Numbers
from invariantc.io.text.sheet import Sheet
from invariantc.runtime.arrays import Floats
from invariantc.runtime.labels import LabelledTensor
from invariantc.runtime.patterns import Pattern


def read_samples(
    sheet: Sheet, roles: Roles, numbers: Numbers, is_guess: bool, exact: bool
) -> LabelledTensor | Floats:
    """A matrix whose rows keep their order. It is labelled if the file has any names."""
    index, columns = roles
    parts, names = [], list[str]()
    for lines, rows in sheet.batches():
        parts.append(sheet.numbers(lines, rows, columns, numbers))
        names.extend(cleaned(row[at]) for at in index for row in rows)
    numbers.finish()
    matrix = np.concatenate(parts).reshape(-1, len(columns))
    missing = int(np.count_nonzero(np.isnan(matrix)))
    if missing == matrix.size:
        raise FileError("all its values are missing.")
    if names and not exact:
        refuse_total(names[-1], lines[-1])
    if is_guess and len(sheet.columns) > 2 and _may_be_long(matrix, names):
        raise ambiguity()
    is_named = index and sheet.has_header and not sheet.is_unnamed[index[0]]
    rows_name = sheet.names[index[0]] if is_named else "sample"
    dims = rows_name, "variable" if rows_name == "column" else "column"
    coords = {dims[0]: as_array(names)} if names else {}
    if sheet.has_header:
        coords[dims[1]] = as_array([cleaned(sheet.names[at]) for at in columns])
    return LabelledTensor(matrix, dims, coords, missing) if coords else matrix


def _may_be_long(matrix: Floats, names: list[str]) -> bool:
    """Whether names repeat, or all columns but the last are like coordinates."""
    if matrix.shape[1] > MOST_GUESSED_MODES + 1:
        return False
    if names:
        return len(set(names)) < len(names)
    found = [np.unique(column, return_inverse=True) for column in matrix.T[:-1]]
    sizes, count = [len(levels) for levels, _ in found], len(matrix)
    pattern = Pattern([codes for _, codes in found], sizes, count)
    return are_coordinates(sizes, count) and grouped(pattern).count == count
