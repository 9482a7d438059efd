"""The planner for programs with sparse operands."""
