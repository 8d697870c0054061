"""Guard: a name lookup that got no answer decides nothing.

Heat 18 to 27 ignore any error in turning a name into an ID, on delete and for
an update's old values. On delete the name then goes into the URL, and the 404
for it is taken as "already gone". In an update it differs from the new value's
ID, so the resource is rebuilt or replaced. The errors have been ignored since
https://storyboard.openstack.org/#!/story/1747836.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from heat.common import exception
from heat.engine import function, resource, translation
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


@seam.around(translation, 'resolve_and_find')
def _resolve(
    proceed: seam.Proceed,
    value: Any,
    cplugin: Any,
    finder: str,
    entity: str | None,
    ignore_resolve_error: bool,
) -> Any:
    current, name = operation.current(), function.resolve(value)
    # Heat comes back here for each item of a list.
    if not (name and isinstance(name, str)):
        return proceed()
    deleting = ignore_resolve_error and current.may_assume_gone
    if deleting and uuidutils.is_uuid_like(name):
        with operation.without_retries():
            return proceed()
    unanswered = current.unanswered
    try:
        return proceed.func(name, cplugin, finder, entity, False)
    except Exception as error:
        if current.unanswered > unanswered or isinstance(error, _NO_ANSWER):
            current.failed_lookup = error
            if deleting:
                raise
        if not ignore_resolve_error:
            raise
    if deleting:
        # The service has answered: the name has gone, is shared or is hidden.
        # Heat then goes on with it, and no later delete could do better.
        shown = errors.sanitize(name, 60)
        why = f'nothing is named "{shown}" any more, or several are'
        current.assume(name, why)
    return name


@contextlib.contextmanager
def _answered(rsrc: Any) -> Iterator[None]:
    """Fail the update if a lookup in the block got no answer.

    The resource's own state stays, as Heat would replace a FAILED one.
    """
    scope = operation.current()
    scope.failed_lookup = None
    with operation.running(scope):
        yield
    if cause := scope.failed_lookup:
        error = errors.Blocked(
            'A name could not be looked up, so nothing was changed. Update '
            f'again. {errors.sanitize(cause)}'
        )
        raise exception.ResourceFailure(error, rsrc, rsrc.UPDATE)


@seam.around(resource.Resource, '_prepare_update_props')
def _observe(proceed: seam.Proceed, rsrc: Any) -> Any:
    """With ``observe_on_update``, Heat looks the old values up here."""
    with _answered(rsrc):
        return proceed()


@seam.around(resource.Resource, '_needs_update')
def _compare(
    proceed: seam.Proceed, rsrc: Any, after_props: Any, before_props: Any
) -> bool:
    """Look every name up before Heat compares. It keeps each result."""
    for props in (before_props, after_props):
        rules = getattr(props, 'translation', None)
        for path in rules._rules if rules else ():
            # Heat will judge any other error.
            with _answered(rsrc), contextlib.suppress(Exception):
                props.get(path.partition('.')[0])
    return proceed()
