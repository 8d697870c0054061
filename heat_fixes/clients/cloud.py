"""A ``Cloud`` with the endpoints that Heat's own clients use."""

from typing import Any

from heat_fixes.kinds.kind import Cloud

_CLIENTS = {
    'block-storage': 'cinder',
    'compute': 'nova',
    'load-balancer': 'octavia',
    'network': 'neutron',
}


def of(resource: Any) -> Cloud:
    context = resource.context

    def where(service: str) -> dict[str, Any]:
        name = _CLIENTS[service]
        plugin = context.clients.client_plugin(name)
        return {
            'interface': plugin._get_client_option(name, 'endpoint_type'),
            'region_name': plugin._get_region_name(),
        }

    foreign = context.project_id != resource.stack.tenant_id
    return Cloud(context.keystone_session, where, foreign)
