"""What differs between Heat's releases."""

import functools
import importlib
import importlib.metadata
from typing import Any

TESTED_RELEASES = range(18, 28)


@functools.cache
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
