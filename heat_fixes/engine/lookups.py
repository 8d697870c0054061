"""Guard: a failed name lookup cannot pass for a successful delete.

On delete, Heat 18 to 27 ignore any error in turning a name into an ID. The
name then goes into the URL, and the 404 for it is taken as "already gone".
The errors have been ignored since
https://storyboard.openstack.org/#!/story/1747836.
"""

from __future__ import annotations

from typing import Any

from heat.engine import function, translation
from keystoneauth1 import exceptions
from oslo_utils import uuidutils

from heat_fixes import errors
from heat_fixes.clients import operation
from heat_fixes.engine.support import seam

_NO_ANSWER = (
    errors.TokenExpired,
    exceptions.ConnectionError,
    exceptions.AuthorizationFailure,
)


def seams() -> list[seam.Seam]:
    return [seam.Seam(translation, 'resolve_and_find', _resolve)]


def _resolve(
    original: Any,
    value: Any,
    cplugin: Any,
    finder: str,
    entity: str | None = None,
    ignore_resolve_error: bool = False,
) -> Any:
    current = operation.current()
    name = function.resolve(value) if current.may_assume_gone else None
    # Heat comes back here for each item of a list.
    if not (ignore_resolve_error and name and isinstance(name, str)):
        return original(value, cplugin, finder, entity, ignore_resolve_error)
    if uuidutils.is_uuid_like(name):
        with operation.without_retries():
            return original(name, cplugin, finder, entity, True)
    unanswered = current.unanswered
    try:
        return original(name, cplugin, finder, entity, False)
    except Exception as error:
        if current.unanswered > unanswered or isinstance(error, _NO_ANSWER):
            raise
    # The service has answered: the name has gone, is shared or is hidden. Heat
    # then goes on with it, and no later delete could do better.
    shown = errors.sanitize(name, 60)
    why = f'nothing is named "{shown}" any more, or several are'
    current.assume(name, why)
    return name
