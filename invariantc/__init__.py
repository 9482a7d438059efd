"""A statistic of a tensor is a graph: its exact law under noise, and a program that computes it."""

import lazy_loader

# The public names are listed in __init__.pyi, and each loads its libraries on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
