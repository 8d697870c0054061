"""Guard: a traversal replaces a resource once.

If an update overtakes another that is preparing a replace, Heat 18 to 27 check
that resource twice in the new traversal: once at its turn, and once when the
older work ends. Each check makes a replacement, and one of them is forgotten.
"""

from typing import Any

from heat.common import exception
from heat.engine import resource, worker
from heat.objects import resource as resources

from heat_fixes.engine import db, patch


@patch.around(resource.Resource, 'update_convergence')
def _update(proceed: patch.Proceed, rsrc: Any, template_id: int) -> None:
    """Leave the resource alone if the other check has finished with it."""
    ids = rsrc.stack.id, rsrc.id, template_id
    if rsrc.replaced_by and db.new_replacement(*ids):
        raise resource.UpdateReplace(rsrc.name)  # which _replace refuses
    proceed()


@patch.around(resource.Resource, '_prepare_update_replace_handler')
def _prepare(proceed: patch.Proceed, rsrc: Any) -> Any:
    """The other check may have ended while this one waited for the lock."""
    handler, home = proceed(), rsrc.stack
    if handler and home.convergence and rsrc.id:
        is_made = db.new_replacement(home.id, rsrc.id, home.t.id)
        return None if is_made else handler
    return handler


@patch.around(resources.Resource, 'replacement')
def _replace(
    proceed: patch.Proceed,
    cls: type,
    context: Any,
    existing_res_id: int,
    new_res_values: dict[str, Any],
) -> Any:
    """Heat's write fails if another has come between this look and it."""
    made = db.new_replacement(
        new_res_values['stack_id'],
        existing_res_id,
        new_res_values['current_template_id'],
    )
    if made:
        # The second check has cleared this.
        link = {'replaced_by': made}
        resources.Resource.update_by_id(context, existing_res_id, link)
    # Heat would store the new row even if the old one has gone meanwhile.
    if made or not db.owner_of(existing_res_id):
        raise exception.UpdateInProgress(new_res_values['name'])
    return proceed()


@patch.around(worker.WorkerService, '_retrigger_replaced')
def _drop(proceed: patch.Proceed, service: Any, rsrc: Any) -> None:
    """Only a replacement that was never made may be dropped.

    If the message of an overtaken traversal finds one that has been made, Heat
    18 to 27 mark it deleted all the same, and so forget its object.
    """
    if rsrc.action == rsrc.INIT:
        proceed()
