"""Guard: lets a user retain resources of a stack whose delete has failed.

Heat 18 to 27 cannot change a deletion policy once the delete has begun. The
user's request is a resource signal, which is the only write that Heat's API
passes on to such a stack. The guard stores the request in the resource's data,
and the next delete then leaves the resource's object alone.
"""

from __future__ import annotations

from collections.abc import Mapping

import oslo_messaging
from heat.common import exception, policy
from heat.common.context import RequestContext
from heat.engine.resource import Resource
from heat.engine.service import EngineService
from heat.engine.stack import Stack
from oslo_config import cfg

from heat_fixes import resource_data
from heat_fixes.engine import handler, patch
from heat_fixes.kinds.blockers import RETAIN_HOOKS
from heat_fixes.resources import inventory, retained


def patches() -> list[patch.Installable]:
    """Check what the guard calls, and return the filter that skips deletes."""
    patch.require(Stack, '_backup_stack', '_resource_from_db_resource')
    return handler.with_filter('retain', retained.skip_delete)


@patch.around(EngineService, 'resource_signal')
def _handle_retain_signal(
    proceed: patch.Proceed,
    engine: EngineService,
    cnxt: RequestContext,
    stack_identity: Mapping[str, str],
    resource_name: str,
    details: object,
) -> object:
    """Handle a signal that retains or releases a resource; pass others on.

    Such a signal has the form of one that clears a hook. With ``leaves_only``,
    it does not apply to a resource that has a nested stack.
    """
    fields = details if isinstance(details, dict) else {}
    if fields.get('unset_hook') not in RETAIN_HOOKS:
        return proceed()
    _, retain_hook = RETAIN_HOOKS
    retains = fields['unset_hook'] == retain_hook
    try:
        stack = Stack.load(cnxt, stack=engine._get_stack(cnxt, stack_identity))
        _check_allowed(stack)
        for resource in _resources_named(stack, resource_name):
            if not (fields.get('leaves_only') and resource.has_nested()):
                _set_retained(resource, stack.context, retains)
    except exception.HeatException:
        # Heat's own RPC methods pass their errors to the API in this way.
        raise oslo_messaging.ExpectedException() from None
    return None


def _check_allowed(stack: Stack) -> None:
    """Raise unless the caller may delete the stack, and its delete has failed.

    Both conditions are about the top-level stack. Heat's API has checked only
    that the caller may send a signal, which readers and a guest's user in the
    stack domain may do too.
    """
    context = stack.context
    root = Stack.load(context, stack.root_stack_id(), load_template=False)
    is_stack_user = cfg.CONF.heat_stack_user_role in context.roles
    is_owner = context.project_id == root.tenant_id
    if is_stack_user or not (context.is_admin or is_owner):
        raise exception.Forbidden(action='retain')
    # Heat's API judges a delete by the caller's project too, which is how an
    # administrator comes to be allowed in every project.
    policy.Enforcer('stacks').enforce(
        context,
        'delete',
        target={'project_id': context.project_id},
        is_registered_policy=True,
    )
    if root.state != (root.DELETE, root.FAILED):
        raise exception.NotSupported(
            feature='Retaining before a failed delete'
        )


def _resources_named(stack: Stack, name: str) -> list[Resource]:
    """Return a stack's resources of a name, or raise ResourceNotFound.

    There can be several, because a replaced resource keeps its name until it
    is deleted.
    """
    found = list(inventory.undeleted(stack, name))
    if not found:
        raise exception.ResourceNotFound(
            resource_name=name, stack_name=stack.name
        )
    return found


def _set_retained(
    resource: Resource, context: RequestContext, retain: bool
) -> None:
    """Store or remove a user's request to retain, and add an event."""
    if retain:
        resource.data_set(resource_data.RETAIN, context.user_id)
        message = 'The next delete will leave it alone'
    else:
        resource.data_delete(resource_data.RETAIN)
        message = 'The next delete will delete it'
    resource._add_event(resource.action, resource.status, message)
