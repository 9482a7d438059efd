"""Gaussian mixtures: ``MomentMixture`` and ``LowRankMixture``."""
