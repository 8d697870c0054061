"""Guard: a user may have a failed delete leave one resource alone.

Heat 18 to 27 cannot change a deletion policy once the delete has begun. The
request is a signal, the only write that Heat's API passes on to such a stack.
"""

from typing import Any

import oslo_messaging
from heat.common import exception, policy
from heat.engine import service
from heat.engine import stack as stacks
from heat.objects import resource as resources
from oslo_config import cfg

from heat_fixes import resource_data
from heat_fixes.engine import handler, patch
from heat_fixes.kinds.blockers import RETAIN_HOOKS
from heat_fixes.resources import retained


def patches() -> list[patch.Installable]:
    """Check for what the guard calls, and return its other patches."""
    patch.require(stacks.Stack, '_resource_from_db_resource')
    return handler.with_filter('retain', retained.skip_delete)


@patch.around(service.EngineService, 'resource_signal')
def _signal(
    proceed: patch.Proceed,
    engine: Any,
    cnxt: Any,
    stack_identity: Any,
    resource_name: str,
    details: Any,
) -> Any:
    hook = isinstance(details, dict) and details.get('unset_hook')
    if hook not in RETAIN_HOOKS:
        return proceed()
    try:
        home = stacks.Stack.load(
            cnxt, stack=engine._get_stack(cnxt, stack_identity)
        )
        _mark(home, resource_name, hook == RETAIN_HOOKS[True])
    except exception.HeatException:
        raise oslo_messaging.ExpectedException() from None
    return None


def _mark(home: Any, name: str, retain: bool) -> None:
    context = home.context
    root = stacks.Stack.load(
        context, home.root_stack_id(), load_template=False
    )
    # Readers and a guest's stack-domain user may send signals too.
    if cfg.CONF.heat_stack_user_role in context.roles or not (
        context.is_admin or context.project_id == root.tenant_id
    ):
        raise exception.Forbidden(action='retain')
    policy.Enforcer('stacks').enforce(
        context,
        'delete',
        target={'project_id': root.tenant_id},
        is_registered_policy=True,
    )
    if root.state != (root.DELETE, root.FAILED):
        raise exception.NotSupported(
            feature='Retaining before a failed delete'
        )
    # One that has been replaced can still be there, under the same name.
    rows = resources.Resource.get_all_active_by_stack(
        context, home.id
    ).values()
    named = [
        home._resource_from_db_resource(r) for r in rows if r.name == name
    ]
    named = [each for each in named if each is not None]
    if not named:
        raise exception.ResourceNotFound(
            resource_name=name, stack_name=home.name
        )
    for rsrc in named:
        if retain:
            rsrc.data_set(resource_data.RETAIN, context.user_id)
        else:
            rsrc.data_delete(resource_data.RETAIN)
        verb = 'leave it alone' if retain else 'delete it'
        rsrc._add_event(
            rsrc.action, rsrc.status, f'The next delete will {verb}'
        )
