"""Heat's own shipped tests, run against the plugin's classes."""

# First, so that oslo.service picks the threads that this Heat expects.
import heat.tests.common  # noqa: F401
