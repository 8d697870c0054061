"""A ``Cloud`` with the endpoints that Heat's own clients use."""

from __future__ import annotations

from typing import Any

from heat_fixes.kinds.kind import Cloud

__all__ = ['of']

_CLIENTS = {
    'compute': 'nova',
    'load-balancer': 'octavia',
    'network': 'neutron',
    'volumev3': 'cinder',
}


def of(context: Any) -> Cloud:
    def where(service: str) -> dict[str, Any]:
        name = _CLIENTS[service]
        plugin = context.clients.client_plugin(name)
        return {
            'interface': plugin._get_client_option(name, 'endpoint_type'),
            'region_name': plugin._get_region_name(),
        }

    return Cloud(context.keystone_session, where)
