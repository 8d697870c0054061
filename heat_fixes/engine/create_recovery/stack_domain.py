"""Guard: deletes a stack-domain project or user whose ID Heat never stored.

Heat 18 to 27 leak the project or user if the engine dies while Keystone is
creating it.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from heat.common import exception
from heat.engine.resources import stack_user
from heat.engine.stack import Stack
from keystoneauth1 import exceptions as keystoneauth_errors

from heat_fixes import resource_data
from heat_fixes.engine import patch

if TYPE_CHECKING:
    from heat.engine.clients.os.keystone.heat_keystoneclient import (
        KsClientWrapper,
    )

# How many characters Heat's Keystone client keeps from the end of a user's
# name, and from the start of a project's name.
_USER_NAME_LENGTH = 255
_PROJECT_NAME_LENGTH = 64


@patch.around(stack_user.StackUser, '_create_user')
def _create_user(
    proceed: patch.Proceed, resource: stack_user.StackUser
) -> None:
    """Store that a user is being created, until Heat has stored its ID."""
    if not resource.data().get('user_id'):
        resource.data_set(resource_data.CREATING_USER, 'true')
        proceed()
        resource.data_delete(resource_data.CREATING_USER)


@patch.around(stack_user.StackUser, '_delete_user')
def _delete_user(
    proceed: patch.Proceed, resource: stack_user.StackUser
) -> None:
    """Find the user of an interrupted create by name, for Heat to delete."""
    data = resource.data()
    if resource_data.CREATING_USER in data and not data.get('user_id'):
        name = resource.physical_resource_name()[-_USER_NAME_LENGTH:]
        if user_id := _find_id(resource.keystone(), 'users', name):
            resource.data_set('user_id', user_id)
    proceed()


@patch.around(Stack, 'create_stack_user_project_id')
def _create_project(proceed: patch.Proceed, stack: Stack) -> None:
    """Name a nested stack's project after its top-level stack.

    A nested stack creates a project only if its top-level stack could not, and
    never deletes it. The name lets the top-level stack's delete find it.
    """
    if not stack.owner_id:
        proceed()
        return
    keystone = stack.clients.client('keystone')
    project_id = keystone.create_stack_domain_project(stack.root_stack_id())
    stack.set_stack_user_project_id(project_id)


@patch.around(Stack, '_delete_credentials')
def _find_project(proceed: patch.Proceed, stack: Stack) -> object:
    """Find a project whose ID was never stored by name, for Heat to delete."""
    if not (stack.stack_user_project_id or stack.owner_id):
        name = f'{stack.tenant_id}-{stack.id}'[:_PROJECT_NAME_LENGTH]
        with contextlib.suppress(
            keystoneauth_errors.ClientException, exception.HeatException
        ):
            keystone = stack.clients.client('keystone')
            stack.stack_user_project_id = _find_id(keystone, 'projects', name)
    return proceed()


def _find_id(
    keystone: KsClientWrapper, collection: str, name: str
) -> str | None:
    """Return the ID of the user or project of a name in the stack domain.

    ``collection`` is "users" or "projects". The name proves that the object is
    the stack's, because only Heat creates objects in its domain, and Heat
    generates their names.
    """
    if not getattr(keystone, 'stack_domain', None):
        return None
    manager = getattr(keystone.domain_admin_client, collection)
    for found in manager.list(domain=keystone.stack_domain_id, name=name):
        if found.name == name:
            return found.id
    return None
