"""Guard: a name lookup that got no answer decides nothing.

Heat 18 to 27 ignore any error in turning a name into an ID, on delete and for
an update's old values. On delete the name then goes into the URL, and the 404
for it is taken as "already gone". In an update it differs from the new value's
ID, so the resource is rebuilt or replaced. The errors have been ignored since
https://storyboard.openstack.org/#!/story/1747836.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

from heat.common import exception
from heat.engine import function, resource, translation
from keystoneauth1 import exceptions
from neutronclient.common import exceptions as neutron_errors
from oslo_utils import uuidutils

from heat_fixes import action_context, errors
from heat_fixes.engine import patch
from heat_fixes.resources import ownership
from heat_fixes.text import sanitize

_Name = TypeVar('_Name', bound=str)
_NO_ANSWER = (
    errors.TokenExpired,
    exceptions.ConnectionError,
    exceptions.AuthorizationFailure,
)


class _Unanswered(str):
    """A name that stands where its ID should, as its lookup got no answer."""

    error: Exception


class _Shared(str):
    """A name that stands where its ID should, as several objects have it."""


class _NotCompared(exception.ResourceFailure):
    """An update has failed before it changed anything."""


@patch.around(translation, 'resolve_and_find')
def _resolve(
    proceed: patch.Proceed,
    value: Any,
    cplugin: Any,
    finder: str,
    entity: str | None,
    ignore_resolve_error: bool,
) -> Any:
    current, name = action_context.current(), function.resolve(value)
    # Heat comes back here for each item of a list.
    if not (ignore_resolve_error and name and isinstance(name, str)):
        return proceed()
    if current.may_assume_gone and uuidutils.is_uuid_like(name):
        with action_context.without_retries():
            return proceed()
    unanswered = current.unanswered
    try:
        with action_context.entered(current):
            return proceed.func(name, cplugin, finder, entity, False)
    except Exception as error:
        if current.unanswered > unanswered or isinstance(error, _NO_ANSWER):
            if current.may_assume_gone:
                raise
            name = _Unanswered(name)
            name.error = error
        elif isinstance(error, neutron_errors.NeutronClientNoUniqueMatch):
            name = _Shared(name)
    if current.may_assume_gone:
        # The service has answered: the name has gone, is shared or is hidden.
        # Heat then goes on with it, and no later delete could do better.
        shown = sanitize(name, 60)
        why = f'nothing is named "{shown}" any more, or several are'
        current.assume(name, why)
    return name


@patch.around(
    resource.Resource, '_needs_update', 'update_template_diff_properties'
)
def _compare(
    proceed: patch.Proceed, rsrc: Any, after_props: Any, before_props: Any
) -> Any:
    """Overrule Heat's verdict if it rests on such a name."""
    try:
        return proceed()
    finally:
        for name in _names(_Unanswered, before_props, after_props):
            error = errors.Blocked(
                f'The lookup of "{sanitize(name, 60)}" got no answer, '
                'so nothing was changed. Update again. '
                f'{sanitize(name.error)}'
            )
            raise _NotCompared(error, rsrc, rsrc.UPDATE)
        for shared in _names(_Shared, after_props):
            _refuse_if_replaced(rsrc, shared)


def _refuse_if_replaced(rsrc: Any, name: str) -> None:
    """Otherwise the resource would stay on the old object, and go with it."""
    namesakes = [
        row
        for row in ownership.find(rsrc)
        if row.physical_resource_id
        and (row.properties_data or {}).get('name') == name
    ]
    if namesakes[1:]:
        error = errors.Blocked(
            f'The stack has several objects named '
            f'"{sanitize(name, 60)}". Refer to the one by its ID.'
        )
        raise _NotCompared(error, rsrc, rsrc.UPDATE)


def _names(kind: type[_Name], *all_props: Any) -> Iterator[_Name]:
    for props in all_props:
        rules = getattr(props, 'translation', None)
        for value in rules.resolved_translations.values() if rules else ():
            names = value if isinstance(value, list) else [value]
            yield from (each for each in names if isinstance(each, kind))


@patch.around(resource.Resource, '_action_recorder')
def _record(
    proceed: patch.Proceed, rsrc: Any, action: str, expected_exceptions: Any
) -> Any:
    """Keep the resource from FAILED, for which Heat would replace it next."""
    if expected_exceptions is not resource.UpdateReplace:
        return proceed()
    return proceed.func(rsrc, action, (expected_exceptions, _NotCompared))
