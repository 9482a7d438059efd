"""Programs on PyTorch tensors, run where those live.

``tensors`` and ``calls`` are safe to import without PyTorch. The rest load once a tensor is met.
"""

import sys


def is_torch(given: object) -> bool:
    """Whether this is a PyTorch tensor, of which there are none until PyTorch is imported."""
    return isinstance(given, getattr(sys.modules.get("torch"), "Tensor", ()))
