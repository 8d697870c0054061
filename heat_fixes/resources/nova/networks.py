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
from heat_fixes.clients import cloud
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
        self._record = unfinished or self._new_record()

    def _new_record(self) -> _Record:
        """Return a record of the ports that the server has now."""
        server = self._server
        entries = copy.deepcopy(server.properties[server.NETWORKS])
        chosen_by_nova = None
        if entries and not server._str_network(entries):
            server.update_networks_matching_iface_port(
                entries, self._interfaces
            )
        else:
            chosen_by_nova = [{'network': i.net_id} for i in self._interfaces]
            entries = [
                {'network': each.net_id, 'port': each.port_id}
                for each in self._interfaces
            ]
        return _Record(server._rsrc_prop_data_id, chosen_by_nova, entries, [])

    def run(self, wanted: Properties, is_undoing: bool) -> Task:
        """Give the server the ports that ``wanted`` asks for."""
        server, record = self._server, self._record
        new = copy.deepcopy(wanted[server.NETWORKS])
        if is_undoing and record.chosen_by_nova is not None:
            new = copy.deepcopy(record.chosen_by_nova or _NO_NETWORKS)
        old, interfaces = self._present_networks()
        earlier = [
            each for each in old or () if each['port'] in record.touched
        ]
        # Heat 18 to 26 would delete an internal port before it is detached,
        # which Neutron 29 forbids.
        with action_context.replaced(
            server, _delete_internal_port=lambda _: None
        ):
            removed, added = server.calculate_networks(
                copy.deepcopy(old),
                new,
                interfaces,
                wanted[server.SECURITY_GROUPS],
            )
        if server._str_network(new):  # Heat lists only the attached ports
            removed = list({*removed, *(each['port'] for each in earlier)})
        # Heat has taken the entries that it keeps out of the list. Any other
        # value leaves the one new port's network to Nova.
        new_entries = new if new and not server._str_network(new) else [{}]
        additions = list(zip(new_entries, added))
        record.touched.extend(removed)
        for entry, request in additions:
            if request['port_id']:
                self._add_entry(entry, request['port_id'])
        self._save()

        for port_id in removed:
            yield from self._detach(port_id)
        for entry in earlier:
            if entry['port'] not in removed:
                yield from self._restore(entry)
        for entry, request in additions:
            yield from self._add(entry, request)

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

    def _add_entry(self, entry: dict[str, Any], port_id: str) -> None:
        """Put an entry into the record, with the port that it has got."""
        self._record.entries.append({**entry, 'port': port_id})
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
        yield from AttachPort(self._server, port_id).run()
        self._nova.check_interface_attach(self._server.resource_id, port_id)

    def _restore(self, entry: dict[str, Any]) -> Task:
        """Attach a port that an unfinished change may have left detached."""
        yield from self._attach(entry['port'])
        if floating_ip := entry.get('floating_ip'):
            target = {'port_id': entry['port']}
            self._server.update_floating_ip_association(floating_ip, target)

    def _add(self, entry: dict[str, Any], request: dict[str, Any]) -> Task:
        """Attach a new entry. ``request`` has Heat's arguments for Nova."""
        server, port_id = self._server, request['port_id']
        groups = request.get('security_groups')
        if not (port_id or request['net_id']):
            self._nova.interface_attach(server.resource_id, **request)
            return
        if request['fip']:
            # This is the fixed IP, by which the port can be found. Nova makes
            # that port, so that even stock Heat's replace frees the address.
            attach = AttachAddress(
                server, request['net_id'], request['fip'], self._is_repair
            )
            yield from attach.run()
            port_id = attach.port_id
            if groups:
                change = {'port': {'security_groups': groups}}
                server.client('neutron').update_port(port_id, change)
        elif not port_id:
            port_id = self._create_port(request['net_id'], groups)
        if not request['port_id']:
            self._add_entry({**entry, 'network': request['net_id']}, port_id)
            self._save()
        yield from self._attach(port_id)
        if request['port_id'] and (floating_ip := entry.get('floating_ip')):
            binding = {'port_id': port_id}
            yield from floating_ips.keep_bound(server, floating_ip, binding)

    def _create_port(self, network_id: str, groups: list[str] | None) -> str:
        """Make the port that Nova would make, and return its ID.

        Like Nova's, it has no name, by which a replace knows how to treat it.
        """
        server = self._server
        fields: dict[str, Any] = {'network_id': network_id}
        if groups:
            fields['security_groups'] = groups
        if server.context.project_id != server.stack.tenant_id:
            fields['tenant_id'] = server.stack.tenant_id
        port_id = server.client('neutron').create_port({'port': fields})[
            'port'
        ]['id']
        server._data_update_ports(port_id, 'add')
        if journal := action_context.current().journal:
            journal.vacate_slot(port_id)  # the next entry may be just the same
        return port_id
