"""The planner for dense operands in memory."""
