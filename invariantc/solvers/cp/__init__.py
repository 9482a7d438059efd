"""Sums of outer products from several starts, under each loss."""
