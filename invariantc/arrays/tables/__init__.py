"""Tables as tensors, whether their columns come from a file or from pandas.

A reading is taken only if the table's structure leaves no other. Otherwise the error lists the
readings, each with the options that choose it. The stages are:

1. ``columns``: the cells of each column, as labels or as numbers.
2. ``layouts``: from the columns and the options to a ``Reading``, which gives each column its role.
3. ``assembly``: from that to the tensor.

Nothing here imports pandas until a table is read.
"""

import sys
from typing import Any

from invariantc.errors import DataError


def is_pandas(given: object) -> bool:
    """Whether it is a ``Series`` or a ``DataFrame``."""
    pandas = sys.modules.get("pandas")  # whoever holds one has imported it
    return pandas is not None and isinstance(given, pandas.Series | pandas.DataFrame)


def unstacked(given: Any, name: str = "the tensor", numbers_are_a_matrix: bool = False) -> Any:
    """The ``LabelledTensor`` whose entries a pandas object lists. All else stays as it is.

    With ``numbers_are_a_matrix``, so does a ``DataFrame`` of numbers, even if it forms a grid.
    """
    if not is_pandas(given):
        return given
    from invariantc.arrays.tables.frames import lists_entries, read_frame

    try:
        return read_frame(given) if lists_entries(given, numbers_are_a_matrix) else given
    except DataError as error:
        raise DataError(
            f"{name} is a table, and invariantc.load(table, ...) takes its options: {error}"
        ) from None
