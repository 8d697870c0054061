"""Guard: tells the session which resource or query each call is for.

Without it nothing is ever assumed gone, and waits reach only the log. Heat
18 to 27 also go on with a request after its caller has stopped waiting.
"""

import contextlib
import functools
import inspect
import threading
from collections.abc import Iterator
from typing import Any

from heat.engine import resource, service
from heat.engine.resource import Resource
from oslo_config import cfg

from heat_fixes import (
    action_context,
    clock,
    database,
    errors,
    features,
    opts,
    resource_data,
    waits,
)
from heat_fixes.action_context import ActionContext
from heat_fixes.clients.auth import renewal
from heat_fixes.engine import handler, patch
from heat_fixes.follow_ups import record
from heat_fixes.resources import assumed, leftovers, retained
from heat_fixes.resources.base import Handler, PluginResource
from heat_fixes.resources.recovery import journaled, unanswered
from heat_fixes.waits import Task

# Heat can answer these without the service.
_QUERIES = (
    'describe_stack_resource',
    'describe_stack_resources',
    'list_resource_types',
    'list_stack_resources',
    'show_output',
    'show_stack',
)
_QUERY_RETRY_SECONDS = 15
# The shares of rpc_response_timeout in which a handler retries, and in which
# it waits for a reply. The rest is for the queue and for Heat's own work.
_RETRY_SHARE, _REPLY_SHARE = 0.7, 0.9


def patches() -> list[patch.Installable]:
    patch.require(resource.Resource, '_add_event')
    patch.require(service.EngineService, 'create_stack', *_QUERIES)
    rpc_methods = [
        patch.Patch(service.EngineService, name, _request)
        for name, method in vars(service.EngineService).items()
        if inspect.isfunction(method)
        and not name.startswith('_')
        and 'cnxt' in inspect.signature(method).parameters
    ]
    return [
        *rpc_methods,
        *handler.with_filter('operations', _in_context),
        *handler.with_filter('retain', retained.skip_delete),
    ]


def _request(proceed: patch.Proceed) -> Any:
    """Work that outlasts its caller's wait would start unknown to anyone."""
    outer, current = action_context.current(), ActionContext()
    timeout = getattr(cfg.CONF, 'rpc_response_timeout', 60)
    retries = _RETRY_SHARE * timeout
    if proceed.func.__name__ in _QUERIES:
        retries = min(retries, _QUERY_RETRY_SECONDS)
    now = clock.now()
    current.retry_until = min(outer.retry_until, now + retries)
    current.reply_by = min(outer.reply_by, now + _REPLY_SHARE * timeout)
    with (
        action_context.entered(current),
        action_context.waiting_with(_handler_waits),
    ):
        return proceed()


@functools.cache
def _handler_slots() -> threading.Semaphore:
    return threading.Semaphore(max(1, opts.workers() // 2))


@contextlib.contextmanager
def _handler_waits() -> Iterator[None]:
    """Keep half of the handlers for those who need no dead service."""
    if not _handler_slots().acquire(blocking=False):
        raise errors.ServiceUnreachable(
            'A service is not answering, and too many requests wait for it'
        )
    try:
        yield
    finally:
        _handler_slots().release()


def _in_context(rsrc: Resource, action: str, rest: Handler) -> Task:
    """Run an action in an ActionContext, and record what it leaves open."""
    current = ActionContext(rsrc, deleting=action == rsrc.DELETE)
    current.assumes = assumed.may_assume_for(rsrc)
    physical_id, is_done = rsrc.resource_id, False

    @contextlib.contextmanager
    def step() -> Iterator[None]:
        with action_context.entered(current), _noting_requests(rsrc, action):
            renewal.check_in_time(rsrc.context)
            yield

    try:
        yield from waits.around_steps(rest(), step)
        is_done = True
    except errors.OutcomeUnknown as error:
        has_no_record = not (
            current.duplicates
            or current.unjournaled
            or resource_data.JOURNAL in rsrc.data()
        )
        if action in (rsrc.CREATE, rsrc.SNAPSHOT) and has_no_record:
            leftovers.record(rsrc, record.POSSIBLY_LEFT, '', str(error))
        raise
    finally:
        with (
            action_context.entered(current),
            action_context.assuming_nothing(),
        ):
            assumed.record_all(rsrc, physical_id, current, is_done)
            unanswered.follow_unjournaled(rsrc, current)
        if _is_unrecorded_create(rsrc, action):
            resource_data.clear(rsrc, resource_data.CREATING)
    if current.deleting and not isinstance(rsrc, journaled.JournaledResource):
        if resource_data.JOURNAL in rsrc.data():
            unanswered.follow_stored_journal(rsrc)
        else:
            unanswered.record_interrupted(rsrc)


def _is_unrecorded_create(rsrc: Any, action: str) -> bool:
    """Whether neither a journal nor the resume guard notes its requests."""
    is_ours = isinstance(rsrc, PluginResource)
    is_stored = rsrc.id is not None and not rsrc.stack.convergence
    return bool(
        action == rsrc.CREATE
        and features.is_enabled(features.CREATE_RECOVERY)
        and is_stored
        and rsrc.default_client_name
        and not is_ours
    )


def _noting_requests(
    rsrc: Any, action: str
) -> contextlib.AbstractContextManager[None]:
    """So that a delete can report a create in which the engine has died."""

    def note(risky: bool) -> None:
        if risky:
            database.retried(rsrc.data_set)(resource_data.CREATING, 'true')

    if _is_unrecorded_create(rsrc, action):
        return action_context.fenced_by(note)
    return contextlib.nullcontext()
