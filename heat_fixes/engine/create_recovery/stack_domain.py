"""Guard: a delete finds the project or user whose ID Heat never learnt.

Heat 18 to 27 leak either if the engine dies while Keystone makes it. They
also leak the project and the trust if it dies just after DELETE_COMPLETE.
"""

from __future__ import annotations

import contextlib
from typing import Any

from heat.common import exception
from heat.engine import stack as stacks
from heat.engine.resources import stack_user
from keystoneauth1 import exceptions

from heat_fixes import resource_data
from heat_fixes.engine import patch


@patch.around(stack_user.StackUser, '_create_user')
def _create_user(proceed: patch.Proceed, rsrc: Any) -> None:
    if not rsrc.data().get('user_id'):
        rsrc.data_set(resource_data.CREATING_USER, 'true')
        proceed()
        rsrc.data_delete(resource_data.CREATING_USER)


@patch.around(stack_user.StackUser, '_delete_user')
def _delete_user(proceed: patch.Proceed, rsrc: Any) -> None:
    data = rsrc.data()
    if resource_data.CREATING_USER in data and not data.get('user_id'):
        name = rsrc.physical_resource_name()[-255:]
        if user_id := _find(rsrc.keystone(), 'users', name):
            rsrc.data_set('user_id', user_id)
    proceed()


@patch.around(stacks.Stack, 'create_stack_user_project_id')
def _create_project(proceed: patch.Proceed, stack: Any) -> None:
    """A nested stack makes one if its root could not, and never deletes it.

    So it is given the root's name, by which the root's delete finds it.
    """
    if not stack.owner_id:
        proceed()
        return
    keystone = stack.clients.client('keystone')
    project_id = keystone.create_stack_domain_project(stack.root_stack_id())
    stack.set_stack_user_project_id(project_id)


@patch.around(stacks.Stack, 'mark_complete')
def _mark_complete(proceed: patch.Proceed, stack: Any) -> None:
    """Keystone comes first, while the delete can still be resumed."""
    if stack.action == stack.DELETE and not stack.owner_id:
        status, reason = stack._delete_credentials(stack.COMPLETE, '', False)
        if status == stack.FAILED:
            stack.mark_failed(reason)
            return
        stack._delete_credentials = lambda status, reason, _: (status, reason)
    proceed()


@patch.around(stacks.Stack, '_delete_credentials')
def _delete_credentials(proceed: patch.Proceed, stack: Any) -> Any:
    if not (stack.stack_user_project_id or stack.owner_id):
        name = f'{stack.tenant_id}-{stack.id}'[:64]
        with contextlib.suppress(
            exceptions.ClientException, exception.HeatException
        ):
            keystone = stack.clients.client('keystone')
            stack.stack_user_project_id = _find(keystone, 'projects', name)
    return proceed()


def _find(keystone: Any, plural: str, name: str) -> str | None:
    """Only Heat makes objects in its domain, and it generates their names."""
    if not getattr(keystone, 'stack_domain', None):
        return None
    manager = getattr(keystone.domain_admin_client, plural)
    found = manager.list(domain=keystone.stack_domain_id, name=name)
    return next((each.id for each in found if each.name == name), None)
