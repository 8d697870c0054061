"""Guard: explains each long wait, and repeats a DELETE that had no effect.

Heat 18 to 27 poll an object until the stack's timeout, and try a refused
delete for more than a minute, without an event. If a service accepts a DELETE
and then loses it, they never send it again.

The guard covers every resource type. It adds an event only where the type's
own code has given no reason for the wait. It repeats the HTTP request alone,
and never runs a handler again.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import requests
from heat.common import exception
from heat.engine.resource import Resource
from heat.engine.resources import stack_resource
from keystoneauth1 import exceptions as keystoneauth_errors
from oslo_log import log as logging

from heat_fixes import action_context, clock, waits
from heat_fixes.action_context import QUIET_SECONDS, WaitLog
from heat_fixes.clients.http import observer
from heat_fixes.clients.http.observer import Observer, Sighting
from heat_fixes.engine import db, handler, patch
from heat_fixes.kinds.kind import UUID
from heat_fixes.resources.base import Handler
from heat_fixes.text import printable, sanitize
from heat_fixes.waits import Task

LOG = logging.getLogger(__name__)

# After how long a silence the guard reports. A type that knows the reason for
# its wait reports a little sooner, and so gets the first chance.
_SILENT_SECONDS = QUIET_SECONDS + 3
# The seconds until an accepted DELETE is first sent again. Each later interval
# is twice the one before, up to the longest.
_RESEND_SECONDS, _LONGEST_RESEND_SECONDS = _SILENT_SECONDS + 2, 300
# The least interval for a server that Nova shows as being deleted. Nova
# ignores a second DELETE of such a server, unless the server's host has gone
# down since the first. Nova then finishes the delete without the host.
_NOVA_DELETING_SECONDS = 120
# The statuses which show that no delete has begun. Any other may mean that one
# is under way, and a second DELETE would then restart that of a remote stack.
_AT_REST = re.compile(
    'active|available|build|down|error|paused|rescue|shelved(_offloaded)?'
    '|shutoff|suspended|verify_resize|(?!delete)[a-z]+_complete',
    re.IGNORECASE,
)
# The attribute of a resource that holds its ``_FailedTry``.
_FAILED_TRY = '_heat_fixes_failed_try'


class _FailedTry(NamedTuple):
    """A try of a resource's delete that has failed, and that Heat may repeat.

    Heat runs the handler anew for each try, so a wait spans several runs.
    """

    wait_log: WaitLog
    reason: str


def patches() -> list[patch.Installable]:
    """Return the patches of the resources' handler."""
    return handler.with_filter('long_waits', _watch_handler)


@patch.around(Resource, 'create', 'update', 'delete')
def _report_outside_handler(
    proceed: patch.Proceed, resource: Resource
) -> Task:
    """Report an outage that Heat meets as it looks up or checks properties."""
    context = action_context.ActionContext(resource)
    return waits.around_steps(
        proceed(), lambda: action_context.reporting_to(context)
    )


def _watch_handler(resource: Resource, action: str, rest: Handler) -> Task:
    """Run a handler, and check after each of its steps how long it has waited.

    This is the ``long_waits`` filter of ``handler.py``.
    """
    context = action_context.current()
    context.observer = Observer()
    failed_try = vars(resource).pop(_FAILED_TRY, None)
    if failed_try and context.deleting:
        context.wait_log = failed_try.wait_log
        context.report_wait(failed_try.reason)
    watch = _Watch(resource, context.observer)
    try:
        yield from waits.around_steps(rest(), watch.step)
    except Exception as error:
        if context.deleting:
            reason = _describe_refusal(resource, error)
            setattr(
                resource, _FAILED_TRY, _FailedTry(context.wait_log, reason)
            )
        raise


def _describe_refusal(resource: Resource, error: Exception) -> str:
    """Return the reason for a delete's wait, the same for all its tries."""
    refusal = re.sub(rf'\S*req-{UUID}\S*', '', str(error))
    words = printable(' '.join(refusal.split()))
    return f'to delete {sanitize(resource.resource_id)}: {words}'


class _Watch:
    """The checks on one run of a handler."""

    def __init__(self, resource: Resource, seen: Observer) -> None:
        self._resource = resource
        self._observer = seen
        # The replies of the latest step that has polled any object.
        self._replies: dict[str, requests.Response] = {}
        self._deletes: dict[str, _AcceptedDelete] = {}  # by URL

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Make the checks after a step, unless that step ends the handler."""
        yield
        replies = self._observer.take_replies()
        self._replies = replies or self._replies
        context = action_context.current()
        if context.wait_log.silent_seconds >= _SILENT_SECONDS:
            context.report_wait(self._describe_wait())
        while self._observer.accepted_deletes:
            url, send_again = self._observer.accepted_deletes.popitem()
            self._deletes[url] = _AcceptedDelete(send_again)
        due = {
            url: replies[url]
            for url, delete in self._deletes.items()
            if url in replies and delete.is_overdue
        }
        for sighting in observer.sightings(due):
            self._deletes[sighting.url].repeat_if_ignored(sighting)
        # A request that was repeated just now is tracked already.
        self._observer.accepted_deletes.clear()

    def _describe_wait(self) -> str:
        """Return what the handler waits for, preferably its own object."""
        resource = self._resource
        polled = observer.sightings(self._replies)
        own = [each for each in polled if each.id == resource.resource_id]
        if polled:
            return f'for {(own or polled)[-1]}'
        object_id = sanitize(resource.resource_id or resource.name)
        state = f'which is {resource.action}_{resource.status}'
        if isinstance(resource, stack_resource.StackResource):
            return f'{db.NESTED_STACK_WAIT} {object_id}, {state}'
        return f'for {sanitize(resource.type())} {object_id}, {state}'


class _AcceptedDelete:
    """A DELETE that a service has accepted, while its object still shows."""

    def __init__(self, send_again: Callable[[], object]) -> None:
        self._send_again = send_again
        self._sent_at = clock.now()
        self._interval = _RESEND_SECONDS

    @property
    def is_overdue(self) -> bool:
        """Whether the request should have shown an effect by now."""
        return clock.now() - self._sent_at >= self._interval

    def repeat_if_ignored(self, sighting: Sighting) -> None:
        """Send the request again, if the object shows that it may be lost.

        The reply does not matter. The handler goes on polling, and judges by
        the object as it would have without the second request.
        """
        if not _AT_REST.fullmatch(sighting.status):
            return
        waited = clock.now() - self._sent_at
        if sighting.task == 'deleting' and waited < _NOVA_DELETING_SECONDS:
            return
        LOG.warning('Sending the DELETE again for %s', sighting)
        with (
            contextlib.suppress(
                keystoneauth_errors.ClientException, exception.Error
            ),
            action_context.without_retries(),
        ):
            self._send_again()
        self._sent_at = clock.now()
        self._interval = min(2 * self._interval, _LONGEST_RESEND_SECONDS)
