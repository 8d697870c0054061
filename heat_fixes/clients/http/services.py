"""Facts about service types, which are the names in Keystone's catalog.

A service type can have aliases: ``volumev3`` is an alias of ``block-storage``.
The official names come from the data in the os-service-types library.
"""

import functools

import os_service_types
from heat.engine import clients

from heat_fixes import opts


@functools.cache
def _service_types() -> os_service_types.ServiceTypes:
    return os_service_types.ServiceTypes()


def official(service: str) -> str:
    """Return a service type's official name, or the given one if unknown."""
    return _service_types().get_service_type(service) or service


def is_official(service: str) -> bool:
    """Return whether a name is an official service type or an alias of one."""
    return _service_types().is_known(service)


def label(service: str) -> str:
    """Return a service's name for a message, such as "Cinder (volumev3)"."""
    project = None
    if is_official(service):
        project = _service_types().get_project_name(service)
    if not project:
        return service or 'The service'
    return f'{project.title()} ({service})'


def is_known(service: str) -> bool:
    """Return whether a type is official, or a client plugin of Heat has it."""
    clients.initialise()
    return is_official(service) or any(
        service in getattr(extension.plugin, 'service_types', ())
        for extension in clients._mgr
    )


def bypasses_session(service: str) -> bool:
    """Return whether a service's client makes its own connections.

    The clients of Zaqar and Swift do, so the HTTP policy does not cover them.
    """
    return official(service) in ('message', 'object-store')


def may_give_up_on(service: str) -> bool:
    """Return whether ``assume_gone_when_down`` applies to a service."""
    listed = {official(name) for name in opts.get().assume_gone_when_down}
    return official(service) in listed and not bypasses_session(service)
