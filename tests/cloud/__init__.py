"""A real OpenStack control plane on loopback, behind a fault proxy."""
