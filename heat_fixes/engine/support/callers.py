"""Who began a traversal, kept encrypted so that another engine can go on.

The record is one more of the traversal's sync points. No API shows those, and
every Heat deletes them when the traversal ends or is overtaken. Its
``atomic_key`` counts the resumes.
"""

from __future__ import annotations

import json
from typing import Any

from heat.common import context as contexts
from heat.common import crypt
from heat.objects import sync_point
from keystoneauth1 import exceptions
from oslo_serialization import jsonutils

from heat_fixes import errors
from heat_fixes.clients import operation
from heat_fixes.engine.support import records


def remember(stack: Any) -> None:
    caller = {'context': stack.context.to_dict(), 'converge': stack.converge}
    method, secret = crypt.encrypt(jsonutils.dumps(caller))
    values = {
        'entity_id': records.CALLER,
        'traversal_id': stack.current_traversal,
        'is_update': True,
        'atomic_key': 0,
        'stack_id': stack.id,
        'input_data': {'method': method, 'caller': secret},
    }
    sync_point.SyncPoint.create(stack.context, values)


def _record(traversal: str) -> Any:
    return sync_point.SyncPoint.get_by_key(
        contexts.get_admin_context(), records.CALLER, traversal, True
    )


def resumes(traversal: str) -> int:
    record = _record(traversal)
    return record.atomic_key if record else 0


def load(traversal: str) -> dict[str, Any] | None:
    record = _record(traversal)
    if record is None:
        return None
    data = record.input_data
    return json.loads(crypt.decrypt(data['method'], data['caller']))


def claim(traversal: str, resumes: int) -> bool:
    """Of all who have seen the same count, exactly one gets True."""
    admin, record = contexts.get_admin_context(), _record(traversal)
    return bool(
        record
        and sync_point.SyncPoint.update_input_data(
            admin, records.CALLER, traversal, True, resumes, record.input_data
        )
    )


def refusal(context: Any) -> str | None:
    """Why the caller may no longer act. Raises if Keystone cannot say."""
    try:
        with operation.without_retries():
            session = context.keystone_session
            reply = session.get(
                f'{context.keystone_v3_endpoint.rstrip("/")}/auth/tokens',
                params={'nocatalog': 1},
                headers={'X-Subject-Token': session.get_token()},
                raise_exc=False,
                log=False,
            )
    except errors.TokenExpired as error:
        return str(error)
    except (
        exceptions.Unauthorized,
        exceptions.Forbidden,
        exceptions.AuthorizationFailure,
    ):
        return 'Keystone refuses the stored credentials'
    if reply.status_code in (401, 404):
        return "the caller's token has been revoked, or the caller disabled"
    if reply.status_code != 403:  # which is an answer to a valid token
        reply.raise_for_status()
    return None
