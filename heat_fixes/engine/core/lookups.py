"""Guard: keeps a name lookup that got no answer from deciding anything.

Heat 18 to 27 ignore any error in turning a name into an ID, in a delete and
for an update's old values. In a delete the name then goes into the URL, and
the 404 for that URL is taken as "already gone". In an update the name differs
from the new value's ID, so the resource is rebuilt or replaced. The errors
have been ignored since https://storyboard.openstack.org/#!/story/1747836.

With this guard, a delete fails on such a lookup. Elsewhere the name is marked,
and an update that compares a marked name fails before it changes anything.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeVar

from heat.common import exception
from heat.engine import function, translation
from heat.engine.resource import Resource, UpdateReplace
from keystoneauth1 import exceptions as keystoneauth_errors
from neutronclient.common import exceptions as neutron_errors
from oslo_utils import uuidutils

from heat_fixes import action_context, errors
from heat_fixes.engine import patch
from heat_fixes.resources import ownership
from heat_fixes.text import sanitize

if TYPE_CHECKING:
    from heat.engine.clients.client_plugin import ClientPlugin
    from heat.engine.properties import Properties

_Name = TypeVar('_Name', bound=str)
# The errors with which a lookup never reached the service that has the name.
_NO_ANSWER = (
    errors.TokenExpired,
    keystoneauth_errors.ConnectionError,
    keystoneauth_errors.AuthorizationFailure,
)
# How many characters of a name are quoted in a message.
_QUOTED_LENGTH = 60


class _UnansweredName(str):
    """A name in the place of an ID, because its lookup got no answer."""

    error: Exception


class _AmbiguousName(str):
    """A name in the place of an ID, because several objects have the name."""


class _NotCompared(exception.ResourceFailure):
    """An update has failed before it changed anything."""


@patch.around(translation, 'resolve_and_find')
def _resolve_name(
    proceed: patch.Proceed,
    value: object,
    cplugin: ClientPlugin,
    finder: str,
    entity: str | None,
    ignore_resolve_error: bool,
) -> object:
    """Look a name up, and sort out the errors that Heat would all ignore.

    Return the ID, or the name if the lookup has failed. In a delete, raise if
    the lookup got no answer.
    """
    context = action_context.current()
    name = function.resolve(value)
    # For a list, Heat calls this function again with each item.
    if not (ignore_resolve_error and name and isinstance(name, str)):
        return proceed()
    if context.may_assume_gone and uuidutils.is_uuid_like(name):
        # A failed lookup leaves the UUID as it is, which serves just as well.
        with action_context.without_retries():
            return proceed()

    unanswered_before = context.unanswered
    try:
        # Outside an action the context is a new one, which must be entered for
        # the session to count in it.
        with action_context.entered(context):
            return proceed.func(
                name, cplugin, finder, entity, ignore_resolve_error=False
            )
    except Exception as error:
        gave_up = context.unanswered > unanswered_before
        if gave_up or isinstance(error, _NO_ANSWER):
            if context.may_assume_gone:
                raise
            name = _UnansweredName(name)
            name.error = error
        elif isinstance(error, neutron_errors.NeutronClientNoUniqueMatch):
            name = _AmbiguousName(name)
    if context.may_assume_gone:
        # The service has answered that no object has the name, that several
        # have, or that the caller may not see it. Heat goes on with the name,
        # and no later delete could do better.
        quoted = sanitize(name, _QUOTED_LENGTH)
        why = f'nothing is named "{quoted}" any more, or several are'
        context.assume(name, why)
    return name


@patch.around(Resource, '_needs_update', 'update_template_diff_properties')
def _check_comparison(
    proceed: patch.Proceed,
    resource: Resource,
    after_props: Properties,
    before_props: Properties,
) -> object:
    """Fail an update whose comparison of properties met a marked name.

    Heat looks the names up during the comparison, so the check comes after it.
    The check also overrules an exception, such as UpdateReplace.
    """
    try:
        return proceed()
    finally:
        _refuse_unanswered(resource, before_props, after_props)
        for name in _marked_names(_AmbiguousName, after_props):
            _refuse_if_replaced(resource, name)


def _refuse_unanswered(resource: Resource, *compared: Properties) -> None:
    """Fail an update if the lookup of any compared name got no answer."""
    name = next(_marked_names(_UnansweredName, *compared), None)
    if name is not None:
        error = errors.Blocked(
            f'The lookup of "{sanitize(name, _QUOTED_LENGTH)}" got no answer, '
            f'so nothing was changed. Update again. {sanitize(name.error)}'
        )
        raise _NotCompared(error, resource, resource.UPDATE)


def _refuse_if_replaced(resource: Resource, name: str) -> None:
    """Fail an update if several of the stack's own objects have a name.

    That happens while the named object is being replaced. The resource would
    otherwise stay on the old object, and be deleted with it.
    """
    with_that_name = [
        row
        for row in ownership.find(resource)
        if row.physical_resource_id
        and (row.properties_data or {}).get('name') == name
    ]
    if len(with_that_name) > 1:
        error = errors.Blocked(
            'The stack has several objects named '
            f'"{sanitize(name, _QUOTED_LENGTH)}". Refer to the one by its ID.'
        )
        raise _NotCompared(error, resource, resource.UPDATE)


def _marked_names(mark: type[_Name], *compared: Properties) -> Iterator[_Name]:
    """Yield the results of lookups in some properties that have a mark."""
    for properties in compared:
        translator = getattr(properties, 'translation', None)
        if not translator:
            continue
        for value in translator.resolved_translations.values():
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, mark))


@patch.around(Resource, '_action_recorder')
def _keep_resource_complete(
    proceed: patch.Proceed,
    resource: Resource,
    action: str,
    expected_exceptions: object,
) -> AbstractContextManager[None]:
    """Leave a resource COMPLETE if this guard has failed its update.

    The next update would replace a FAILED resource. Heat's recorder stores
    COMPLETE for an expected exception, and an update expects UpdateReplace.
    """
    if expected_exceptions is not UpdateReplace:
        return proceed()
    return proceed.func(resource, action, (UpdateReplace, _NotCompared))
