"""Binding arrays to a schedule, and running it."""
