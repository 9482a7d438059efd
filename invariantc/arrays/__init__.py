"""One protocol for a tensor wherever it lies, and an implementation for each kind."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
