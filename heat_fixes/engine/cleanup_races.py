"""Keeps a cleanup that meets another from failing the stack.

A rollback's cleanup can race with that of the traversal before it. The
``worker_errors`` guard installs these patches. So does ``pacing``, because the
race is closer at its pace.
"""

from __future__ import annotations

from typing import Any

from heat.common import exception
from heat.engine import check_resource
from heat.engine.resource import Resource
from heat.engine.resources import stack_resource

from heat_fixes.engine import db, patch


@patch.around(check_resource.CheckResource, '_do_check_resource')
def _check(
    proceed: patch.Proceed,
    checker: check_resource.CheckResource,
    is_update: bool,
    rsrc: Resource,
) -> Any:
    """Count a cleanup as done if another has removed the resource's row.

    Heat 18 to 27 fail the stack instead.
    """
    try:
        return proceed()
    except exception.NotFound:
        if is_update or db.owner_of(rsrc.id):
            raise
        return True, False, None  # Heat before 26 takes any true value


@patch.around(stack_resource.StackResource, 'handle_preempt')
def _preempt(
    proceed: patch.Proceed, resource: stack_resource.StackResource
) -> None:
    """Ignore a nested stack that was deleted just before it is cancelled.

    Heat 18 to 27 fail the parent if it is checked twice at that moment.
    """
    with resource.rpc_client().ignore_error_by_name('EntityNotFound'):
        proceed()
