"""Subclasses of Heat's types, and the state machines that they share."""

import importlib

_MODULES = 'cinder.attachment cinder.volume neutron nova.keypair nova.server nova.server_group octavia.types orchestration'


def replacements() -> dict[str, type]:
    """Not ``resource_mapping``, which Heat would call in any copy it finds."""
    types: dict[str, type] = {}
    for name in _MODULES.split():
        types |= importlib.import_module(f'{__name__}.{name}').TYPES
    for replacement in types.values():
        # Heat shows a class's docstring to users as the type's description.
        replacement.__doc__ = replacement.__bases__[-1].__doc__
    return types
