"""Numerical methods, each written once. They take a tensor of any kind, and a ``Context``."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
