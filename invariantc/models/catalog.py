"""The names of the package's estimators, found without importing them or scikit-learn."""

import re
from pathlib import Path

_STUB = Path(__file__).with_name("__init__.pyi").read_text(encoding="utf-8")

ESTIMATORS = tuple(
    re.findall(r"(?m)^from \.\w+\.\w+ import ([A-Z]\w*)", _STUB.partition("# Estimators")[2])
)
"""The classes that the package exports from the folders of its families, in the stub's order."""

BUILT_IN = (*ESTIMATORS, "MultiwayScaler")
"""The classes that a saved file names without their module."""
