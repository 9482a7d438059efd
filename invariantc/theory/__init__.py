"""The exact law of a statistic under Gaussian noise, and the thresholds that follow from it."""
