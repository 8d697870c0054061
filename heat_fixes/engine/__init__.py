"""The only code that wraps Heat's internals. One guard a module."""

from __future__ import annotations

import importlib

from oslo_log import log as logging

from heat_fixes import opts

LOG = logging.getLogger(__name__)


def install() -> list[str]:
    """Install each guard whole or not at all, and name those that are on."""
    return [name for name in opts.GUARDS if install_guard(name) is None]


def install_guard(name: str) -> str | None:
    """Return why the guard is off, if it is."""
    if name in opts.get().disabled_guards:
        return 'it is listed in [heat_fixes] disabled_guards'
    try:
        seams = importlib.import_module(f'heat_fixes.engine.{name}').seams()
    except (AttributeError, ImportError) as error:
        why = f'this Heat lacks what it needs ({error})'
        LOG.warning('heat_fixes: the %s guard is off: %s', name, why)
        return why
    for seam in seams:
        seam.install()
    return None
