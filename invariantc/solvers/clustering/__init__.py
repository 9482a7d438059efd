"""K-means, EM for Gaussian mixtures, and Lloyd's algorithm for centres of low rank."""
