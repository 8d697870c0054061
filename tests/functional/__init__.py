"""Scenarios on the real services. Run with ``python -m tests.functional``."""
