"""Lets a Heat that runs on eventlet take turns by the simulated clock.

Its green threads become the clock's tasks, so eventlet's own hub never runs.
"""

import importlib.metadata

from tests.explore.simulation.clock import clock

IS_USED = int(importlib.metadata.version('openstack-heat').split('.')[0]) < 25


def install():
    """Call it before Heat is imported."""
    if IS_USED:
        import eventlet

        eventlet.monkey_patch = lambda **modules: None
        eventlet.sleep = clock.sleep
