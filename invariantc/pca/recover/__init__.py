"""The searches behind ``recover`` and ``recover_all``."""
