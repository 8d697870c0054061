"""Neutron's objects, and what can hold up their deletes."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator

import netaddr

from heat_fixes.diagnosis import Blocker
from heat_fixes.kinds.kind import Cloud, Kind, Shown

__all__ = [
    'FLOATING_IP',
    'NETWORK',
    'PORT',
    'ROUTER',
    'ROUTER_INTERFACE',
    'SECURITY_GROUP',
    'SUBNET',
    'interface_ports',
    'ports',
]

# The owners of the ports that Neutron removes with a network or subnet.
HARMLESS = (
    'network:dhcp',
    'network:distributed',
    'network:floatingip_agent_gateway',
)


def ports(
    query: str,
    cloud: Cloud,
    object_id: str,
    harmless: Collection[str] = HARMLESS,
) -> Iterator[Blocker]:
    """``query`` is a filter such as ``network_id={}``."""
    key, _, value = query.format(object_id).partition('=')
    for port in cloud.list(PORT, **{key: value}):
        if port['device_owner'] not in harmless:
            device = f'{port["device_owner"]} {port["device_id"]}'.strip()
            owner = f'device {device}' if device else 'no device'
            if port['tenant_id']:  # a router's gateway has none
                owner = f'project {port["tenant_id"]}, {owner}'
            yield Blocker('port', port['id'], owner)


def _ends(interface_id: str) -> tuple[str, str]:
    """The router's ID, and the subnet's or port's, from Heat's physical ID."""
    parts = interface_id.replace('=', ':').split(':')
    return parts[0], parts[-1]


def _subnets(port: Shown) -> list[str]:
    return [address['subnet_id'] for address in port['fixed_ips']]


def interface_ports(cloud: Cloud, interface_id: str) -> list[Shown]:
    router_id, end = _ends(interface_id)
    found = cloud.list(PORT, device_id=router_id)
    return [port for port in found if end in {port['id'], *_subnets(port)}]


def _interface_users(cloud: Cloud, interface_id: str) -> Iterator[Blocker]:
    """The floating IPs and routes that lead through an interface."""
    router_id, _ = _ends(interface_id)
    cidrs = netaddr.IPSet(
        subnet['cidr']
        for port in interface_ports(cloud, interface_id)
        for subnet_id in _subnets(port)
        if (subnet := cloud.get(SUBNET, subnet_id))
    )
    for ip in cloud.list(FLOATING_IP, router_id=router_id):
        if ip['fixed_ip_address'] and ip['fixed_ip_address'] in cidrs:
            owner = f'project {ip["tenant_id"]}, port {ip["port_id"]}'
            yield Blocker('floating IP', ip['id'], owner)
    for route in (cloud.get(ROUTER, router_id) or {}).get('routes', ()):
        if route['nexthop'] in cidrs:
            owner = f'by {route["nexthop"]}, on router {router_id}'
            yield Blocker('route', route['destination'], owner)


PORT = Kind('port', 'network', '/v2.0/ports', 'port')
FLOATING_IP = Kind('floating IP', 'network', '/v2.0/floatingips', 'floatingip')
NETWORK = Kind(
    'network',
    'network',
    '/v2.0/networks',
    'network',
    functools.partial(ports, 'network_id={}'),
    'port list --network {}',
)
SUBNET = Kind(
    'subnet',
    'network',
    '/v2.0/subnets',
    'subnet',
    functools.partial(ports, 'fixed_ips=subnet_id={}'),
    'port list --fixed-ip subnet={}',
)
SECURITY_GROUP = Kind(
    'security group',
    'network',
    '/v2.0/security-groups',
    'security_group',
    functools.partial(ports, 'security_groups={}'),
    'port list --security-group {}',
)
ROUTER = Kind(
    'router',
    'network',
    '/v2.0/routers',
    'router',
    functools.partial(
        ports, 'device_id={}', harmless=['network:router_gateway']
    ),
    'port list --router {}',
)
ROUTER_INTERFACE = Kind(
    'router interface',
    'network',
    '',
    '',
    _interface_users,
    'floating ip list --router {}',
)
