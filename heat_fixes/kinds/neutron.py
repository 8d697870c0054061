"""Neutron's objects, and what can hold up their deletes."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from typing import Any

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
    'SECURITY_GROUP_RULE',
    'SUBNET',
    'TRUNK',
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


def _interfaces(cloud: Cloud, kind: Kind, match: Shown) -> Iterator[Shown]:
    """Each with the physical ID that Heat would give it."""
    key = 'subnet_id' if match['subnet_id'] else 'port_id'
    interface_id = f'{match["parent"]}:{key}={match[key]}'
    for port in interface_ports(cloud, interface_id):
        if port['device_owner'] != 'network:router_gateway':
            # A port that was given is older, and was changed at that moment.
            made = port.get('updated_at' if match['port_id'] else 'created_at')
            yield {**match, 'id': interface_id, 'created_at': made}


def _kind(name: str, *more: Any, **columns: Any) -> Kind:
    key = columns.pop('key', name.replace(' ', '_'))
    path = f'/v2.0/{key.replace("_", "-")}s'
    columns.setdefault('marker', 'description')
    return Kind(name, 'network', path, key, *more, **columns)


PORT = _kind('port')
FLOATING_IP = _kind('floating IP', key='floatingip')
TRUNK = _kind('trunk', cli='network trunk')
NETWORK = _kind(
    'network',
    functools.partial(ports, 'network_id={}'),
    'port list --network {}',
)
SUBNET = _kind(
    'subnet',
    functools.partial(ports, 'fixed_ips=subnet_id={}'),
    'port list --fixed-ip subnet={}',
)
SECURITY_GROUP = _kind(
    'security group',
    functools.partial(ports, 'security_groups={}'),
    'port list --security-group {}',
)
SECURITY_GROUP_RULE = _kind(
    'security group rule',
    marker='',  # a rule cannot be changed
    natural_key=(
        'security_group_id',
        'direction',
        'ethertype',
        'protocol',
        'port_range_min',
        'port_range_max',
        'remote_ip_prefix',
        'remote_group_id',
        'description',
    ),
)
ROUTER = _kind(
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
    cli='port',
    natural_key=('subnet_id', 'port_id'),
    search=_interfaces,
    made_by='PUT /routers/{}/add_router_interface',
)
