"""The ``plot`` methods of the estimators, as a mixin for each kind."""
