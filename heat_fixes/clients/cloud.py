"""A ``Cloud`` with the endpoints that Heat's own clients use."""

from __future__ import annotations

from typing import Any

from heat_fixes.kinds import catalog
from heat_fixes.kinds.kind import Cloud, Kind

_CLIENTS = {
    'block-storage': 'cinder',
    'compute': 'nova',
    'dns': 'designate',
    'image': 'glance',
    'load-balancer': 'octavia',
    'network': 'neutron',
}


def of(resource: Any) -> Cloud:
    return for_context(resource.context, resource.stack.tenant_id)


def for_context(context: Any, project_id: str) -> Cloud:
    """For the objects of one project, which may not be the context's."""

    def where(service: str) -> dict[str, Any]:
        name = _CLIENTS[service]
        plugin = context.clients.client_plugin(name)
        return {
            'interface': plugin._get_client_option(name, 'endpoint_type'),
            'region_name': plugin._get_region_name(),
        }

    foreign = context.project_id != project_id
    return Cloud(context.keystone_session, where, foreign)


def kind_at(resource: Any, service: str, collection: str) -> Kind | None:
    """The kind at a collection's URL. None if that is on another endpoint."""
    endpoint = of(resource).endpoint(service)
    if not collection.startswith(f'{endpoint}/'):
        return None
    return catalog.find(service, collection.removeprefix(endpoint))
