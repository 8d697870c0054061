"""Service types, which have aliases: ``volumev3`` is ``block-storage``."""

import functools

import os_service_types
from heat.engine import clients

from heat_fixes import opts


@functools.cache
def _authority() -> os_service_types.ServiceTypes:
    return os_service_types.ServiceTypes()


def official(service: str) -> str:
    return _authority().get_service_type(service) or service


def is_official(service: str) -> bool:
    return _authority().is_known(service)


def label(service: str) -> str:
    """Such as 'Cinder (volumev3)'."""
    project = is_official(service) and _authority().get_project_name(service)
    if not project:
        return service or 'The service'
    return f'{project.title()} ({service})'


def is_known(service: str) -> bool:
    clients.initialise()
    return is_official(service) or any(
        service in getattr(extension.plugin, 'service_types', ())
        for extension in clients._mgr
    )


def bypasses_session(service: str) -> bool:
    """Swift's and Zaqar's clients make their own connections."""
    return official(service) in ('message', 'object-store')


def may_give_up_on(service: str) -> bool:
    listed = opts.get().assume_gone_when_down
    return not bypasses_session(service) and official(service) in map(
        official, listed
    )
