"""Guard: gives the ``openstack`` commands a full list of a stack's resources.

The API of Heat 18 to 27 lists only one resource of each name, and so hides a
replaced resource whose delete has failed. Once a convergence stack's delete
has begun, the API shows no deletion policies either.

The commands ask for the list with a made-up type as the filter of a resource
list. Stock Heat has no resource of that type, and answers with an empty list.
"""

from __future__ import annotations

from collections.abc import Mapping

import oslo_messaging
from heat.common import exception, identifier
from heat.common.context import RequestContext
from heat.engine.service import EngineService
from heat.engine.stack import Stack
from heat.rpc import api

from heat_fixes.engine import patch
from heat_fixes.kinds.blockers import INVENTORY
from heat_fixes.resources import inventory


def patches() -> list[patch.Installable]:
    """Check what the guard calls. There are no more patches."""
    patch.require(Stack, '_backup_stack', '_resource_from_db_resource')
    return []


@patch.around(EngineService, 'list_stack_resources')
def _list_inventory(
    proceed: patch.Proceed,
    engine: EngineService,
    cnxt: RequestContext,
    stack_identity: Mapping[str, str],
    filters: Mapping[str, object] | None,
) -> object:
    """Answer the commands' request, and pass any other on."""
    if not filters or filters.get('type') != INVENTORY:
        return proceed()
    try:
        stack = Stack.load(cnxt, stack=engine._get_stack(cnxt, stack_identity))
        return list(map(_as_row, inventory.leaves(stack)))
    except exception.HeatException:
        raise oslo_messaging.ExpectedException() from None


def _as_row(leaf: inventory.Leaf) -> dict[str, object]:
    """Return the fields of Heat's list that the commands use, and one more."""
    member, resource, stack = leaf
    identity = identifier.ResourceIdentifier(
        resource_name=resource.name, **stack.identifier()
    )
    return {
        api.RES_ID: dict(identity),
        api.RES_NAME: resource.name,
        api.RES_TYPE: resource.type(),
        api.RES_PHYSICAL_ID: member.id,
        api.RES_ACTION: resource.action,
        api.RES_STATUS: resource.status,
        api.RES_STATUS_DATA: resource.status_reason,
        INVENTORY: member._asdict(),
    }
