"""The types ``OS::Neutron::FloatingIP`` and its ``FloatingIPAssociation``.

When Heat 18 to 27 delete an association, they unbind its floating IP even if
another resource of the stack has bound that address since. A renamed or
replaced association thus ends up bound to nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from heat.engine.resources.openstack.neutron import floatingip
from heat.objects.resource import Resource as ResourceRow

from heat_fixes import features
from heat_fixes.clients import cloud
from heat_fixes.kinds import neutron
from heat_fixes.liveness import judge
from heat_fixes.resources import leftovers, ownership, siblings
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled
from heat_fixes.waits import Task

# The fields of a floating IP that say where it leads. A binding has these.
_BINDING = 'port_id', 'fixed_ip_address'


class FloatingIP(
    siblings.AwaitsRouter, journaled.JournaledResource, floatingip.FloatingIP
):
    """The plugin's ``OS::Neutron::FloatingIP``."""

    creates = (neutron.FLOATING_IP,)


class FloatingIPAssociation(
    siblings.AwaitsRouter, floatingip.FloatingIPAssociation
):
    """The plugin's ``OS::Neutron::FloatingIPAssociation``."""

    @overrides(features.UPDATES)
    def handle_delete(self) -> None:
        """Unbind the address, or leave it to a resource that binds it."""
        binding = None
        if self.resource_id and self._is_stack_staying():
            binding = next(self._other_bindings(), None)
        if binding is None:
            super().handle_delete()
        elif binding and not self._bind(binding):
            super().handle_delete()  # the other resource's port has gone

    def after_action(self, action: str) -> Task:
        """Bind the address again if an old association may have unbound it.

        That association's delete can run at the same time as this create. If
        it has not seen this resource, it is in progress or has ended by now.
        """
        yield from super().after_action(action)
        is_binding = (
            action == self.CREATE and self.stack.action != self.stack.ADOPT
        )
        if not (is_binding and features.is_enabled(features.UPDATES)):
            return
        while rows := self._deleted_associations():
            if not any(map(_is_being_worked_on, rows)):
                self._bind({key: self.properties[key] for key in _BINDING})
                return
            yield

    def _is_stack_staying(self) -> bool:
        """Return whether this delete is a part of an update or a rollback."""
        return leftovers.root_of(self.stack).action != self.stack.DELETE

    def _deleted_associations(self) -> list[ResourceRow]:
        """Return the address's other associations whose delete has begun."""
        address_id = self.properties[self.FLOATINGIP_ID]
        return [
            row
            for row in ownership.find(self, action=self.DELETE)
            if _is_association_of(row, address_id)
        ]

    def _other_bindings(self) -> Iterator[dict[str, Any]]:
        """Yield where the stack's other resources have the address lead.

        The newest resource comes first. A server's binding is empty, because
        its properties need not name the port.
        """
        address_id = self.properties[self.FLOATINGIP_ID]
        rows = sorted(ownership.find(self), key=lambda row: -row.id)
        for row in rows:
            if row.action == self.DELETE or not row.physical_resource_id:
                continue
            is_the_address = row.physical_resource_id == address_id
            if is_the_address or _is_association_of(row, address_id):
                properties = row.properties_data or {}
                if properties.get('port_id'):
                    yield {key: properties.get(key) for key in _BINDING}
            elif row.stack_id == self.stack.id and _is_server_of(
                row, address_id
            ):
                yield {}

    def _bind(self, binding: dict[str, Any]) -> bool:
        """Bind the address to a port. Return False if either has gone."""
        address_id = self.properties[self.FLOATINGIP_ID]
        fields = {key: value for key, value in binding.items() if value}
        shown = cloud.of(self).get(neutron.FLOATING_IP, address_id) or {}
        if fields.items() <= shown.items():
            return True
        with self.client_plugin().ignore_not_found:
            self.client().update_floatingip(address_id, {'floatingip': fields})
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


def _is_being_worked_on(row: ResourceRow) -> bool:
    return bool(row.engine_id) and judge.is_responsive(row.engine_id)


TYPES = {
    'OS::Neutron::FloatingIP': FloatingIP,
    'OS::Neutron::FloatingIPAssociation': FloatingIPAssociation,
}
