"""Projections of samples of tensors: ``MultiwayPCA`` and ``PrincipalSubspaces``."""
