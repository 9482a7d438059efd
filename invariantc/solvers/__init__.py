"""Numerical methods, each written once."""
