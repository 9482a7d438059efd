"""The tests behind ``detect``."""
