"""One protocol for a tensor wherever it lies, and an implementation for each kind.

- ``source`` is the protocol, and ``conversion`` chooses among its kinds: ``dense``, ``sparse``,
  ``chunked``, ``remote``, ``pytorch`` and ``moments``.
- ``blocks`` and ``tiles`` cut a tensor up for reading. ``views``, ``differences``, ``reductions``,
  ``symmetry`` and ``complex_tensor`` work on any kind.
- ``patterns`` and ``compaction`` serve sparse tensors, and ``labels`` and ``modes`` named ones.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
