"""What differs between releases: Heat's, and the plugin's own."""

from __future__ import annotations

import importlib
import importlib.metadata
import sys
from collections.abc import Callable
from typing import Any

TESTED_RELEASES = range(18, 28)

# Released names, by module, and what they are called now.
_ALIASES = {
    'clients.exchange': {'Exchange': 'RetryLoop'},
    'clients.operation': {'Operation': 'Scope'},
    'clients.replies': {
        'Call': 'Request',
        'Meaning': 'Verdict',
        'made_up': 'synthetic_response',
        'made_up_error': 'synthetic_error',
        'of_error': 'classify_error',
        'of_reply': 'classify_response',
    },
    'clients.volumes': {'UNSEEN': 'UNREADABLE'},
    'engine.support.traversal': {'due': 'ready'},
    'engine.watchdog': {'Orphan': 'StalledStack', 'patrol': 'scan'},
    'errors': {'inert': 'sanitize'},
    'resources.machines.detach': {'judge': 'decide'},
    'resources.machines.pace': {'Pace': 'PollInterval'},
}


def aliases(module: str) -> Callable[[str], Any]:
    """A module's ``__getattr__``, which serves its released names."""
    renamed = _ALIASES.get(module.partition('heat_fixes.')[2], {})

    def look_up(name: str) -> Any:
        if name not in renamed:
            raise AttributeError(f'module {module} has no attribute {name}')
        return getattr(sys.modules[module], renamed[name])

    return look_up


def release() -> int:
    """Heat's major version, or 0 for a checkout that has none."""
    try:
        return int(importlib.metadata.version('openstack-heat').split('.')[0])
    except importlib.metadata.PackageNotFoundError:
        return 0


def uses_eventlet() -> bool:
    return 0 < release() < 25


def choose_threads() -> None:
    """Do as heat-engine does first, or oslo.service would pick eventlet."""
    if not uses_eventlet():
        importlib.import_module('heat.cmd.engine')


def sleep_module() -> str:
    """The name under which heat.engine.stack finds ``sleep``."""
    return 'eventlet' if uses_eventlet() else 'time'


def database(module: str) -> Any:
    """Heat's ``api`` or ``models``, which moved up a package in Heat 21."""
    package = 'heat.db.sqlalchemy' if 0 < release() < 21 else 'heat.db'
    return importlib.import_module(f'{package}.{module}')
