"""Descents on the loss of a low-rank tensor that is seen through linear measurements."""
