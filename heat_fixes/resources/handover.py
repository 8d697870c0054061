"""Moves ports and volumes from a server to its replacement, and back.

Heat 18 to 27 take the old server's ports before they make the new one, and
Nova then deletes those that it had made. They give ports back only in a
rollback, and never free a volume that both servers name.

Each step is recorded on the server that gives, before it is taken, and each
looks first. So any of this can be run again.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Generator
from typing import Any

import requests
from heat.engine import environment
from neutronclient.common import exceptions as neutron_errors
from oslo_config import cfg

from heat_fixes import errors
from heat_fixes.clients import cloud, operation, volumes
from heat_fixes.diagnosis import command
from heat_fixes.kinds import neutron, nova
from heat_fixes.kinds.kind import Shown, is_going
from heat_fixes.resources import ownership, stored
from heat_fixes.resources.machines import attach, detach, plug, twins

# What makes a new port the same as one that Nova has deleted.
_PORT_FIELDS = 'network_id', 'name', 'fixed_ips', 'security_groups'
# Policy may reserve these for the network's owner.
_OWNERS_FIELDS = (
    'mac_address',
    'allowed_address_pairs',
    'port_security_enabled',
)
# Nova takes nothing off a server in these states.
_HELPLESS = 'BUILD', 'ERROR'
_REFUSAL_SECONDS = 120
_ATTACHMENTS = nova.SERVER._replace(
    path='/servers/{}/os-volume_attachments', microversion='compute 2.85'
)

_Task = Generator[Any, None, None]


def _run(machine: Any) -> _Task:
    while not machine.poll():
        yield


def named_in(networks: Any) -> set[str]:
    """The ports and addresses that a server's ``networks`` ask for."""
    return {
        value
        for each in networks or ()
        for value in (
            each.get('port'),
            each.get('fixed_ip'),
            (each.get('port_extra_properties') or {}).get('mac_address'),
        )
        if value
    }


def volumes_in(properties: Any) -> dict[str, bool]:
    """Each with whether it is to be deleted with the server."""
    return {
        each['volume_id']: bool(each.get('delete_on_termination'))
        for key in ('block_device_mapping', 'block_device_mapping_v2')
        for each in properties.get(key) or ()
        if each.get('volume_id')
    }


class Handover:
    """What one server has given up."""

    def __init__(self, server: Any) -> None:
        self.server = server
        self._cloud = cloud.of(server)
        record = json.loads(server.data().get(stored.HANDOVER, '{}'))
        self.ports: dict[str, Shown] = record.get('ports', {})
        self.volumes: dict[str, Shown] = record.get('volumes', {})

    def _save(self) -> None:
        operation.checkpoint()
        record = {'ports': self.ports, 'volumes': self.volumes}
        self.server.data_set(stored.HANDOVER, json.dumps(record))

    def shown(self) -> Shown:
        """Empty if the server has gone, or never was."""
        server_id = self.server.resource_id
        shown = server_id and self._cloud.get(nova.SERVER, server_id) or {}
        return {} if 'DELETED' in shown.get('status', '') else shown

    def stands(self) -> bool:
        shown = self.shown()
        return bool(shown) and not is_going(shown)

    def named_volumes(self) -> set[str]:
        server = self.server
        properties = server.frozen_definition().properties(
            server.properties_schema, server.context
        )
        try:
            return set(volumes_in(properties))
        except ValueError:  # for which its create has failed
            return set()

    def _named_ports(self) -> set[str]:
        stored_values = self.server.frozen_definition()._properties
        return named_in(stored_values.get('networks'))

    def begin(self) -> _Task:
        self._save()  # so that the way back is ours, if nothing is taken too
        server = self.server
        # A legacy stack's new server does not know of the old one, and so
        # cannot ask for anything later. Another asks for room as it retries.
        is_legacy = not server.stack.convergence
        needed = self._named_ports() if is_legacy else set()
        if is_legacy or cfg.CONF.action_retry_limit < 1:
            needed |= {each['id'] for each in server.get_all_ports(server)}
        yield from self.release_ports(needed, crowded=bool(needed))

    def release_ports(self, needed: set[str], crowded: bool = False) -> _Task:
        """``needed`` has port IDs and addresses.

        Nova deletes a port of its own making, whose address only the network's
        owner could then ask for. So such a port stays unless it is needed, or
        the subnet or the quota is ``crowded``.
        """
        server = self.server
        ports = [each['id'] for each in server.get_all_ports(server)]
        if not (ports or (server.resource_id and (needed or crowded))):
            return
        status = self.shown().get('status')
        # Heat records a server's ports only once its create has succeeded.
        if status and server.status != server.COMPLETE:
            held = self._cloud.list(neutron.PORT, device_id=server.resource_id)
            ports += [each['id'] for each in held if each['id'] not in ports]
        own = {port['id'] for port in server._data_get_ports()}
        named = needed | self._named_ports()
        is_able = status not in (None, *_HELPLESS)
        for port_id in ports:
            port = self._cloud.get(neutron.PORT, port_id)
            if not port:
                continue
            addresses = {each['ip_address'] for each in port['fixed_ips']}
            wanted = named & {port_id, port['name'], *addresses}
            if not (wanted or crowded or port_id in own):
                continue
            is_held = port['device_id'] == server.resource_id
            # An engine without the plugin may have unplugged it.
            was_held = is_able and not port['device_id']
            if (is_held or was_held) and port_id not in self.ports:
                self._remember(port)
            if is_held and is_able:
                move = plug.Unplug(server, server.resource_id, port_id)
                yield from _run(move)
            if port_id not in own:
                continue
            is_spare = status in (None, 'ERROR') and (crowded or not is_held)
            if is_spare or port['mac_address'] in needed:
                with contextlib.suppress(neutron_errors.Forbidden):
                    server._delete_internal_port(port_id)
                    continue
            # A new port cannot have an address that an old one still has.
            if addresses & needed:
                self._give_up_addresses(port_id)

    def _give_up_addresses(self, port_id: str) -> None:
        # A rollback may be deleting the port, with its server.
        with contextlib.suppress(neutron_errors.NotFound):
            # Neutron keeps an address that a floating IP leads to.
            for each in self._cloud.list(neutron.FLOATING_IP, port_id=port_id):
                self.server._floating_ip_disassociate(each['id'])
            self._change(port_id, fixed_ips=[])

    def _remember(self, port: Shown) -> None:
        floating = self._cloud.list(neutron.FLOATING_IP, port_id=port['id'])
        self.ports[port['id']] = {
            'fields': {
                key: port[key]
                for key in (*_PORT_FIELDS, *_OWNERS_FIELDS)
                if key in port
            },
            'floating': {ip['id']: ip['fixed_ip_address'] for ip in floating},
        }
        self._save()

    def _change(self, port_id: str, **fields: Any) -> None:
        self.server.client('neutron').update_port(port_id, {'port': fields})

    def release_volume(self, volume_id: str, passing: set[str]) -> _Task:
        server_id = self.server.resource_id
        mapping = self._mappings().get(volume_id, {})
        if self._is_root(mapping) or self.shown().get('status') in _HELPLESS:
            yield from self.delete(f'volume {volume_id}', passing)
            return
        self.volumes.setdefault(volume_id, mapping)
        self._save()
        api = volumes.VolumeApi(self.server.stack.clients)
        yield from _run(detach.Detach(api, server_id, volume_id))

    def _mappings(self) -> dict[str, Shown]:
        if not self.shown():
            return {}
        kind = _ATTACHMENTS.under(self.server.resource_id)
        return {each['volumeId']: each for each in self._cloud.list(kind)}

    def _is_root(self, mapping: Shown) -> bool:
        first = str(mapping.get('device')).endswith('da')
        return first and not self.shown().get('image')

    def delete(self, held: str, passing: set[str]) -> _Task:
        """The one step with no undo: a rollback makes the server anew."""
        server, server_id = self.server, self.server.resource_id
        mappings = self._mappings()
        doomed = {
            k for k in mappings if mappings[k].get('delete_on_termination')
        }
        if ownership.is_rolling_back(server):
            # Not those that Nova made: this may be the original server.
            passing = passing | self.named_volumes()
        hooked = server.stack.env.registry.matches_hook(
            server.name, environment.HOOK_PRE_DELETE
        )
        keeps = hooked or server.t.deletion_policy() != server.t.DELETE
        if keeps or doomed - passing:
            why = (
                'its deletion policy or a hook keeps it'
                if keeps
                else f'volume {min(doomed - passing)} would go with it'
            )
            raise errors.Blocked(
                f'Run {command("server", "delete", server_id)} if you can '
                f'spare that server. It holds {held}, and {why}.'
            )
        self.volumes |= {key: mappings[key] for key in doomed}
        self._save()
        yield from self.spare(doomed)
        discard = twins.Discard(self._cloud, nova.SERVER, server_id)
        discard.task = f'delete server {server_id}, which holds {held}'
        yield from _run(discard)
        # Which also ends a soft delete, in which a server keeps its volumes.
        while not server.client_plugin().check_delete_server_complete(
            server_id
        ):
            yield

    def spare(self, volume_ids: Collection[str]) -> _Task:
        """Keep these volumes from being deleted with the server."""
        deadline = operation.now() + _REFUSAL_SECONDS
        for volume_id in volume_ids:
            while (
                self._mappings()
                .get(volume_id, {})
                .get('delete_on_termination')
            ):
                try:
                    set_delete_on_termination(self.server, volume_id, False)
                    break
                except requests.HTTPError:  # as while it is being detached
                    if operation.now() >= deadline:
                        raise
                yield

    def undo(self, others: list[Any], unwanted: Collection[str] = ()) -> _Task:
        """``others`` are the servers that were to replace this one.

        ``unwanted`` has the ports that the template no longer gives it.
        """
        server, server_id = self.server, self.server.resource_id
        for other in map(
            Handover, others if self.ports or self.volumes else ()
        ):
            while other.shown().get('status') == 'BUILD':
                operation.current().waiting(
                    f'server {other.server.resource_id} is still being built'
                )
                yield
        lost = self._lost_ports() - set(unwanted)
        for port_id in unwanted:
            self.ports.pop(port_id, None)
        places = [
            {'port': port_id, 'fixed_ip': each['ip_address']}
            for port_id, saved in self.ports.items()
            for each in saved['fields']['fixed_ips'] or [{'ip_address': None}]
        ]
        yield from take(server, others, places, list(self.volumes))
        for port_id, saved in list(self.ports.items()):
            port_id = self._restore(port_id, saved)
            yield from _run(plug.Plug(server, server_id, port_id))
            for ip_id, address in saved['floating'].items():
                self._refloat(ip_id, port_id, address, others)
        api = volumes.VolumeApi(server.stack.clients)
        for volume_id, mapping in self.volumes.items():
            place = server_id, volume_id, mapping.get('device')
            yield from _run(attach.Attach(api, *place, inherits=lambda: True))
            if mapping.get('delete_on_termination'):
                set_delete_on_termination(server, volume_id, True)
        server.store_external_ports()
        server.data_delete(stored.HANDOVER)
        if lost:
            news = f'Port {min(lost)} of server {server_id} no longer exists.'
            if server.stack.action == server.stack.ROLLBACK:
                raise errors.Blocked(news)  # once, as in stock Heat
            operation.current().report(news)

    def _lost_ports(self) -> set[str]:
        """Such as Nova's own, if an engine without the plugin unplugged it."""
        had = {p['id'] for p in self.server._data_get_ports('external_ports')}
        had -= {*self.ports, *(p.get('was') for p in self.ports.values())}
        return {key for key in had if not self._cloud.get(neutron.PORT, key)}

    def _restore(self, port_id: str, saved: Shown) -> str:
        server, fields = self.server, saved['fields']
        if port := self._cloud.get(neutron.PORT, port_id):
            if fields['fixed_ips'] and not port['fixed_ips']:
                self._change(port_id, fixed_ips=fields['fixed_ips'])
            return port_id
        create = server.client('neutron').create_port
        try:
            made = create({'port': fields})['port']
        except neutron_errors.Forbidden:
            made = create({'port': {k: fields[k] for k in _PORT_FIELDS}})[
                'port'
            ]
        # Nova deletes only the ports that it made, so Heat must this one.
        server._data_update_ports(made['id'], 'add')
        self.ports[made['id']] = self.ports.pop(port_id) | {'was': port_id}
        self._save()
        return made['id']

    def _refloat(
        self, ip_id: str, port_id: str, address: str, others: list[Any]
    ) -> None:
        """Not if someone else has had it since."""
        ours = {p['id'] for each in others for p in each.get_all_ports(each)}
        shown = self._cloud.get(neutron.FLOATING_IP, ip_id)
        if shown and shown['port_id'] in (None, *ours - {port_id}):
            self.server._floating_ip_neutron_associate(
                ip_id, {'port_id': port_id, 'fixed_ip_address': address}
            )


def relatives(server: Any) -> list[Any]:
    """The other servers that stand, or stood, for the same resource."""
    rows = ownership.find(server, name=server.name, stack_id=server.stack.id)
    loaded = (ownership.load(server, row) for row in rows)
    return [each for each in loaded if hasattr(each, 'get_all_ports')]


def take(
    server: Any, others: list[Any], networks: Any, volume_ids: list[str]
) -> _Task:
    """Free these for a server, where one of its relatives still has them."""
    api = cloud.of(server)
    givers = {
        each.resource_id: Handover(each) for each in others if each.resource_id
    }
    cinder = volumes.VolumeApi(server.stack.clients)
    for volume_id in volume_ids:
        # Not one that an attachment holds: no rollback would give it back.
        namers = {k for k in givers if volume_id in givers[k].named_volumes()}
        if not namers or cinder.volume(volume_id).multiattach:
            continue
        # A server that found no host still has its volumes reserved.
        for holder in namers.intersection(cinder.reservations(volume_id)):
            yield from givers[holder].release_volume(
                volume_id, set(volume_ids)
            )
        # Cinder hears of a server's delete a little after Nova has done it.
        while namers.intersection(cinder.reservations(volume_id)):
            operation.current().waiting(
                f'Cinder has not freed volume {volume_id}'
            )
            yield
    for each in networks if givers else ():
        port = each.get('port') and api.get(neutron.PORT, each['port']) or {}
        giver = givers.get(port.get('device_id'))
        if giver and giver.shown().get('status') in _HELPLESS:
            yield from giver.delete(f'port {port["id"]}', set(volume_ids))
    if needed := named_in(networks):
        for other in others:
            yield from Handover(other).release_ports(needed)


def set_delete_on_termination(server: Any, volume_id: str, on: bool) -> None:
    body = {'volumeId': volume_id, 'delete_on_termination': on}
    cloud.of(server).request(
        'PUT',
        _ATTACHMENTS.under(server.resource_id),
        volume_id,
        json={'volumeAttachment': body},
    ).raise_for_status()
