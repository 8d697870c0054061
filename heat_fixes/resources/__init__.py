"""The plugin's subclasses of Heat's resource types, and what they share.

The types are in ``cinder/``, ``nova/``, ``octavia/``, ``neutron``,
``floating_ips`` and ``orchestration``. Each lists Heat's own class as its last
base class.

The types share these modules, among others:

* ``base`` has the hooks around Heat's handler.
* ``overrides`` ties a method to its feature.
* ``reconciler`` has the loop that polls until a change is complete.
* ``recovery/`` accounts for creates whose reply was lost.
* ``ownership`` answers questions about the rest of the stack.
* ``blockers`` explains a refused delete, and ``holders`` a refused create.
* ``leftovers`` records what may remain in the cloud, and ``assumed`` does so
  for the objects that a delete has assumed gone.

A class replaces Heat's only if it is in its module's ``TYPES``, that module is
in ``_MODULES`` below, and an enabled feature in ``features.py`` lists the
type's name. If no feature lists the name, the class is ignored silently.
"""

from __future__ import annotations

import importlib

from heat.engine.resource import Resource
from oslo_log import log as logging

from heat_fixes import features
from heat_fixes.resources import overrides

LOG = logging.getLogger(__name__)

# Each of these modules has a dictionary TYPES, of its classes by type name.
_MODULES = (
    'cinder.attachment',
    'cinder.volume',
    'floating_ips',
    'neutron',
    'nova.instance',
    'nova.keypair',
    'nova.server',
    'nova.server_group',
    'octavia.types',
    'orchestration',
)

# Why each type that an enabled feature lists is left as it is in stock Heat.
unsupported: dict[str, str] = {}


def all_types() -> dict[str, type[Resource]]:
    """Return every class of the plugin by type name, enabled or not."""
    types: dict[str, type[Resource]] = {}
    for name in _MODULES:
        types |= importlib.import_module(f'{__name__}.{name}').TYPES
    return types


def replacements() -> dict[str, type[Resource]]:
    """Return the classes that are to replace Heat's, by type name.

    Those are the types of the enabled features, except any that overrides a
    method which this Heat lacks. The function is not named
    ``resource_mapping``, because Heat would call that in any module that it
    finds under ``plugin_dirs``.
    """
    unsupported.clear()
    classes, chosen = all_types(), {}
    for name in sorted(features.enabled_types()):
        replacement = classes[name]
        if why := ', '.join(overrides.mismatches(replacement)):
            unsupported[name] = why
            LOG.warning('heat_fixes: %s is not replaced: %s', name, why)
        else:
            # Heat shows the docstring to users as the type's description.
            replacement.__doc__ = replacement.__bases__[-1].__doc__
            chosen[name] = replacement
    return chosen
