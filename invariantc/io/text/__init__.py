"""Files that hold a table or a list: text of any compression, workbooks and Parquet."""

from invariantc.arrays.tables.reading import LAYOUTS
from invariantc.io.text.hyperedges import read_hif, read_hyperedges
from invariantc.io.text.multinet import read_mpx
from invariantc.io.text.table import read_table
from invariantc.io.text.tns import read_tns

__all__ = ["LAYOUTS", "read_hif", "read_hyperedges", "read_mpx", "read_table", "read_tns"]
