"""The kinds of Neutron's objects, and what blocks their deletes.

Most of Neutron's objects are blocked by a port. Where a port belongs to a
device, such as a server or a router, the device is reported as the blocker,
because the device is what a user knows, and has to change.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator

import netaddr

from heat_fixes.kinds import octavia
from heat_fixes.kinds.blockers import Blocker, Harm, Remedy
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind
from heat_fixes.text import shell_line

# The device owners of the ports that Neutron itself removes with a network or
# a subnet.
_SERVICE_PORT_OWNERS = (
    'network:dhcp',
    'network:distributed',
    'network:floatingip_agent_gateway',
)
_GATEWAY_OWNER = 'network:router_gateway'
# A device_id that is an object's ID. Octavia puts "lb-" before a load
# balancer's ID. Users can set the field to any text.
_DEVICE_ID = '(lb-)?[0-9a-f-]{36}'


def _network_blockers(cloud: Cloud, network_id: str) -> Iterator[Blocker]:
    return _blocking_ports(cloud, network_id=network_id)


def _subnet_blockers(cloud: Cloud, subnet_id: str) -> Iterator[Blocker]:
    def unset_addresses(port: ApiObject) -> list[str]:
        """Spare a port that has an address on another subnet too."""
        if set(_subnet_ids(port)) == {subnet_id}:
            return []
        return [
            f'--fixed-ip=ip-address={each["ip_address"]},subnet={subnet_id}'
            for each in port['fixed_ips']
            if each['subnet_id'] == subnet_id
        ]

    return _blocking_ports(
        cloud, unset=unset_addresses, fixed_ips=f'subnet_id={subnet_id}'
    )


def _security_group_blockers(cloud: Cloud, group_id: str) -> Iterator[Blocker]:
    return _blocking_ports(
        cloud,
        unset=lambda port: ['--security-group', group_id],
        security_groups=group_id,
    )


def _router_blockers(cloud: Cloud, router_id: str) -> Iterator[Blocker]:
    return _blocking_ports(
        cloud, ignored_owners=[_GATEWAY_OWNER], device_id=router_id
    )


def _blocking_ports(
    cloud: Cloud,
    ignored_owners: Collection[str] = _SERVICE_PORT_OWNERS,
    unset: Callable[[ApiObject], list[str]] = lambda port: [],
    **filters: str,
) -> Iterator[Blocker]:
    """Yield a blocker for each port that matches some filters.

    A port whose device owner is in ``ignored_owners`` blocks nothing.
    ``unset`` returns the flags with which "openstack port unset" would end a
    port's block, or none if the port has to go.
    """
    ports = [
        port
        for port in cloud.list(PORT, **filters)
        if port['device_owner'] not in ignored_owners
    ]
    has_balancer = any(port['device_owner'] == 'Octavia' for port in ports)
    for port in ports:
        if has_balancer and port['name'].startswith('octavia-lb-vrrp-'):
            continue  # An amphora's port is deleted with its load balancer.
        blocker = _port_or_device(cloud, port)
        flags = unset(port)
        if flags and not port['device_owner'].startswith('network:'):
            remedy = Remedy.of(
                Harm.CHANGES, 'port', 'unset', *flags, port['id']
            )
            own_port = blocker.port and blocker.port._replace(remedy=remedy)
            blocker = blocker._replace(remedy=remedy, port=own_port)
        yield blocker


def _and_delete(remedy: Remedy, port: ApiObject) -> Remedy:
    """Return a remedy that goes on to delete the port which it has freed."""
    delete = shell_line('port', 'delete', port['id'])
    return remedy._replace(commands=(*remedy.commands, delete))


def _port_or_device(cloud: Cloud, port: ApiObject) -> Blocker:
    """Return the object that a user must remove to be rid of a port.

    That object is the port's device if the device is of a known type, and
    otherwise the port itself.
    """
    device_owner, device_id = port['device_owner'], port['device_id']
    trunk = port.get('trunk_details')
    if trunk and not device_owner:
        trunk_id = trunk['trunk_id']
        delete = Remedy.of(Harm.DELETES, *TRUNK.words, 'delete', trunk_id)
        return _trunk_blocker(port, trunk_id, delete)
    if not re.fullmatch(_DEVICE_ID, device_id):
        return _port_blocker(port)
    if device_owner.startswith('compute:'):
        return _server_blocker(port)
    if device_owner == 'trunk:subport':
        words = *TRUNK.words, 'unset', '--subport', port['id'], device_id
        return _trunk_blocker(
            port, device_id, Remedy.of(Harm.DETACHES, *words)
        )
    if device_owner == 'network:floatingip':
        return _device_blocker(
            port,
            kind='floating IP',
            device_id=device_id,
            remedy=Remedy.of(
                Harm.DELETES, 'floating', 'ip', 'delete', device_id
            ),
            goes_with=[device_id],
        )
    if device_owner == _GATEWAY_OWNER:
        return _device_blocker(
            port,
            kind='router',
            device_id=device_id,
            remedy=Remedy.of(
                Harm.DETACHES,
                'router',
                'unset',
                '--external-gateway',
                device_id,
            ),
            goes_with=[device_id],
        )
    if device_owner.startswith(('network:router_', 'network:ha_router_')):
        return _router_interface_blocker(port)
    if device_owner == 'Octavia':
        return _balancer_blocker(cloud, port)
    return _port_blocker(port)


def _project_prefix(port: ApiObject) -> str:
    """Return the words that name a port's project. A gateway port has none."""
    return f'project {port["tenant_id"]}, ' if port['tenant_id'] else ''


def _port_blocker(port: ApiObject) -> Blocker:
    """Return a port itself as a blocker."""
    device_owner, device_id = port['device_owner'], port['device_id']
    if device_owner or device_id:
        device = f'device {device_owner} {device_id}'
    else:
        device = 'no device'
    return Blocker(
        kind='port',
        id=port['id'],
        owner=_project_prefix(port) + device,
        name=port['name'],
        project=port['tenant_id'],
        remedy=Remedy.of(Harm.DELETES, 'port', 'delete', port['id']),
    )


def _device_blocker(
    port: ApiObject,
    kind: str,
    device_id: str,
    remedy: Remedy,
    goes_with: Collection[str] = (),
) -> Blocker:
    """Return a device as a blocker that blocks through one of its ports.

    ``goes_with`` has the physical IDs, besides the port's, whose delete
    removes the port.
    """
    return Blocker(
        kind=kind,
        id=device_id,
        owner=f'{_project_prefix(port)}by port {port["id"]}',
        project=port['tenant_id'],
        remedy=remedy,
        goes_with=(port['id'], *goes_with),
        port=_port_blocker(port),
    )


def _trunk_blocker(port: ApiObject, trunk_id: str, remedy: Remedy) -> Blocker:
    return _device_blocker(
        port,
        kind='trunk',
        device_id=trunk_id,
        remedy=_and_delete(remedy, port),
    )


def _goes_with_its_server(port_name: str) -> bool:
    """Return whether a port of this name is deleted with its server.

    That is so for the ports that Nova made for the server, which have no name,
    and for those that Heat made for it, which end in "-port-N".
    """
    return bool(re.fullmatch(r'(.*-port-\d+)?', port_name))


def _server_blocker(port: ApiObject) -> Blocker:
    server_id = port['device_id']
    detach = Remedy.of(
        Harm.DETACHES, 'server', 'remove', 'port', server_id, port['id']
    )
    # A detach deletes only the ports that Nova has made.
    remedy = _and_delete(detach, port) if port['name'] else detach
    return _device_blocker(
        port,
        kind='server',
        device_id=server_id,
        remedy=remedy,
        goes_with=[server_id] if _goes_with_its_server(port['name']) else [],
    )


def _router_interface_blocker(port: ApiObject) -> Blocker:
    router_id, port_id = port['device_id'], port['id']
    # The physical IDs that an OS::Neutron::RouterInterface could have.
    interface_ids = [f'{router_id}:port_id={port_id}']
    for subnet_id in _subnet_ids(port):
        interface_ids.append(f'{router_id}:subnet_id={subnet_id}')
    remedy = Remedy.of(
        Harm.DETACHES, 'router', 'remove', 'port', router_id, port_id
    )
    router = _device_blocker(
        port,
        kind='router',
        device_id=router_id,
        remedy=remedy,
        goes_with=interface_ids,
    )
    # Neutron refuses a "port delete" of a router's interface.
    interface = _port_blocker(port)._replace(remedy=remedy)
    return router._replace(port=interface)


def _balancer_blocker(cloud: Cloud, port: ApiObject) -> Blocker:
    """Return a port's load balancer, or the port if Octavia shows none."""
    balancer_id = port['device_id'].removeprefix('lb-')
    status_code = _ask_octavia(cloud, balancer_id)
    if status_code in (200, 403):
        return _device_blocker(
            port,
            kind='load balancer',
            device_id=balancer_id,
            remedy=Remedy.of(
                Harm.DELETES,
                'loadbalancer',
                'delete',
                '--cascade',
                balancer_id,
            ),
            goes_with=[balancer_id],
        )
    held = f'{_project_prefix(port)}held by Octavia'
    if status_code == 404:
        return _port_blocker(port)._replace(
            owner=f'{held}, which has lost balancer {balancer_id}'
        )
    return _port_blocker(port)._replace(
        owner=f'{held}, which is down and had balancer {balancer_id}',
        unreachable_service=octavia.BALANCER.service,
    )


def _ask_octavia(cloud: Cloud, balancer_id: str) -> int | None:
    """Return the HTTP status of a load balancer's GET, or None if no reply."""
    try:
        response = cloud.request('GET', octavia.BALANCER, balancer_id)
    except Exception:  # Every way of not answering means the same here.
        return None
    return response.status_code


def port_holders(cloud: Cloud, **filters: str) -> dict[str, list[Blocker]]:
    """Return the routers, servers and trunks that use ports, by port ID.

    These are the blockers of the ports' own deletes. ``filters`` select the
    ports. Octavia's ports are left out.
    """
    holders = {}
    for port in cloud.list(PORT, **filters):
        if port['device_owner'] == 'Octavia':
            continue
        # A port can be a trunk's parent and belong to a server at once.
        as_trunk_parent = {**port, 'device_owner': ''}
        as_device_port = {**port, 'trunk_details': None}
        blockers = [
            _port_or_device(cloud, as_trunk_parent),
            _port_or_device(cloud, as_device_port),
        ]
        holders[port['id']] = [
            _as_holder(blocker)
            for blocker in blockers
            if blocker.kind in ('router', 'server', 'trunk')
        ]
    return holders


def _as_holder(device: Blocker) -> Blocker:
    """Adapt a device's blocker to the delete of the device's own port.

    The port is what is blocked, so its delete does not end the block. Only the
    delete of the server, the trunk or the router's interface does. The remedy
    frees the port, and leaves the port's delete to Heat.
    """
    harm, commands = device.remedy
    device = device._replace(remedy=Remedy(harm, commands[:1]))
    if device.kind == 'router':
        _port_id, *other_ids = device.goes_with
        return device._replace(goes_with=tuple(other_ids), port=None)
    return device._replace(goes_with=(), port=None)


def _port_blockers(cloud: Cloud, port_id: str) -> list[Blocker]:
    return port_holders(cloud, id=port_id).get(port_id, [])


def _split_interface_id(interface_id: str) -> tuple[str, str]:
    """Return the router's ID and the subnet's or port's ID of an interface.

    ``interface_id`` is Heat's physical ID, such as ``ROUTER:port_id=PORT``.
    """
    parts = interface_id.replace('=', ':').split(':')
    return parts[0], parts[-1]


def _subnet_ids(port: ApiObject) -> list[str]:
    return [address['subnet_id'] for address in port['fixed_ips']]


def interface_ports(cloud: Cloud, interface_id: str) -> list[ApiObject]:
    """Return the ports of a router interface, given Heat's physical ID."""
    router_id, target_id = _split_interface_id(interface_id)
    return [
        port
        for port in cloud.list(PORT, device_id=router_id)
        if target_id in {port['id'], *_subnet_ids(port)}
    ]


def _interface_blockers(cloud: Cloud, interface_id: str) -> Iterator[Blocker]:
    """Yield the floating IPs and routes that lead through an interface."""
    router_id, _ = _split_interface_id(interface_id)
    addresses = netaddr.IPSet(
        subnet['cidr']
        for port in interface_ports(cloud, interface_id)
        for subnet_id in _subnet_ids(port)
        if (subnet := cloud.get(SUBNET, subnet_id))
    )
    for floating_ip in cloud.list(FLOATING_IP, router_id=router_id):
        fixed_address = floating_ip['fixed_ip_address']
        if fixed_address and fixed_address in addresses:
            yield _floating_ip_blocker(floating_ip)
    router = cloud.get(ROUTER, router_id) or {}
    for route in router.get('routes', ()):
        if route['nexthop'] in addresses:
            yield _route_blocker(router_id, route)


def _floating_ip_blocker(floating_ip: ApiObject) -> Blocker:
    project = floating_ip['tenant_id']
    # Its port's delete frees it too, and so may that of the port's server.
    goes_with = [floating_ip['id'], floating_ip['port_id']]
    port = floating_ip.get('port_details')
    if port and port['device_id'] and _goes_with_its_server(port['name']):
        goes_with.append(port['device_id'])
    return Blocker(
        kind='floating IP',
        id=floating_ip['id'],
        owner=f'project {project}, port {floating_ip["port_id"]}',
        name=floating_ip['floating_ip_address'],
        project=project,
        remedy=Remedy.of(
            Harm.DETACHES,
            'floating',
            'ip',
            'unset',
            '--port',
            floating_ip['id'],
        ),
        goes_with=tuple(filter(None, goes_with)),
    )


def _route_blocker(router_id: str, route: ApiObject) -> Blocker:
    destination, next_hop = route['destination'], route['nexthop']
    argument = f'destination={destination},gateway={next_hop}'
    return Blocker(
        kind='route',
        id=destination,
        name='',
        owner=f'by {next_hop}, on router {router_id}',
        remedy=Remedy.of(
            Harm.CHANGES, 'router', 'unset', '--route', argument, router_id
        ),
        goes_with=(
            f'{router_id}:{destination}:{next_hop}',  # an ExtraRoute
            f'routes:{router_id}',  # an ExtraRouteSet
        ),
    )


def _search_interfaces(
    cloud: Cloud, kind: Kind, match: ApiObject
) -> Iterator[ApiObject]:
    """Yield a router's interfaces on the subnet or port in ``match``.

    Neutron has no object for an interface. Each result is therefore made up
    from a port, and has the physical ID that Heat would give the interface.
    """
    key = 'subnet_id' if match['subnet_id'] else 'port_id'
    interface_id = f'{match["parent"]}:{key}={match[key]}'
    # A port that the request named is older than the interface, and was
    # updated when the interface was added.
    time_field = 'updated_at' if match['port_id'] else 'created_at'
    for port in interface_ports(cloud, interface_id):
        if port['device_owner'] != _GATEWAY_OWNER:
            created_at = port.get(time_field)
            yield {**match, 'id': interface_id, 'created_at': created_at}


PORT = Kind(
    name='port',
    service='network',
    path='/v2.0/ports',
    key='port',
    blockers=_port_blockers,
    show_command='port show {}',
    marker='description',
    compared=('network_id',),
)
FLOATING_IP = Kind(
    name='floating IP',
    service='network',
    path='/v2.0/floatingips',
    key='floatingip',
    marker='description',
)
TRUNK = Kind(
    name='trunk',
    service='network',
    path='/v2.0/trunks',
    key='trunk',
    cli='network trunk',
    marker='description',
    compared=('port_id',),
)
NETWORK = Kind(
    name='network',
    service='network',
    path='/v2.0/networks',
    key='network',
    blockers=_network_blockers,
    show_command='port list --network {}',
    marker='description',
)
SUBNET = Kind(
    name='subnet',
    service='network',
    path='/v2.0/subnets',
    key='subnet',
    blockers=_subnet_blockers,
    show_command='port list --fixed-ip subnet={}',
    marker='description',
    compared=('network_id', 'cidr', 'ip_version'),
)
SECURITY_GROUP = Kind(
    name='security group',
    service='network',
    path='/v2.0/security-groups',
    key='security_group',
    blockers=_security_group_blockers,
    show_command='port list --security-group {}',
    marker='description',
)
# A rule cannot be updated, so a marker could not be removed from it.
SECURITY_GROUP_RULE = Kind(
    name='security group rule',
    service='network',
    path='/v2.0/security-group-rules',
    key='security_group_rule',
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
ROUTER = Kind(
    name='router',
    service='network',
    path='/v2.0/routers',
    key='router',
    blockers=_router_blockers,
    show_command='port list --router {}',
    marker='description',
)
# Neutron has no collection of interfaces, and shows each only as a port.
ROUTER_INTERFACE = Kind(
    name='router interface',
    service='network',
    path='',
    key='',
    blockers=_interface_blockers,
    show_command='floating ip list --router {}',
    cli='port',
    natural_key=('subnet_id', 'port_id'),
    search=_search_interfaces,
    made_by='PUT /routers/{}/add_router_interface',
)
