"""Guard: a delete finds the project or user whose ID Heat never learnt.

Heat 18 to 27 leak either if the engine dies while Keystone makes it.
"""

from __future__ import annotations

import contextlib
from typing import Any

from heat.common import exception
from heat.engine import stack as stacks
from heat.engine.resources import stack_user
from keystoneauth1 import exceptions

from heat_fixes.engine.support import seam
from heat_fixes.resources import stored


def seams() -> list[seam.Seam]:
    return [
        seam.Seam(stack_user.StackUser, '_create_user', _create_user),
        seam.Seam(stack_user.StackUser, '_delete_user', _delete_user),
        seam.Seam(stacks.Stack, '_delete_credentials', _delete_credentials),
    ]


def _create_user(original: Any, rsrc: Any) -> None:
    if not rsrc.data().get('user_id'):
        rsrc.data_set(stored.CREATING_USER, 'true')
        original(rsrc)
        rsrc.data_delete(stored.CREATING_USER)


def _delete_user(original: Any, rsrc: Any) -> None:
    data = rsrc.data()
    if stored.CREATING_USER in data and not data.get('user_id'):
        name = rsrc.physical_resource_name()[-255:]
        if user_id := _find(rsrc.keystone(), 'users', name):
            rsrc.data_set('user_id', user_id)
    original(rsrc)


def _delete_credentials(
    original: Any, stack: Any, *args: Any, **kwargs: Any
) -> Any:
    if not (stack.stack_user_project_id or stack.owner_id):
        name = f'{stack.tenant_id}-{stack.id}'[:64]
        with contextlib.suppress(
            exceptions.ClientException, exception.HeatException
        ):
            keystone = stack.clients.client('keystone')
            stack.stack_user_project_id = _find(keystone, 'projects', name)
    return original(stack, *args, **kwargs)


def _find(keystone: Any, plural: str, name: str) -> str | None:
    """Only Heat makes objects in its domain, and it generates their names."""
    if not getattr(keystone, 'stack_domain', None):
        return None
    manager = getattr(keystone.domain_admin_client, plural)
    found = manager.list(domain=keystone.stack_domain_id, name=name)
    return next((each.id for each in found if each.name == name), None)
