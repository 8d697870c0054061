"""Keeps two cleanups of the same resource from failing the stack.

A rollback's cleanup can race with that of the traversal before it. The
``worker_errors`` guard installs these patches. So does ``pacing``, because its
shorter sleeps make the race more likely.
"""

from __future__ import annotations

from heat.common import exception
from heat.engine import check_resource
from heat.engine.resource import Resource
from heat.engine.resources import stack_resource

from heat_fixes.engine import db, patch


@patch.around(check_resource.CheckResource, '_do_check_resource')
def _ignore_removed_row(
    proceed: patch.Proceed,
    checker: check_resource.CheckResource,
    is_update: bool,
    rsrc: Resource,
) -> object:
    """Count a cleanup as done if another has removed the resource's row.

    Heat 18 to 27 fail the stack instead.
    """
    try:
        return proceed()
    except exception.NotFound:
        if is_update or db.owner_of(rsrc.id):
            raise
        # From Heat 26 this means: done, not skipped, no failure. Earlier
        # releases take any true value as done.
        return True, False, None


@patch.around(stack_resource.StackResource, 'handle_preempt')
def _ignore_deleted_stack(
    proceed: patch.Proceed, resource: stack_resource.StackResource
) -> None:
    """Ignore a nested stack that was deleted just before it is cancelled.

    Heat 18 to 27 fail the parent if the parent is checked twice just then.
    """
    with resource.rpc_client().ignore_error_by_name('EntityNotFound'):
        proceed()
