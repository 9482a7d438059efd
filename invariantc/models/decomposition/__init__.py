"""Low-rank fits of one tensor: ``Tucker``, ``CP`` and ``ODECO``."""
