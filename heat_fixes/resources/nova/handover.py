"""Takes a server's ports for its replacement, and gives them back.

Heat 18 to 27 detach the old server's ports before they make the new server,
and Nova then deletes the ports that Nova itself had made. They give ports back
only in a rollback, and never a port that Nova has deleted.

Nothing is taken here that Heat would leave. Each port is written to a record
in the old server's data before it is taken, and each step reads the cloud
first. Any of this can therefore be run again after an interruption.

The record is JSON. Under ``ports`` it has an entry for each port's ID, with
the port's ``fields`` and its ``floating`` IPs.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Iterator
from typing import Any

import netaddr
from heat.engine.resources.openstack.nova import server as nova_server
from neutronclient.common import exceptions as neutron_errors
from oslo_db import exception as db_errors

from heat_fixes import action_context, errors, resource_data
from heat_fixes.clients import cloud
from heat_fixes.kinds import neutron, nova
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.resources import ownership
from heat_fixes.resources.nova.interfaces import AttachPort, DetachPort
from heat_fixes.waits import Task

# The value of a server's "networks" property.
Networks = list[dict[str, Any]]

# The fields with which a port that has been deleted is made again.
_PORT_FIELDS = 'network_id', 'name', 'security_groups'
# More such fields, which policy may let only the network's owner set.
_RESTRICTED_FIELDS = (
    'admin_state_up',
    'allowed_address_pairs',
    'binding:vnic_type',
    'mac_address',
    'port_security_enabled',
    'propagate_uplink_status',
    'qos_policy_id',
)
# Nova neither detaches nor attaches a port of a server in these statuses.
IMMOVABLE = 'BUILD', 'ERROR', 'SOFT_DELETED'


def named_in(networks: Networks | None) -> set[str]:
    """Return the ports, IP addresses and MACs that ``networks`` asks for."""
    return {
        value
        for entry in networks or ()
        for value in (entry.get('port'), entry.get('fixed_ip'), _mac_in(entry))
        if value
    }


def asks_for(networks: Networks | None, port: ApiObject) -> bool:
    """Return whether ``networks`` names a port, or one of its addresses.

    An address counts only on the port's own network or on one of its subnets.
    """
    subnet_ids = (fixed_ip['subnet_id'] for fixed_ip in port['fixed_ips'])
    places = {port['network_id'], *subnet_ids}
    addresses = netaddr.IPSet(addresses_of(port))
    for entry in networks or ():
        is_same_place = places & {entry.get('network'), entry.get('subnet')}
        is_same_ip = entry.get('fixed_ip') and entry['fixed_ip'] in addresses
        is_same_mac = _mac_in(entry).lower() == port['mac_address']
        if entry.get('port') == port['id']:
            return True
        if is_same_place and (is_same_ip or is_same_mac):
            return True
    return False


def addresses_of(port: ApiObject) -> list[str]:
    """Return a port's fixed IP addresses."""
    return [fixed_ip['ip_address'] for fixed_ip in port['fixed_ips']]


def _mac_in(entry: dict[str, Any]) -> str:
    """Return the MAC that an entry of ``networks`` asks for, or ''."""
    extras = entry.get('port_extra_properties') or {}
    return extras.get('mac_address') or ''


def other_versions(server: nova_server.Server) -> list[Handover]:
    """Return the servers that a server replaces, or that replace it.

    These are the stack's other server resources with the same name.
    """
    rows = ownership.find(server, name=server.name, stack_id=server.stack.id)
    loaded = (ownership.load(server, row) for row in rows)
    return [
        Handover(other)
        for other in loaded
        if isinstance(other, nova_server.Server)
    ]


class Handover:
    """One server resource, with the record of the ports taken from it."""

    def __init__(self, server: nova_server.Server) -> None:
        self.server = server
        self.server_id: str | None = server.resource_id
        self.record: dict[str, Any] = json.loads(
            server.data().get(resource_data.HANDOVER, '{}')
        )
        # The part of the record that has the ports, by ID.
        self.ports: dict[str, ApiObject] = self.record.setdefault('ports', {})
        self._cloud = cloud.of(server)

    def save(self) -> None:
        """Store the record, unless another engine has taken the work over."""
        action_context.check_fence()
        self.server.data_set(resource_data.HANDOVER, json.dumps(self.record))

    def show_server(self) -> ApiObject:
        """Return the server as Nova shows it, or {} if there is none."""
        if not self.server_id:
            return {}
        found = self._cloud.get(nova.SERVER, self.server_id)
        return found if found and found['status'] != 'DELETED' else {}

    def internal_port_ids(self) -> set[str]:
        """Return the IDs of the ports that Heat deletes with the server."""
        return {port['id'] for port in self.server._data_get_ports()}

    def keeps_its_addresses(self, port: ApiObject) -> bool:
        """Return whether a port still holds its addresses after a replace.

        A port that Heat made does, until the old server is deleted. An
        internal port with no name is not Heat's: ``give_back`` made it in
        place of a port of Nova's, and a replace deletes it as Nova would.
        """
        return bool(port['name']) and port['id'] in self.internal_port_ids()

    def known_ports(self) -> Iterator[ApiObject]:
        """Yield those ports that Heat has stored for the server, and exist.

        These are the ports that stock Heat would take.
        """
        for stored in list(self.server.get_all_ports(self.server)):
            if port := self._cloud.get(neutron.PORT, stored['id']):
                yield port

    def named_in_definition(self) -> set[str]:
        """Return the ports and addresses that the server itself asks for."""
        return named_in(self._stored_networks())

    def _stored_networks(self) -> Networks | None:
        return self.server.frozen_definition()._properties.get('networks')

    def _value_spec_keys(self) -> Iterator[str]:
        """Yield the fields of a port that the server's ``value_specs`` set."""
        for entry in self._stored_networks() or ():
            extras = entry.get('port_extra_properties') or {}
            yield from extras.get('value_specs') or ()

    # Taking the ports.

    def release_ports(
        self, networks: Networks | None = None, everything: bool = False
    ) -> Task:
        """Free the server's ports for a new server that has ``networks``.

        Nova deletes a port of its own making when the port is detached, and
        only the network's owner could then ask for the same address. Such a
        port therefore stays, unless either server names its address or
        ``everything`` is set. Raise Blocked if a port cannot be freed.
        """
        internal_ids = self.internal_port_ids()
        for port in self.known_ports():
            status = self.show_server().get('status')
            is_internal = port['id'] in internal_ids
            is_attached = port['device_id'] == self.server_id
            # An engine without the plugin may have detached the port already.
            is_attached_or_free = is_attached or not port['device_id']
            is_asked_for = asks_for(networks, port)
            is_needed = everything or is_asked_for
            if status in (None, 'ERROR'):
                # Nova detaches nothing from such a server. As in Heat, an
                # internal port is deleted instead.
                if is_internal and (is_needed or not is_attached):
                    if is_attached:
                        self.record_port(port)
                    self._delete_port(port, is_asked_for)
            elif is_attached_or_free and status not in IMMOVABLE:
                names = {port['id'], port['name'], *addresses_of(port)}
                is_named = self.named_in_definition() & names
                if is_needed or is_named or self.keeps_its_addresses(port):
                    self.record_port(port)
                    yield from DetachPort(self.server, port['id']).run()
                    # Such a port was made in place of a port of Nova's.
                    if is_internal and not port['name']:
                        self._delete_port(port, is_asked_for)

    def record_port(self, port: ApiObject) -> None:
        """Store what is needed to restore a port, unless that is stored."""
        if port['id'] not in self.ports:
            self.ports[port['id']] = self._record_of(port)
            self.save()

    def record_missing_ports(self) -> None:
        """Record, in one write, those of the server's own ports that it lacks.

        Heat also stores the ports that a user has attached by hand. Those are
        left out, since the user may have removed them again.
        """
        own = self.named_in_definition() | self.internal_port_ids()
        for port in self.known_ports():
            is_own = port['id'] in own or port['name'] in own
            if is_own and port['device_id'] != self.server_id:
                self.ports[port['id']] = self._record_of(port)
        if self.ports:
            self.save()

    def _record_of(self, port: ApiObject) -> ApiObject:
        floating = self._cloud.list(neutron.FLOATING_IP, port_id=port['id'])
        keys = (
            'fixed_ips',
            *_PORT_FIELDS,
            *_RESTRICTED_FIELDS,
            *self._value_spec_keys(),
        )
        return {
            'fields': {k: port[k] for k in keys if port.get(k) is not None},
            'floating': {ip['id']: ip['fixed_ip_address'] for ip in floating},
        }

    def _delete_port(self, port: ApiObject, is_asked_for: bool) -> None:
        """Delete an internal port, which Neutron 29 forbids if it is attached.

        That refusal raises Blocked only if the new server asks for the port.
        """
        try:
            self.server._delete_internal_port(port['id'])
        except neutron_errors.Forbidden as error:
            if is_asked_for:
                why = f'Neutron does not let go of port {port["id"]}.'
                raise errors.Blocked(why) from error

    # Giving the ports back.

    def give_back(
        self, others: list[Handover], unwanted: Collection[str] = ()
    ) -> Task:
        """Attach the recorded ports to the server, and delete the record.

        ``others`` are the servers that were to replace this one. ``unwanted``
        has the ports that the new template does not give this server. If the
        server's status lets Nova attach nothing, the record is kept for a
        later update.
        """
        for port_id in unwanted:
            self.ports.pop(port_id, None)
        if self.ports:
            if self.show_server().get('status') in IMMOVABLE:
                action_context.current().report(
                    f'Nova plugs no port into server {self.server_id} in its '
                    'state. Once it runs, an update gives its ports back.'
                )
                return
            for other in others:
                yield from self._detach_from(other)
        for recorded_id, recorded in list(self.ports.items()):
            port_id = self._restore_port(recorded_id, recorded['fields'])
            yield from AttachPort(self.server, port_id).run()
            for ip_id, address in recorded['floating'].items():
                self._reassociate_floating_ip(ip_id, port_id, address, others)
        self.server.store_external_ports()
        self.server.data_delete(resource_data.HANDOVER)

    def _detach_from(self, other: Handover) -> Task:
        """Detach the recorded ports from a new server, as a rollback does.

        If a recorded port has to be made again, all of the new server's ports
        are detached, since they may hold the address or use up the quota.
        """
        while other.show_server().get('status') == 'BUILD':
            why = f'server {other.server_id} is still being built'
            action_context.current().report_wait(why)
            yield
        if not other.server_id:
            return
        is_any_missing = not all(
            self._cloud.get(neutron.PORT, port_id) for port_id in self.ports
        )
        for port in self._cloud.list(neutron.PORT, device_id=other.server_id):
            if is_any_missing or port['id'] in self.ports:
                # The new server's row may be deleted at any moment.
                with contextlib.suppress(db_errors.DBReferenceError):
                    other.record_port(port)
                yield from DetachPort(other.server, port['id']).run()

    def _restore_port(self, port_id: str, fields: ApiObject) -> str:
        """Make a recorded port again if it has gone, and return its ID."""
        if port := self._cloud.get(neutron.PORT, port_id):
            self._restore_addresses(port, fields['fixed_ips'])
            return port_id
        if port_id in self.named_in_definition():
            return port_id  # only the port's own resource may make it again
        port = self._recreate_port(fields)
        # Nova deletes only ports that it made, so Heat must delete this one.
        self.server._data_update_ports(port['id'], 'add')
        fields['fixed_ips'] = port['fixed_ips']
        self.ports[port['id']] = self.ports.pop(port_id)
        self.save()
        return port['id']

    def _restore_addresses(
        self, port: ApiObject, fixed_ips: list[ApiObject]
    ) -> None:
        """Give an internal port back the addresses that release 1.1.0 took."""
        lacks_any = any(each not in port['fixed_ips'] for each in fixed_ips)
        if lacks_any and port['id'] in self.internal_port_ids():
            body = {'port': {'fixed_ips': self._as_a_request(fixed_ips)}}
            self.server.client('neutron').update_port(port['id'], body)

    def _recreate_port(self, fields: ApiObject) -> ApiObject:
        """Make a port as like a deleted one as Neutron allows the caller.

        The first try has all the recorded fields, and the second leaves out
        the restricted ones. The third gives up the addresses too, unless the
        server's definition names one of them.
        """
        create = self.server.client('neutron').create_port
        addresses = {'fixed_ips': self._as_a_request(fields['fixed_ips'])}
        plain = {key: fields[key] for key in _PORT_FIELDS if key in fields}
        with contextlib.suppress(neutron_errors.Forbidden):
            return create({'port': fields | addresses})['port']
        try:
            return create({'port': plain | addresses})['port']
        except neutron_errors.Forbidden:
            if self.named_in_definition().intersection(addresses_of(fields)):
                raise
        subnets = [
            {'subnet_id': fixed_ip['subnet_id']}
            for fixed_ip in fields['fixed_ips']
        ]
        port = create({'port': plain | {'fixed_ips': subnets}})['port']
        new_addresses = ', '.join(addresses_of(port))
        action_context.current().report(
            f'Server {self.server_id} now has address {new_addresses}. Only '
            "the network's owner may ask for the one that it had."
        )
        return port

    def _as_a_request(self, fixed_ips: list[ApiObject]) -> list[ApiObject]:
        """Return a port's ``fixed_ips`` in the form that a request may have.

        Neutron refuses to be given an IPv6 address that it derives itself.
        """

        def is_derived(subnet_id: str) -> bool:
            subnet = self._cloud.get(neutron.SUBNET, subnet_id) or {}
            mode = subnet.get('ipv6_address_mode')
            return mode in ('slaac', 'dhcpv6-stateless')

        return [
            {'subnet_id': ip['subnet_id']}
            if is_derived(ip['subnet_id'])
            else ip
            for ip in fixed_ips
        ]

    def _reassociate_floating_ip(
        self, ip_id: str, port_id: str, address: str, others: list[Handover]
    ) -> None:
        """Point a floating IP back at a port, unless someone else has it.

        The floating IP must be free, or be on another port of one of the new
        servers in ``others``. ``address`` is the fixed IP that it led to.
        """
        new_servers_ports = {
            port['id']
            for other in others
            for port in other.server.get_all_ports(other.server)
        }
        movable_from = {None, *(new_servers_ports - {port_id})}
        floating_ip = self._cloud.get(neutron.FLOATING_IP, ip_id)
        if floating_ip and floating_ip['port_id'] in movable_from:
            port = self._cloud.get(neutron.PORT, port_id)
            target = {'port_id': port_id}
            if port and address in addresses_of(port):
                target['fixed_ip_address'] = address
            self.server._floating_ip_neutron_associate(ip_id, target)
