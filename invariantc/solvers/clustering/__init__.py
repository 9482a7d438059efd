"""K-means, EM for spherical Gaussians, and Lloyd's algorithm for centres of low rank."""
