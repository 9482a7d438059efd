"""Pictures of plain arrays, labels and edge lists. matplotlib loads with the first figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
