"""Guard: lets an update repair a FAILED Neutron resource that has no object.

Some of Heat's Neutron types only link or configure other objects, and so have
no ``entity`` to show: a floating IP's association, a router's interface, a set
of routes, a quota. A port forward has none either. Heat 18 to 27 try to show
the entity of every FAILED resource, so each later update ends in a TypeError.

With this guard, such a resource is replaced only if what it stands for has
gone. Otherwise it is updated in place, even if its properties are unchanged,
because the failed update may have undone a part of it.
"""

from __future__ import annotations

from typing import Any

from heat.engine.resource import Resource
from heat.engine.resources.openstack.neutron import (
    extrarouteset,
    floatingip,
    neutron,
    router,
)

from heat_fixes.clients import cloud
from heat_fixes.engine import patch
from heat_fixes.kinds import neutron as kinds

# The attribute that marks a resource which the current update repairs.
_IS_REPAIRED = '_heat_fixes_is_repaired'
# Heat 18 lacks this type.
_PORT_FORWARD = getattr(floatingip, 'FloatingIPPortForward', ())


@patch.around(neutron.NeutronResource, 'needs_replace_failed')
def _needs_replace_failed(proceed: patch.Proceed, resource: Resource) -> bool:
    """Return whether to replace a FAILED resource that has no entity."""
    shows_by_entity = (
        type(resource)._show_resource is neutron.NeutronResource._show_resource
    )
    if resource.entity or not shows_by_entity or not resource.resource_id:
        return proceed()
    if _has_gone(resource):
        return True
    setattr(resource, _IS_REPAIRED, True)
    return False


def _has_gone(resource: Resource) -> bool:
    """Return whether Neutron lacks what no update in place could make."""
    if isinstance(resource, router.RouterInterface):
        return not kinds.interface_ports(
            cloud.of(resource), resource.resource_id
        )
    if isinstance(resource, _PORT_FORWARD):
        stored = resource._stored_properties_data or {}
        network = resource.client().network
        address = network.find_ip(stored.get(resource.FLOATINGIP))
        forwards = address and network.floating_ip_port_forwardings(address)
        return all(each.id != resource.resource_id for each in forwards or ())
    return False


@patch.around(Resource, '_needs_update')
def _needs_update(proceed: patch.Proceed, resource: Resource) -> bool:
    """Have Heat run the update's handler for a resource that is repaired."""
    return proceed() or hasattr(resource, _IS_REPAIRED)


@patch.around(floatingip.FloatingIPAssociation, 'handle_update')
def _bind_again(
    proceed: patch.Proceed,
    resource: floatingip.FloatingIPAssociation,
    json_snippet: object,
    tmpl_diff: object,
    prop_diff: dict[str, Any],
) -> None:
    """Bind an address that a failed change of floating IP may have unbound."""
    if vars(resource).pop(_IS_REPAIRED, False):
        port = {resource.PORT_ID: resource.properties[resource.PORT_ID]}
        prop_diff = port | prop_diff
    proceed.func(resource, json_snippet, tmpl_diff, prop_diff)


@patch.around(extrarouteset.ExtraRouteSet, 'handle_update')
def _add_routes_again(
    proceed: patch.Proceed, resource: extrarouteset.ExtraRouteSet
) -> None:
    """Put back the routes that a failed update may have removed.

    Heat removes routes before it adds others. Neutron ignores a route that the
    router has already.
    """
    if vars(resource).pop(_IS_REPAIRED, False):
        routes = {'routes': resource.properties[resource.ROUTES] or []}
        resource.client().add_extra_routes_to_router(
            resource.properties[resource.ROUTER], {'router': routes}
        )
    proceed()
