"""Independent component analysis: ``TensorICA``."""
