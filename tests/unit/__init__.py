"""Tests that need no service and no network."""

# First, so that oslo.service picks the threads that this Heat expects.
import heat.tests.common  # noqa: F401
