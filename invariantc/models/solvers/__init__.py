"""The algorithms under the estimators, as plain functions. Each is written once."""
