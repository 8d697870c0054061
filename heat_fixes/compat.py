"""What differs between the Heat releases that the plugin supports."""

import functools
import importlib
import importlib.metadata
from types import ModuleType

# The major versions of Heat that the plugin's tests run on.
TESTED_RELEASES = range(18, 28)


@functools.cache
def release() -> int:
    """Return Heat's major version, or 0 if Heat has no package metadata.

    A source checkout may have none. The functions below treat such a Heat as
    the newest release.
    """
    try:
        return int(importlib.metadata.version('openstack-heat').split('.')[0])
    except importlib.metadata.PackageNotFoundError:
        return 0


def uses_eventlet() -> bool:
    """Return whether Heat runs on eventlet, as it did before Heat 25."""
    return 0 < release() < 25


def choose_threads() -> None:
    """Make oslo.service use native threads, if this Heat's engine does.

    heat-engine makes that choice when its main module is imported. Any other
    program must call this function before it imports Heat's engine, or else
    oslo.service picks eventlet.
    """
    if not uses_eventlet():
        importlib.import_module('heat.cmd.engine')


def sleep_module() -> str:
    """Return the name of the module whose sleep heat.engine.stack calls."""
    return 'eventlet' if uses_eventlet() else 'time'


def database(module: str) -> ModuleType:
    """Return Heat's database module of this name, ``api`` or ``models``.

    Heat 21 moved both from ``heat.db.sqlalchemy`` to ``heat.db``.
    """
    package = 'heat.db.sqlalchemy' if 0 < release() < 21 else 'heat.db'
    return importlib.import_module(f'{package}.{module}')
