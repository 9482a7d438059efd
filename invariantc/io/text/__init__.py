"""Text files: ``.tns`` tensors, tables and lists of hyperedges. Any of them may be gzipped."""

from invariantc.io.text.hyperedges import read_hyperedges
from invariantc.io.text.table import LAYOUTS, read_table
from invariantc.io.text.tns import read_tns

__all__ = ["LAYOUTS", "read_hyperedges", "read_table", "read_tns"]
