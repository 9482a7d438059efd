"""The planner for operands in files or on a cluster."""
