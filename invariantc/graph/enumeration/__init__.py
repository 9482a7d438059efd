"""Listing and counting graphs."""
