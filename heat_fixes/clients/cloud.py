"""Builds a ``Cloud`` that uses the same endpoints as Heat's own clients.

A ``Cloud`` (see ``kinds/kind.py``) sends plain HTTP requests to the services,
with the rights of a request context.
"""

from __future__ import annotations

from typing import Any

from heat.common.context import RequestContext
from heat.engine.resource import Resource

from heat_fixes.kinds import catalog
from heat_fixes.kinds.kind import Cloud, Kind

# The name of Heat's client for each service type.
_CLIENT_NAMES = {
    'block-storage': 'cinder',
    'compute': 'nova',
    'dns': 'designate',
    'image': 'glance',
    'load-balancer': 'octavia',
    'network': 'neutron',
}


def of(resource: Resource) -> Cloud:
    """Return a Cloud for a resource's project, with its caller's rights."""
    return for_context(resource.context, resource.stack.tenant_id)


def for_context(context: RequestContext, project_id: str) -> Cloud:
    """Return a Cloud for a project's objects, with a context's rights.

    The project need not be the context's own, as when an administrator deletes
    a tenant's stack.
    """

    def endpoint_filter(service: str) -> dict[str, Any]:
        name = _CLIENT_NAMES[service]
        plugin = context.clients.client_plugin(name)
        return {
            'interface': plugin._get_client_option(name, 'endpoint_type'),
            'region_name': plugin._get_region_name(),
        }

    is_other_project = context.project_id != project_id
    return Cloud(context.keystone_session, endpoint_filter, is_other_project)


def kind_at(resource: Resource, service: str, collection: str) -> Kind | None:
    """Return the kind of the objects in a collection, given by its URL.

    Return None if the URL is not under the endpoint that the resource uses for
    this service type.
    """
    endpoint = of(resource).endpoint(service)
    if not collection.startswith(f'{endpoint}/'):
        return None
    return catalog.find(service, collection.removeprefix(endpoint))
