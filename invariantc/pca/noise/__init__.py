"""What was done to the noise (symmetrising, centring, scaling), and how to undo it."""
