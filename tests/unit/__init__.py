"""Tests that need no service and no network."""

import os

# First, so that oslo.service picks the threads that this Heat expects.
import heat.tests.common  # noqa: F401

# eventlet gives each of the fake's threads a hub, and never closes it. Its
# usual hub holds a file descriptor, and a run would use more than 1024.
os.environ.setdefault('EVENTLET_HUB', 'poll')
