"""Takes a server's ports for its replacement, and gives them back.

Heat 18 to 27 take the old server's ports before they make the new one, and
Nova then deletes those that it had made. They give ports back only in a
rollback, and never one that Nova has deleted.

Nothing is taken here that Heat would leave. Each port is recorded on the old
server before it is taken, and each step looks first, so that any of this can
be run again.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Iterator
from typing import Any

import netaddr
from heat.engine.resources.openstack.nova.server import Server
from neutronclient.common import exceptions as neutron_errors
from oslo_db import exception as db_errors

from heat_fixes import action_context, errors, resource_data
from heat_fixes.clients import cloud
from heat_fixes.kinds import neutron, nova
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.resources import ownership
from heat_fixes.resources.nova import interfaces
from heat_fixes.waits import Task

# What makes a new port the same as one that has been deleted.
_PORT_FIELDS = 'network_id', 'name', 'security_groups'
# Policy may reserve these for the network's owner.
_OWNERS_FIELDS = (
    'admin_state_up',
    'allowed_address_pairs',
    'binding:vnic_type',
    'mac_address',
    'port_security_enabled',
    'propagate_uplink_status',
    'qos_policy_id',
)
# Nova neither unplugs nor plugs a port of a server in these states.
IMMOVABLE = 'BUILD', 'ERROR', 'SOFT_DELETED'


def named_in(networks: list[ApiObject] | None) -> set[str]:
    """The ports and addresses that a server's ``networks`` ask for."""
    return {
        value
        for each in networks or ()
        for value in (each.get('port'), each.get('fixed_ip'), _mac_in(each))
        if value
    }


def asks_for(networks: list[ApiObject] | None, port: ApiObject) -> bool:
    """Whether a server's ``networks`` name a port, or an address of it."""
    places = {port['network_id'], *(x['subnet_id'] for x in port['fixed_ips'])}
    addresses = netaddr.IPSet(x['ip_address'] for x in port['fixed_ips'])
    for each in networks or ():
        is_here = places & {each.get('network'), each.get('subnet')}
        same_ip = each.get('fixed_ip') and each['fixed_ip'] in addresses
        same_mac = _mac_in(each).lower() == port['mac_address']
        if each.get('port') == port['id'] or is_here and (same_ip or same_mac):
            return True
    return False


def _mac_in(network: ApiObject) -> str:
    extras = network.get('port_extra_properties') or {}
    return extras.get('mac_address') or ''


def other_versions(server: Any) -> list[Handover]:
    """The other servers that stand, or stood, for the same resource."""
    rows = ownership.find(server, name=server.name, stack_id=server.stack.id)
    loaded = (ownership.load(server, row) for row in rows)
    return [Handover(each) for each in loaded if isinstance(each, Server)]


class Handover:
    """One server resource, and the record of what it has given up."""

    def __init__(self, server: Any) -> None:
        self.server = server
        self.server_id: str | None = server.resource_id
        self.record = json.loads(
            server.data().get(resource_data.HANDOVER, '{}')
        )
        self.ports: dict[str, ApiObject] = self.record.setdefault('ports', {})
        self._cloud = cloud.of(server)

    def save(self) -> None:
        action_context.check_fence()
        self.server.data_set(resource_data.HANDOVER, json.dumps(self.record))

    def show_server(self) -> ApiObject:
        """The server as Nova shows it. Empty if it has gone, or never was."""
        shown = self.server_id and self._cloud.get(nova.SERVER, self.server_id)
        return shown if shown and shown['status'] != 'DELETED' else {}

    def heats_ports(self) -> set[str]:
        """The IDs of the ports that Heat is to delete with the server."""
        return {port['id'] for port in self.server._data_get_ports()}

    def keeps_its_addresses(self, port: ApiObject) -> bool:
        """Whether Heat made it. One with no name stands in for Nova's own."""
        return bool(port['name']) and port['id'] in self.heats_ports()

    def known_ports(self) -> Iterator[ApiObject]:
        """The ports that Heat knows the server to have had, and would take."""
        for each in list(self.server.get_all_ports(self.server)):
            if port := self._cloud.get(neutron.PORT, each['id']):
                yield port

    def named(self) -> set[str]:
        """The ports and addresses that the server's own definition gives."""
        stored_values = self.server.frozen_definition()._properties
        return named_in(stored_values.get('networks'))

    def _specs(self) -> Iterator[str]:
        """The fields that the server's ``value_specs`` give its ports."""
        networks = self.server.frozen_definition()._properties.get('networks')
        for each in networks or ():
            extras = each.get('port_extra_properties') or {}
            yield from extras.get('value_specs') or ()

    def release_ports(
        self, networks: list[ApiObject] | None = None, everything: bool = False
    ) -> Task:
        """Free the ports for a new server that has these ``networks``.

        Nova deletes a port of its own making, whose address only the network's
        owner could then ask for. So such a port stays unless either server
        names its address, or ``everything`` is wanted.
        """
        made = self.heats_ports()
        for port in self.known_ports():
            status = self.show_server().get('status')
            is_held = port['device_id'] == self.server_id
            # An engine without the plugin may have unplugged it already.
            is_held_or_free = is_held or not port['device_id']
            is_asked_for = asks_for(networks, port)
            is_needed = everything or is_asked_for
            if status in (None, 'ERROR'):
                if port['id'] in made and (is_needed or not is_held):
                    self._delete(port, is_held, is_asked_for)
            elif is_held_or_free and status not in IMMOVABLE:
                addresses = (each['ip_address'] for each in port['fixed_ips'])
                names = {port['id'], port['name'], *addresses}
                is_named = self.named() & names
                if is_needed or is_named or self.keeps_its_addresses(port):
                    self._remember(port)
                    yield from interfaces.DetachPort(
                        self.server, port['id']
                    ).run()
                    if port['id'] in made and not port['name']:
                        self._delete(port, False, is_asked_for)

    def _delete(
        self, port: ApiObject, is_held: bool, is_asked_for: bool
    ) -> None:
        if is_held:
            self._remember(port)
        try:
            self.server._delete_internal_port(port['id'])
        except neutron_errors.Forbidden as error:  # from Neutron 29, if held
            if is_asked_for:
                why = f'Neutron does not let go of port {port["id"]}.'
                raise errors.Blocked(why) from error

    def _remember(self, port: ApiObject) -> None:
        if port['id'] in self.ports:
            return
        floating = self._cloud.list(neutron.FLOATING_IP, port_id=port['id'])
        keys = 'fixed_ips', *_PORT_FIELDS, *_OWNERS_FIELDS, *self._specs()
        self.ports[port['id']] = {
            'fields': {k: port[k] for k in keys if port.get(k) is not None},
            'floating': {ip['id']: ip['fixed_ip_address'] for ip in floating},
        }
        self.save()

    def give_back(
        self, others: list[Handover], unwanted: Collection[str] = ()
    ) -> Task:
        """Return the ports, and end the record.

        ``others`` are the servers that were to replace this one. ``unwanted``
        has the ports that the template no longer gives it.
        """
        server = self.server
        for port_id in unwanted:
            self.ports.pop(port_id, None)
        if self.ports and self.show_server().get('status') in IMMOVABLE:
            action_context.current().report(
                f'Nova plugs no port into server {self.server_id} in its '
                'state. Once it runs, an update gives its ports back.'
            )
            return
        for other in others if self.ports else ():
            yield from self._take_back(other)
        for port_id, saved in list(self.ports.items()):
            port_id = self._restore(port_id, saved)
            yield from interfaces.AttachPort(server, port_id).run()
            for ip_id, address in saved['floating'].items():
                self._reassociate_floating_ip(ip_id, port_id, address, others)
        server.store_external_ports()
        server.data_delete(resource_data.HANDOVER)

    def _take_back(self, other: Handover) -> Task:
        """Unplug our ports from a new server, as Heat's rollback does."""
        while other.show_server().get('status') == 'BUILD':
            why = f'server {other.server_id} is still being built'
            action_context.current().report_wait(why)
            yield
        if not other.server_id:
            return
        # A port that is made anew may need an address or the quota as well.
        room = not all(self._cloud.get(neutron.PORT, k) for k in self.ports)
        for port in self._cloud.list(neutron.PORT, device_id=other.server_id):
            if room or port['id'] in self.ports:
                # Its resource may be deleted, with its data, at any moment.
                with contextlib.suppress(db_errors.DBReferenceError):
                    other._remember(port)
                yield from interfaces.DetachPort(
                    other.server, port['id']
                ).run()

    def _restore(self, port_id: str, saved: ApiObject) -> str:
        """Return the ID of the port, which is made anew if it has gone."""
        server, fields = self.server, saved['fields']
        if port := self._cloud.get(neutron.PORT, port_id):
            # Release 1.1.0 took addresses off the ports that Heat had made.
            lacks = any(
                x not in port['fixed_ips'] for x in fields['fixed_ips']
            )
            if lacks and port_id in self.heats_ports():
                change = {'fixed_ips': self._as_a_request(fields['fixed_ips'])}
                server.client('neutron').update_port(port_id, {'port': change})
            return port_id
        if port_id in self.named():  # which only its own resource may make
            return port_id
        made = self._make_anew(fields)
        # Nova deletes only the ports that it made, so Heat must this one.
        server._data_update_ports(made['id'], 'add')
        fields['fixed_ips'] = made['fixed_ips']
        self.ports[made['id']] = self.ports.pop(port_id)
        self.save()
        return made['id']

    def _make_anew(self, had: ApiObject) -> ApiObject:
        """As like the old port as Neutron allows this caller."""
        create = self.server.client('neutron').create_port
        addresses = {'fixed_ips': self._as_a_request(had['fixed_ips'])}
        plain = {key: had[key] for key in _PORT_FIELDS if key in had}
        with contextlib.suppress(neutron_errors.Forbidden):
            return create({'port': had | addresses})['port']
        try:
            return create({'port': plain | addresses})['port']
        except neutron_errors.Forbidden:
            if self.named() & {x['ip_address'] for x in had['fixed_ips']}:
                raise
        subnets = [{'subnet_id': x['subnet_id']} for x in had['fixed_ips']]
        made = create({'port': plain | {'fixed_ips': subnets}})['port']
        now = ', '.join(each['ip_address'] for each in made['fixed_ips'])
        action_context.current().report(
            f'Server {self.server_id} now has address {now}. Only the '
            "network's owner may ask for the one that it had."
        )
        return made

    def _as_a_request(self, fixed_ips: list[ApiObject]) -> list[ApiObject]:
        """Neutron refuses to be told an address that it derives itself."""

        def is_derived(each: ApiObject) -> bool:
            subnet = self._cloud.get(neutron.SUBNET, each['subnet_id']) or {}
            mode = subnet.get('ipv6_address_mode')
            return mode in ('slaac', 'dhcpv6-stateless')

        return [
            {'subnet_id': each['subnet_id']} if is_derived(each) else each
            for each in fixed_ips
        ]

    def _reassociate_floating_ip(
        self, ip_id: str, port_id: str, address: str, others: list[Handover]
    ) -> None:
        """Point a floating IP back, unless someone else has had it since."""
        ours = {
            port['id']
            for each in others
            for port in each.server.get_all_ports(each.server)
        }
        shown = self._cloud.get(neutron.FLOATING_IP, ip_id)
        if shown and shown['port_id'] in (None, *ours - {port_id}):
            port = self._cloud.get(neutron.PORT, port_id) or {'fixed_ips': []}
            target = {'port_id': port_id}
            if any(x['ip_address'] == address for x in port['fixed_ips']):
                target['fixed_ip_address'] = address
            self.server._floating_ip_neutron_associate(ip_id, target)
