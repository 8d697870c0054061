"""Wraps Heat's internals. One guard a module; what they share is support/."""

import importlib

from oslo_log import log as logging

from heat_fixes import opts
from heat_fixes.engine import patch

LOG = logging.getLogger(__name__)

_NEEDS = {
    'follow_ups': 'operations',
    'kept_values': 'lookups',
    'resume': 'watchdog',
}

why_off: dict[str, str] = {}  # by guard, as of the last install


def install() -> list[str]:
    """Install each guard whole or not at all, and name those that are on."""
    why_off.clear()
    for name in opts.GUARDS:
        if name in opts.get().disabled_guards:
            why_off[name] = 'it is listed in [heat_fixes] disabled_guards'
        elif _NEEDS.get(name) in why_off:
            why_off[name] = f'it needs the {_NEEDS[name]} guard'
        else:
            _install(name)
    return [name for name in opts.GUARDS if name not in why_off]


def _install(name: str) -> None:
    try:
        seams = patch.declared_in(importlib.import_module(_module(name)))
    except (AttributeError, ImportError) as error:
        why_off[name] = f'this Heat lacks what it needs ({error})'
        LOG.warning('heat_fixes: the %s guard is off: %s', name, why_off[name])
        return
    for each in seams:
        each.install()


def _module(name: str) -> str:
    import glob

    return (
        __name__
        + '.'
        + glob.glob(f'{__path__[0]}/*/{name}.py')[0].split('/')[-2]
        + '.'
        + name
    )
