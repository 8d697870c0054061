"""Guard: keeps a traversal from replacing the same resource twice.

If an update overtakes another that is preparing a replace, Heat 18 to 27 check
that resource twice in the new traversal: once at its turn, and once when the
older work ends. Each check makes a replacement, and one of them is forgotten.
The guard stops the second check, however far it has got.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from heat.common import exception
from heat.common.context import RequestContext
from heat.engine.resource import Resource, UpdateReplace
from heat.engine.worker import WorkerService
from heat.objects import resource as resource_objects

from heat_fixes.engine import db, patch


@patch.around(Resource, 'update_convergence')
def _skip_if_replaced(
    proceed: patch.Proceed, resource: Resource, template_id: int
) -> None:
    """Leave a resource alone if the other check has replaced it already."""
    if resource.replaced_by and db.new_replacement(
        resource.stack.id, resource.id, template_id
    ):
        # Heat then asks for a replacement, which _replace_once refuses.
        raise UpdateReplace(resource.name)
    proceed()


@patch.around(Resource, '_prepare_update_replace_handler')
def _prepare_once(
    proceed: patch.Proceed, resource: Resource
) -> Callable[[], None] | None:
    """Return no handler to prepare a resource that is replaced already.

    The other check may have ended while this check waited for the lock.
    """
    handler = proceed()
    stack = resource.stack
    if (
        handler
        and stack.convergence
        and resource.id
        and db.new_replacement(stack.id, resource.id, stack.t.id)
    ):
        return None
    return handler


@patch.around(resource_objects.Resource, 'replacement')
def _replace_once(
    proceed: patch.Proceed,
    cls: type[resource_objects.Resource],
    context: RequestContext,
    existing_res_id: int,
    new_res_values: dict[str, Any],
) -> object:
    """Store a replacement, or raise UpdateInProgress if one exists already.

    If the other check stores its replacement just after the query here, Heat's
    own write fails on the old row's ``atomic_key``.
    """
    replacement_id = db.new_replacement(
        new_res_values['stack_id'],
        existing_res_id,
        new_res_values['current_template_id'],
    )
    if replacement_id:
        # Restore the link to the replacement, which the second check cleared.
        resource_objects.Resource.update_by_id(
            context, existing_res_id, {'replaced_by': replacement_id}
        )
        raise exception.UpdateInProgress(new_res_values['name'])
    # Heat would store the new row even if the old row has gone meanwhile.
    if not db.owner_of(existing_res_id):
        raise exception.UpdateInProgress(new_res_values['name'])
    return proceed()


@patch.around(WorkerService, '_retrigger_replaced')
def _drop_only_if_uncreated(
    proceed: patch.Proceed, worker: WorkerService, rsrc: Resource
) -> None:
    """Let Heat drop an unneeded replacement only if its create never began.

    If the message of an overtaken traversal finds a replacement that has been
    created, Heat 18 to 27 mark it deleted all the same, and so forget its
    object.
    """
    if rsrc.action == rsrc.INIT:
        proceed()
