"""The types ``OS::Neutron::FloatingIP`` and its ``FloatingIPAssociation``.

When Heat 18 to 27 delete an association, they unbind its floating IP even if
another resource of the stack has bound that address since. A renamed or
replaced association thus ends up bound to nothing.

Here the old association leaves the address to the other resource. The two may
run at the same time, so the other resource also looks for old associations
once it has bound the address. At least one of them sees the other.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from heat.engine.resource import Resource
from heat.engine.resources.openstack.neutron import floatingip
from heat.engine.rsrc_defn import ResourceDefinition
from heat.objects.resource import Resource as ResourceRow

from heat_fixes import features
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


def keep_bound(resource: Resource, address_id: str, binding: Binding) -> Task:
    """Bind an address again, if an old association may have unbound it."""
    while deleted := [
        row
        for row in ownership.find(resource, action=resource.DELETE)
        if _is_association_of(row, address_id)
    ]:
        if not any(
            row.engine_id and judge.is_responsive(row.engine_id)
            for row in deleted
        ):
            _bind(resource, address_id, binding)
            return
        yield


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
        binding = None
        if (
            self.resource_id
            and leftovers.root_of(self.stack).action != self.DELETE
        ):
            binding = next(self._other_bindings(), None)
        address_id = self.properties[self.FLOATINGIP_ID]
        if binding is None or not _bind(self, address_id, binding):
            super().handle_delete()

    def _other_bindings(self) -> Iterator[Binding]:
        """Yield where the stack's other resources have the address lead.

        The newest resource comes first. A server's binding is empty, because
        its properties need not name the port.
        """
        address_id = self.properties[self.FLOATINGIP_ID]
        for row in sorted(ownership.find(self), key=lambda row: -row.id):
            if row.action == self.DELETE or not row.physical_resource_id:
                continue
            is_the_address = row.physical_resource_id == address_id
            if is_the_address or _is_association_of(row, address_id):
                properties = row.properties_data or {}
                if properties.get('port_id'):
                    yield {key: properties.get(key) for key in _BINDING_KEYS}
            elif row.stack_id == self.stack.id and _is_server_of(
                row, address_id
            ):
                yield {}


def _bind(resource: Resource, address_id: str, binding: Binding) -> bool:
    """Bind an address unless it is so bound. Return False after a 404."""
    fields = {key: value for key, value in binding.items() if value}
    shown = cloud.of(resource).get(neutron.FLOATING_IP, address_id) or {}
    if fields.items() <= shown.items():
        return True
    with resource.client_plugin('neutron').ignore_not_found:
        resource.client('neutron').update_floatingip(
            address_id, {'floatingip': fields}
        )
        return True
    return False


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
