"""Changes a server's ``networks`` in place, so that a failure can be repaired.

Heat 18 to 27 ask Nova for a new port, and only afterwards give that port the
server's security groups. If Nova's reply is lost, the port stays outside those
groups, and the next update adds a second port. After any failure they also
take the server to have its old networks, whatever has been changed.

Heat still decides what to detach and what to attach. The plugin makes each new
port first, as one of the server's internal ports, and then plugs it in with
the reconcilers of a replace. It keeps a record of the change until the update
has succeeded, from which a later update or a rollback goes on.
"""

from __future__ import annotations

import contextlib
import copy
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from heat.engine.clients.progress import ServerUpdateProgress
from heat.engine.properties import Properties
from heat.engine.rsrc_defn import ResourceDefinition

from heat_fixes import action_context, features, resource_data, waits
from heat_fixes.clients import cloud, volumes
from heat_fixes.kinds import neutron
from heat_fixes.resources import floating_ips
from heat_fixes.resources.nova.handover import Networks
from heat_fixes.resources.nova.interfaces import (
    AttachAddress,
    AttachPort,
    DetachPort,
)
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled
from heat_fixes.waits import Task

if TYPE_CHECKING:
    from novaclient.v2.servers import NetworkInterface, Server

# An entry of "networks".
_Entry = dict[str, Any]
# Heat's arguments for the attach of an entry. "fip" is the fixed IP.
_Request = dict[str, Any]

# The value of "networks" for a server that has no port.
_NO_NETWORKS: Networks = [{'allocate_network': 'none', 'port': None}]


class _Record(NamedTuple):
    """An unfinished change. Its field names are stored in the JSON."""

    # The ID of the server's stored properties. The record is out of date once
    # any engine has stored others.
    properties_id: int | None
    # The networks that the server had before the change, if its properties
    # left them to Nova. Otherwise None.
    chosen_by_nova: Networks | None
    # The old entries of "networks" and those added since, each with its port.
    entries: Networks
    # The ports that the change has begun to detach or to attach.
    touched: list[str]
    # The security groups that each port made by Nova is to get, by port ID.
    groups: dict[str, list[str]]


class NetworksMixin(journaled.JournaledResource):
    """Runs a ``_NetworkChange`` in place of Heat's steps for ``networks``."""

    # The task of the current update's change, until it has ended.
    _network_task: Task | None = None
    # Whether "networks" is updated only to undo an unfinished change.
    _is_undoing_networks = False

    @overrides(features.UPDATES)
    def _needs_update(self, *args: Any, **kwargs: Any) -> bool:
        """Return whether to update, as an unfinished change requires too."""
        is_changed = super()._needs_update(*args, **kwargs)
        return is_changed or _load_record(self) is not None

    @overrides(features.UPDATES)
    def handle_update(
        self,
        json_snippet: ResourceDefinition,
        tmpl_diff: ResourceDefinition.Diff,
        prop_diff: dict[str, Any],
    ) -> list[ServerUpdateProgress]:
        """Have Heat update ``networks`` too, if a change is unfinished."""
        self._network_task = None
        self._is_undoing_networks = (
            self.NETWORKS not in prop_diff and _load_record(self) is not None
        )
        if self._is_undoing_networks:
            prop_diff = {**prop_diff, self.NETWORKS: None}
        return super().handle_update(json_snippet, tmpl_diff, prop_diff)

    @overrides(features.UPDATES)
    def _update_networks(
        self, server: Server | None, after_props: Properties
    ) -> list[ServerUpdateProgress]:
        """Prepare the change, and give Heat no steps of its own for it."""
        server = server or self.client().servers.get(self.resource_id)
        change = _NetworkChange(self, server.interface_list())
        self._network_task = change.run(after_props, self._is_undoing_networks)
        return []

    @overrides(features.UPDATES)
    def check_update_complete(self, steps: list[ServerUpdateProgress]) -> bool:
        """Advance the change of networks, and after that Heat's own steps."""
        if self._network_task and not waits.advance(self._network_task):
            return False
        return super().check_update_complete(steps)

    @overrides()
    @contextlib.contextmanager
    def _action_recorder(
        self, action: str, *args: object, **kwargs: object
    ) -> Iterator[None]:
        """Delete the record once Heat has stored the new properties."""
        with super()._action_recorder(action, *args, **kwargs):
            yield
        if action == self.UPDATE:
            resource_data.clear(self, resource_data.NETWORK_CHANGE)


def _load_record(server: NetworksMixin) -> _Record | None:
    """Return a server's unfinished change, if it has one."""
    if stored := server.data().get(resource_data.NETWORK_CHANGE):
        record = _Record(**json.loads(stored))
        if record.properties_id == server._rsrc_prop_data_id:
            return record
    return None


def _named_last(
    interfaces: list[NetworkInterface], networks: Networks | None
) -> list[NetworkInterface]:
    """Put last the interfaces whose port or address an entry names.

    Heat 18 to 27 give an entry that names only a network the first interface
    on that network. If that is another entry's, they detach the wrong port or
    none.
    """
    named = {
        each.get(key)
        for each in networks or ()
        for key in ('port', 'fixed_ip')
    }

    def is_named(interface: NetworkInterface) -> bool:
        addresses = (each['ip_address'] for each in interface.fixed_ips)
        return not named.isdisjoint([interface.port_id, *addresses])

    return sorted(interfaces, key=is_named)


def _entry_of(interface: NetworkInterface) -> _Entry:
    return {'network': interface.net_id, 'port': interface.port_id}


class _NetworkChange:
    """One update's change to the ports of a server."""

    def __init__(
        self, server: NetworksMixin, interfaces: list[NetworkInterface]
    ) -> None:
        self._server = server
        self._interfaces = interfaces
        self._nova = server.client_plugin('nova')
        unfinished = _load_record(server)
        self._is_repair = unfinished is not None
        self._old_internal_ports = server._data_get_ports()
        self._record = unfinished or self._new_record()

    def _new_record(self) -> _Record:
        """Return a record of the ports that the server has now."""
        server = self._server
        stored = server.properties[server.NETWORKS]
        chosen_by_nova = None
        if stored and not server._str_network(stored):
            matched = copy.deepcopy(stored)
            server.update_networks_matching_iface_port(
                matched, self._interfaces
            )
            # A named port is not given its network, because Heat would then
            # keep it for an entry that names only that network.
            entries = [
                dict(entry) if entry['port'] else match
                for entry, match in zip(stored, matched)
            ]
        else:
            chosen_by_nova = [{'network': i.net_id} for i in self._interfaces]
            entries = list(map(_entry_of, self._interfaces))
        properties_id = server._rsrc_prop_data_id
        return _Record(properties_id, chosen_by_nova, entries, [], {})

    def run(self, wanted: Properties, is_undoing: bool) -> Task:
        """Give the server the ports that ``wanted`` asks for."""
        server, chosen_by_nova = self._server, self._record.chosen_by_nova
        networks = wanted[server.NETWORKS]
        if is_undoing and chosen_by_nova is not None:
            networks = chosen_by_nova or _NO_NETWORKS
        if self._is_repair:  # The unfinished change may still take effect.
            api = volumes.VolumeApi(server.stack.clients)
            while api.is_moving_a_port(server.resource_id):
                yield
            self._interfaces = self._list_interfaces()
        try:
            yield from self._change(networks, wanted[server.SECURITY_GROUPS])
        except Exception:
            with (
                contextlib.suppress(Exception),
                action_context.without_retries(),
            ):
                self._delete_free_ports()
            raise
        self._delete_free_ports()

    def _change(self, networks: Networks | None, groups: list[str]) -> Task:
        """Detach what is to go, restore what is to stay, and add the rest."""
        ids_to_detach, additions = self._plan(networks, groups)
        entries_to_restore = [
            entry
            for entry in self._touched_entries()
            if entry['port'] not in ids_to_detach
        ]
        self._record.touched.extend(ids_to_detach)
        for entry, request in additions:
            if request['port_id']:
                self._add_entry(entry, request['port_id'])
        self._save()

        for port_id in ids_to_detach:
            yield from self._detach(port_id)
        for entry in entries_to_restore:
            yield from self._restore(entry)
        for entry, request in additions:
            yield from self._add(entry, request)

    def _plan(
        self, networks: Networks | None, groups: list[str]
    ) -> tuple[list[str], list[tuple[_Entry, _Request]]]:
        """Return the IDs of the ports to detach, and the entries to add.

        Heat decides that. It also makes the internal ports of the new entries,
        and moves their floating IPs.
        """
        server = self._server
        old, interfaces = self._present_networks()
        new = copy.deepcopy(networks)
        disassociate = server._floating_ip_disassociate

        def unbind(ip_id: str) -> None:
            floating_ips.unbind(server, ip_id, lambda: disassociate(ip_id))

        with action_context.replaced(
            server,
            # Heat 18 to 26 would delete an internal port before it is
            # detached, which Neutron 29 forbids.
            _delete_internal_port=lambda _: None,
            _floating_ip_disassociate=unbind,
        ):
            port_ids, requests = server.calculate_networks(
                copy.deepcopy(old), new, _named_last(interfaces, old), groups
            )
        if server._str_network(new):  # Heat lists only the attached ports
            touched_ids = (entry['port'] for entry in self._touched_entries())
            port_ids = list({*port_ids, *touched_ids})
        # Heat has taken the entries that it keeps out of ``new``. A request
        # for "allocate_network" or for an empty list has no entry.
        entries = new if new and not server._str_network(new) else [{}]
        return port_ids, list(zip(entries, requests))

    def _touched_entries(self) -> Networks:
        """Return the entries whose ports may not be as the record has them."""
        record = self._record
        return [x for x in record.entries if x['port'] in record.touched]

    def _present_networks(
        self,
    ) -> tuple[Networks | None, list[NetworkInterface]]:
        """Return the old networks and the interfaces, for Heat to compare.

        In a repair, the old networks are the recorded entries whose ports
        still exist, attached or not.
        """
        server, record = self._server, self._record
        if not self._is_repair:
            return server.properties[server.NETWORKS], self._interfaces
        api = cloud.of(server)
        record.entries[:] = [
            entry
            for entry in record.entries
            if entry['port'] not in record.touched
            or api.get(neutron.PORT, entry['port'])
        ]
        port_ids = {entry['port'] for entry in record.entries}
        interfaces = [i for i in self._interfaces if i.port_id in port_ids]
        return record.entries or _NO_NETWORKS, interfaces

    def _save(self) -> None:
        action_context.check_fence()
        text = json.dumps(self._record._asdict())
        self._server.data_set(resource_data.NETWORK_CHANGE, text)

    def _list_interfaces(self) -> list[NetworkInterface]:
        servers = self._server.client().servers
        return servers.interface_list(self._server.resource_id)

    def _add_entry(self, entry: _Entry, port_id: str) -> None:
        """Record an entry with its port, in place of the port's old entry."""
        entries = self._record.entries
        entries[:] = [each for each in entries if each['port'] != port_id]
        entries.append({**entry, 'port': port_id})
        self._record.touched.append(port_id)

    def _detach(self, port_id: str) -> Task:
        """Detach a port, and delete it if it is internal."""
        server = self._server
        yield from DetachPort(server, port_id).run()
        # Heat's checks wait until the server's addresses show the change too.
        self._nova.check_interface_detach(server.resource_id, port_id)
        if {'id': port_id} in server._data_get_ports():
            server._delete_internal_port(port_id)

    def _attach(self, port_id: str) -> Task:
        """Attach a port, and give it the record's security groups for it."""
        server = self._server
        yield from AttachPort(server, port_id).run()
        if groups := self._record.groups.get(port_id):
            change = {'port': {'security_groups': groups}}
            server.client('neutron').update_port(port_id, change)
        self._nova.check_interface_attach(server.resource_id, port_id)

    def _restore(self, entry: _Entry) -> Task:
        """Attach a port that an unfinished change may have left detached."""
        yield from self._attach(entry['port'])
        if floating_ip := entry.get('floating_ip'):
            target = {'port_id': entry['port']}
            self._server.update_floating_ip_association(floating_ip, target)

    def _add(self, entry: _Entry, request: _Request) -> Task:
        """Give a new entry a port, unless Heat has one, and attach that."""
        server = self._server
        port_id, network_id = request['port_id'], request['net_id']
        if port_id:
            yield from self._attach(port_id)
            if floating_ip := entry.get('floating_ip'):
                to_port = {'port_id': port_id}
                yield from floating_ips.keep_bound(
                    server, floating_ip, to_port
                )
            return
        if not network_id:
            self._add_novas_choice(request)
            return
        groups = request.get('security_groups') or []
        if fixed_ip := request['fip']:
            # The port can be found by its address, so Nova may make it. Even
            # stock Heat's replace then frees the address.
            attach = AttachAddress(
                server, network_id, fixed_ip, self._is_repair
            )
            yield from attach.run()
            port_id = attach.port_id
            self._record.groups[port_id] = groups
        else:
            port_id = self._create_port(network_id, groups)
        self._add_entry({**entry, 'network': network_id}, port_id)
        self._save()
        yield from self._attach(port_id)

    def _add_novas_choice(self, request: _Request) -> None:
        """Have Nova add a port on a network of its choice, and record it."""
        known_ids = {each.port_id for each in self._interfaces}
        self._nova.interface_attach(self._server.resource_id, **request)
        for each in self._list_interfaces():
            if each.port_id not in known_ids:
                self._add_entry(_entry_of(each), each.port_id)
        self._save()

    def _delete_free_ports(self) -> None:
        """Delete the internal ports that would only block their subnets.

        These are the detached ports that this change has made, and those
        without a name, which stand for ports that Nova deletes on a detach.
        """
        server = self._server
        for stored in server._data_get_ports():
            port = cloud.of(server).get(neutron.PORT, stored['id'])
            if not port or port['device_id']:
                continue
            if stored not in self._old_internal_ports or not port['name']:
                server._delete_internal_port(port['id'])

    def _create_port(self, network_id: str, groups: list[str]) -> str:
        """Make the port that Nova would make, and return its ID.

        Like Nova's, it has no name, by which a replace knows how to treat it.
        """
        server = self._server
        fields: dict[str, Any] = {'network_id': network_id}
        if groups:
            fields['security_groups'] = groups
        if server.context.project_id != server.stack.tenant_id:
            fields['tenant_id'] = server.stack.tenant_id
        reply = server.client('neutron').create_port({'port': fields})
        port_id = reply['port']['id']
        server._data_update_ports(port_id, 'add')
        if journal := action_context.current().journal:
            journal.vacate_slot(port_id)  # the next entry may be just the same
        return port_id
