"""Studies that use the product from end to end."""
