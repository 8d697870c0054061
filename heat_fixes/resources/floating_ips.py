"""The types ``OS::Neutron::FloatingIP`` and its ``FloatingIPAssociation``.

When a resource stops binding a floating IP, Heat 18 to 27 unbind that address
even if another resource of the stack has bound it since. A renamed or replaced
association thus ends up bound to nothing.

Here the old resource leaves the address to the new one. The two may run at the
same time, so the new resource also waits for the old one, and then binds the
address again if it must.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from heat.engine.resource import Resource
from heat.engine.resources.openstack.neutron import floatingip
from heat.engine.rsrc_defn import ResourceDefinition
from heat.objects.resource import Resource as ResourceRow
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import features, resource_data
from heat_fixes.clients import cloud
from heat_fixes.kinds import neutron
from heat_fixes.liveness import judge
from heat_fixes.resources import leftovers, ownership, siblings
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled
from heat_fixes.waits import Task

# Where a floating IP leads, as the values of these fields and properties.
Binding = dict[str, Any]
_BINDING_KEYS = 'port_id', 'fixed_ip_address'
_REFUSALS = (
    neutron_errors.BadRequest,
    neutron_errors.Conflict,
    neutron_errors.NotFound,
)


def keep_bound(resource: Resource, address_id: str, binding: Binding) -> Task:
    """Bind an address again, if another resource may have unbound it."""
    rows = _may_unbind(resource, address_id)
    if not rows:
        return
    while any(map(_is_at_work, rows)):
        # Two associations that swap addresses must not wait for each other.
        ownership.mark_waiting(resource)
        yield
        rows = _may_unbind(resource, address_id)
    _bind(resource, address_id, binding)


def unbind(
    resource: Resource, address_id: str, heats_unbind: Callable[[], object]
) -> None:
    """Have Heat unbind an address, unless another resource binds it."""
    if not _hand_over(resource, address_id):
        heats_unbind()
        _hand_over(resource, address_id)  # to one that has bound it meanwhile


class _BindsAddress(siblings.AwaitsRouter):
    """A type whose properties bind a floating IP to a port."""

    # The properties that the current update changes.
    _changes: dict[str, Any] = {}

    @overrides(features.UPDATES)
    def handle_update(
        self,
        json_snippet: ResourceDefinition,
        tmpl_diff: ResourceDefinition.Diff,
        prop_diff: dict[str, Any],
    ) -> None:
        """Note the changes, which ``properties`` shows only at the end."""
        self._changes = dict(prop_diff)
        super().handle_update(json_snippet, tmpl_diff, prop_diff)

    def after_action(self, action: str) -> Task:
        """Keep the address bound, after a create or an update has bound it."""
        yield from super().after_action(action)
        has_bound = action == self.CREATE or (
            action == self.UPDATE and self._changes
        )
        if not (has_bound and features.is_enabled(features.UPDATES)):
            return
        wanted = {
            key: self._changes.get(key, self.properties[key])
            for key in ('floatingip_id', *_BINDING_KEYS)
            if key in self.properties
        }
        address_id = wanted.pop('floatingip_id', self.resource_id)
        if 'floatingip_id' in self._changes:  # Heat has unbound the old one
            _hand_over(self, self.properties['floatingip_id'])
        if wanted['port_id']:
            yield from keep_bound(self, address_id, wanted)


class FloatingIP(
    _BindsAddress, journaled.JournaledResource, floatingip.FloatingIP
):
    """The plugin's ``OS::Neutron::FloatingIP``."""

    creates = (neutron.FLOATING_IP,)


class FloatingIPAssociation(_BindsAddress, floatingip.FloatingIPAssociation):
    """The plugin's ``OS::Neutron::FloatingIPAssociation``."""

    @overrides(features.UPDATES)
    def handle_delete(self) -> None:
        """Unbind the address, or leave it to a resource that binds it."""
        if (
            self.resource_id
            and leftovers.root_of(self.stack).action != self.DELETE
        ):
            address_id = self.properties[self.FLOATINGIP_ID]
            unbind(self, address_id, super().handle_delete)
        else:
            super().handle_delete()


def _may_unbind(resource: Resource, address_id: str) -> list[ResourceRow]:
    """Return the other resources that may be giving an address up."""
    actions = [resource.DELETE, resource.UPDATE]
    return [
        row
        for row in ownership.find(resource, action=actions)
        if (
            row.action == resource.DELETE or row.status == resource.IN_PROGRESS
        )
        and (
            _is_association_of(row, address_id)
            or _is_server_of(row, address_id)
        )
    ]


def _is_at_work(row: ResourceRow) -> bool:
    """Return whether an engine holds a resource, and is not just waiting."""
    is_waiting = ownership.row_data(row, resource_data.WAITING)
    if is_waiting or not row.engine_id:
        return False
    return judge.is_responsive(row.engine_id)


def _hand_over(resource: Resource, address_id: str) -> bool:
    """Bind an address as another resource has it. Return whether one does."""
    for binding in _other_bindings(resource, address_id):
        with contextlib.suppress(*_REFUSALS):  # as when its port has gone
            _bind(resource, address_id, binding)
            return True
    return False


def _other_bindings(resource: Resource, address_id: str) -> Iterator[Binding]:
    """Yield where the resources that are to stay have an address lead.

    The newest resource comes first. The stored properties of one that is being
    updated are out of date, and it calls ``keep_bound`` itself.
    """
    for row in sorted(ownership.find(resource), key=lambda row: -row.id):
        object_id = row.physical_resource_id
        if row.action == resource.DELETE or not object_id:
            continue
        binding: Binding = {}
        if object_id == address_id or _is_association_of(row, address_id):
            if (row.action, row.status) == (
                Resource.UPDATE,
                Resource.IN_PROGRESS,
            ):
                continue
            properties = row.properties_data or {}
            binding = {key: properties.get(key) for key in _BINDING_KEYS}
        elif _is_server_of(row, address_id):
            binding = _binding_to_server(resource, address_id, object_id)
        if binding.get('port_id') and not ownership.will_be_deleted(
            resource, object_id
        ):
            yield binding


def _binding_to_server(
    resource: Resource, address_id: str, server_id: str
) -> Binding:
    """Return an address's present binding, if that leads to a server.

    The server's properties need not name the port.
    """
    api = cloud.of(resource)
    port_id = (api.get(neutron.FLOATING_IP, address_id) or {}).get('port_id')
    port = api.get(neutron.PORT, port_id) if port_id else None
    is_servers = port and port['device_id'] == server_id
    return {'port_id': port_id} if is_servers else {}


def _bind(resource: Resource, address_id: str, binding: Binding) -> None:
    """Bind an address, unless Neutron shows it so bound."""
    fields = {key: value for key, value in binding.items() if value}
    shown = cloud.of(resource).get(neutron.FLOATING_IP, address_id) or {}
    if not fields.items() <= shown.items():
        change = {'floatingip': fields}
        resource.client('neutron').update_floatingip(address_id, change)


def _is_association_of(row: ResourceRow, address_id: str) -> bool:
    """Return whether a resource is an association that has bound an address.

    An association's physical ID is the ID of its row. That is checked first,
    because each row's properties take a query.
    """
    if row.physical_resource_id != str(row.id):
        return False
    return (row.properties_data or {}).get('floatingip_id') == address_id


def _is_server_of(row: ResourceRow, address_id: str) -> bool:
    """Return whether a resource is a server whose networks name an address."""
    if not {'external_ports', 'internal_ports'} & {x.key for x in row.data}:
        return False
    networks = (row.properties_data or {}).get('networks') or ()
    return any(entry.get('floating_ip') == address_id for entry in networks)


TYPES = {
    'OS::Neutron::FloatingIP': FloatingIP,
    'OS::Neutron::FloatingIPAssociation': FloatingIPAssociation,
}
