"""The interpreter of schedules, and the kernels of each back end."""
