"""The guards, which are the only code that patches Heat's internals.

A guard is one fix to Heat's engine. It is the module ``<feature>/<guard>.py``
of this package, and ``features.py`` lists it. The other modules in a feature's
directory are parts of its guards. The modules beside this one are shared by
several guards.

A guard's module docstring begins with "Guard: " and one sentence, from which
the documentation is generated. Importing a guard changes nothing in Heat, and
the guard checks for the methods that it needs only when it is installed.

Import a module under ``heat.engine.resources`` from its package, as in ``from
heat.engine.resources.openstack.nova import server``. Heat 27's plugin loader
does not put these modules in ``sys.modules``. Importing a class by its
module's full path can thus give a second copy, which Heat does not use.
"""

from __future__ import annotations

import importlib

from oslo_log import log as logging

from heat_fixes import features, opts
from heat_fixes.engine import patch
from heat_fixes.features import Feature, Off

LOG = logging.getLogger(__name__)


def install() -> list[str]:
    """Install the guards of the enabled features, and return their names.

    Guards are installed in the order of the table of features. Where two wrap
    the same method, the later guard is therefore the outer one.
    """
    features.guards_off.clear()
    for feature in features.ALL:
        for guard in feature.guards:
            off = _why_unwanted(feature, guard) or _install(feature, guard)
            if off:
                features.guards_off[guard] = off
    return list(filter(features.has_guard, features.GUARDS))


def patches_of(feature: Feature, guard: str) -> list[patch.Installable]:
    """Return a guard's patches, without installing them.

    Raise AttributeError or ImportError if this Heat lacks what they need.
    """
    module = importlib.import_module(f'{__name__}.{feature.name}.{guard}')
    return patch.declared_in(module)


def _why_unwanted(feature: Feature, guard: str) -> Off | None:
    """Return why the configuration leaves a guard off, if it does."""
    if not features.is_enabled(feature):
        return Off(f'the {feature.name} feature is off', is_chosen=True)
    if guard in opts.get().disabled_guards:
        why = 'it is listed in [heat_fixes] disabled_guards'
        return Off(why, is_chosen=True)
    needed = features.GUARD_NEEDS.get(guard)
    if needed and (off := features.guards_off.get(needed)):
        return Off(f'it needs the {needed} guard', off.is_chosen)
    return None


def _install(feature: Feature, guard: str) -> Off | None:
    """Install all of a guard's patches, or else none and return why."""
    try:
        patches = patches_of(feature, guard)
    except (AttributeError, ImportError) as error:
        why = f'this Heat lacks what it needs ({error})'
        LOG.warning('heat_fixes: the %s guard is off: %s', guard, why)
        return Off(why, is_chosen=False)
    for installable in patches:
        installable.install()
    return None
