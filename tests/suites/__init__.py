"""OpenStack's own Heat suites, on the rig."""
