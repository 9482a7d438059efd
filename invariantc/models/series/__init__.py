"""Time series of tensors: two factor models and an autoregression."""
