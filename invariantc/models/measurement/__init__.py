"""Linear measurement models: ``TensorRegression`` and ``TensorCompletion``."""
