"""Gaussian expectations by a memoised Wick recursion."""
