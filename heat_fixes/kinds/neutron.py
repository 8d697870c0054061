"""Neutron's objects, and what can hold up their deletes."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator
from typing import Any

import netaddr

from heat_fixes.kinds import octavia
from heat_fixes.kinds.blockers import Blocker
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind
from heat_fixes.text import shell_line

# The owners of the ports that Neutron removes with a network or subnet.
_HARMLESS = (
    'network:dhcp',
    'network:distributed',
    'network:floatingip_agent_gateway',
)


def ports(
    query: str,
    cloud: Cloud,
    object_id: str,
    harmless: Collection[str] = _HARMLESS,
) -> Iterator[Blocker]:
    """``query`` is a filter such as ``network_id={}``."""
    key, _, value = query.format(object_id).partition('=')
    found = [
        port
        for port in cloud.list(PORT, **{key: value})
        if port['device_owner'] not in harmless
    ]
    balanced = any(port['device_owner'] == 'Octavia' for port in found)
    for port in found:
        # An amphora's ports go with its balancer.
        if not (balanced and port['name'].startswith('octavia-lb-vrrp-')):
            yield _holder(cloud, port)


def _holder(cloud: Cloud, port: ApiObject) -> Blocker:
    """What a person would remove to be rid of a port."""
    port_id, role, device = port['id'], port['device_owner'], port['device_id']
    project = port['tenant_id']  # a router's gateway has none
    whose = f'project {project}, ' if project else ''
    use = f'device {role} {device}' if role or device else 'no device'
    step = shell_line('port', 'delete', port_id)
    plain = Blocker('port', port_id, whose + use, port['name'], project, step)

    def by(kind: str, object_id: str, step: str, *goes_with: str) -> Blocker:
        step = shell_line(*(word.format(object_id) for word in step.split()))
        owner, ends = f'{whose}by port {port_id}', (port_id, *goes_with)
        return Blocker(kind, object_id, owner, '', project, step, ends, plain)

    if (trunk := port.get('trunk_details')) and not role:
        return by('trunk', trunk['trunk_id'], 'network trunk delete {}')
    if not re.fullmatch('(lb-)?[0-9a-f-]{36}', device):
        return plain
    if role.startswith('compute:'):
        # Nova deletes the ports that it made, and Heat those that it did.
        made = re.fullmatch(r'(.*-port-\d+)?', port['name'])
        return by('server', device, 'server delete {}', *[device] * bool(made))
    if role == 'trunk:subport':
        return by('trunk', device, 'network trunk delete {}')
    if role == 'network:floatingip':
        return by('floating IP', device, 'floating ip delete {}', device)
    if role == 'network:router_gateway':
        return by(
            'router', device, 'router unset --external-gateway {}', device
        )
    if re.match('network:(router_|ha_router_)', role):
        interfaces = [
            f'{device}:port_id={port_id}',
            *(f'{device}:subnet_id={each}' for each in _subnets(port)),
        ]
        step = f'router remove port {{}} {port_id}'
        router = by('router', device, step, *interfaces)
        return router._replace(port=plain._replace(next_step=router.next_step))
    if role == 'Octavia':
        device = device.removeprefix('lb-')
        status = _ask_octavia(cloud, device)
        if status in (200, 403):
            step = 'loadbalancer delete --cascade {}'
            return by('load balancer', device, step, device)
        state = 'has lost' if status == 404 else 'is down and had'
        return plain._replace(
            owner=f'{whose}held by Octavia, which {state} balancer {device}',
            unreachable_service=''
            if status == 404
            else octavia.BALANCER.service,
        )
    return plain


def _ask_octavia(cloud: Cloud, balancer_id: str) -> int | None:
    try:
        reply = cloud.request('GET', octavia.BALANCER, balancer_id)
    except Exception:  # any way of not answering
        return None
    return reply.status_code


def port_holders(cloud: Cloud, **filters: str) -> dict[str, list[Blocker]]:
    """What keeps each port from being deleted."""
    found = {}
    for port in cloud.list(PORT, **filters):
        if port['device_owner'] == 'Octavia':
            continue
        # A port can be a trunk's parent and a server's too.
        views = {**port, 'device_owner': ''}, {**port, 'trunk_details': None}
        holders = [_holder(cloud, view) for view in views]
        found[port['id']] = [
            each._replace(
                goes_with=each.goes_with[1:] if each.kind == 'router' else (),
                port=None,
            )
            for each in holders
            if each.kind in ('router', 'server', 'trunk')
        ]
    return found


def _ends(interface_id: str) -> tuple[str, str]:
    """The router's ID, and the subnet's or port's, from Heat's physical ID."""
    parts = interface_id.replace('=', ':').split(':')
    return parts[0], parts[-1]


def _subnets(port: ApiObject) -> list[str]:
    return [address['subnet_id'] for address in port['fixed_ips']]


def interface_ports(cloud: Cloud, interface_id: str) -> list[ApiObject]:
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
            step = shell_line('floating', 'ip', 'unset', '--port', ip['id'])
            address, project = ip['floating_ip_address'], ip['tenant_id']
            yield Blocker(
                'floating IP', ip['id'], owner, address, project, step
            )
    for route in (cloud.get(ROUTER, router_id) or {}).get('routes', ()):
        if route['nexthop'] in cidrs:
            to, via = route['destination'], route['nexthop']
            owner = f'by {via}, on router {router_id}'
            which = f'destination={to},gateway={via}'
            step = shell_line('router', 'unset', '--route', which, router_id)
            # The physical IDs of an OS::Neutron::ExtraRoute, and of a set.
            keys = f'{router_id}:{to}:{via}', f'routes:{router_id}'
            yield Blocker('route', to, owner, next_step=step, goes_with=keys)


def _interfaces(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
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


PORT = _kind(
    'port',
    lambda cloud, port_id: port_holders(cloud, id=port_id).get(port_id, ()),
    'port show {}',
    compared=('network_id',),
)
FLOATING_IP = _kind('floating IP', key='floatingip')
TRUNK = _kind('trunk', cli='network trunk', compared=('port_id',))
NETWORK = _kind(
    'network',
    functools.partial(ports, 'network_id={}'),
    'port list --network {}',
)
SUBNET = _kind(
    'subnet',
    functools.partial(ports, 'fixed_ips=subnet_id={}'),
    'port list --fixed-ip subnet={}',
    compared=('network_id', 'cidr', 'ip_version'),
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
