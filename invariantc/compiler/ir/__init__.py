"""The intermediate representation: operands, contraction trees, kernels and schedules."""
