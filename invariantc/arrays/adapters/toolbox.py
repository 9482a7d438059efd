"""The objects of pyttb, the Tensor Toolbox for Python. Whoever holds one has imported it."""

import sys
from typing import Any

from invariantc.errors import DataError

_CONVERSIONS = {
    "ktensor": "full()",
    "ttensor": "full()",
    "sumtensor": "full()",
    "tenmat": "to_tensor()",
    "sptenmat": "to_sptensor()",
}
"""By class, the method that gives the tensor which it stands for. That may be vast."""


def is_sptensor(given: object) -> bool:
    """Whether this is pyttb's sparse tensor."""
    return isinstance(given, getattr(sys.modules.get("pyttb"), "sptensor", ()))


def unwrapped(given: Any, name: str) -> Any:
    """The array of a dense ``tensor``, or those of a list of them; anything else as it is."""
    pyttb = sys.modules.get("pyttb")
    if pyttb is None or not type(_first(given)).__module__.startswith("pyttb"):
        return given
    if isinstance(given, list | tuple):
        return [unwrapped(member, name) for member in given]
    for kind, method in _CONVERSIONS.items():
        if isinstance(given, getattr(pyttb, kind)):
            raise DataError(f"{name} is a {kind} of pyttb. Call its {method} for the tensor.")
    return given.data if isinstance(given, pyttb.tensor) else given


def _first(given: Any) -> Any:
    return given[0] if isinstance(given, list | tuple) and given else given
