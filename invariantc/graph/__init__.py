"""Graphs and expressions: how they are written, checked, compared and listed."""
