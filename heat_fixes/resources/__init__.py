"""Subclasses of Heat's types, and the state machines that they share."""

from __future__ import annotations


def replacements() -> dict[str, type]:
    """Not ``resource_mapping``, which Heat would call in any copy it finds."""
    from heat_fixes.resources import (
        attachment,
        deployment,
        neutron,
        nova,
        octavia,
        remote_stack,
        server,
        volume,
    )

    types: dict[str, type] = {}
    modules = (
        attachment,
        deployment,
        neutron,
        nova,
        octavia,
        remote_stack,
        server,
        volume,
    )
    for module in modules:
        types.update(module.TYPES)
    for replacement in types.values():
        # Heat shows a class's docstring to users as the type's description.
        replacement.__doc__ = replacement.__bases__[-1].__doc__
    return types
