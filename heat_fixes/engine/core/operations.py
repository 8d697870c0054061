"""Guard: tells the session which resource or RPC request each call is for.

The guard opens an ``ActionContext`` around each action of a resource, and
around each RPC request to the engine. Without it nothing is ever assumed gone,
and the reasons for waits reach only the log.

When an action ends, the guard records as leftovers the objects that were
assumed gone, and those that a lost create may have made.

The context of an RPC request ends the retries before ``rpc_response_timeout``.
Heat 18 to 27 go on with a request after its caller has stopped waiting.

The guard also obeys a stored request to retain a resource, and keeps Heat from
marking a DELETE_FAILED resource as deleted when an update keeps it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Iterator

from heat.engine.resource import Resource
from heat.engine.resources.openstack.nova import server
from heat.engine.service import EngineService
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

# The RPC requests that Heat can answer even if a service does not, and for how
# many seconds at most they retry a call to that service.
_QUERIES = (
    'describe_stack_resource',
    'describe_stack_resources',
    'list_resource_types',
    'list_stack_resources',
    'show_output',
    'show_stack',
)
_QUERY_RETRY_SECONDS = 15
# The shares of rpc_response_timeout in which an RPC request retries a call,
# and in which it waits for a reply. The rest is left for the message queue and
# for Heat's own work.
_RETRY_SHARE = 0.7
_REPLY_SHARE = 0.9


def patches() -> list[patch.Installable]:
    """Return the patches of the RPC methods and of the resources' handler."""
    patch.require(Resource, '_add_event')
    patch.require(EngineService, 'create_stack', *_QUERIES)
    # An RPC method is a public method that takes a request's context, whose
    # name Heat spells in two ways.
    rpc_methods = [
        patch.Patch(EngineService, name, _run_rpc_request)
        for name, method in vars(EngineService).items()
        if inspect.isfunction(method)
        and not name.startswith('_')
        and {'cnxt', 'cntx'} & inspect.signature(method).parameters.keys()
    ]
    return [
        *rpc_methods,
        *handler.with_filter('operations', _run_action),
        *handler.with_filter('retain', retained.skip_delete),
    ]


def _run_rpc_request(proceed: patch.Proceed) -> object:
    """Run an RPC method in a context that ends its waits before the caller's.

    A request that outlasted its caller's wait could start an operation of
    which no one knows.
    """
    outer = action_context.current()  # one RPC method may call another
    context = ActionContext()
    timeout = getattr(cfg.CONF, 'rpc_response_timeout', 60)
    retry_seconds = _RETRY_SHARE * timeout
    if proceed.func.__name__ in _QUERIES:
        retry_seconds = min(retry_seconds, _QUERY_RETRY_SECONDS)
    now = clock.now()
    context.retry_until = min(outer.retry_until, now + retry_seconds)
    context.reply_by = min(outer.reply_by, now + _REPLY_SHARE * timeout)
    with (
        action_context.entered(context),
        action_context.waiting_with(_limit_waiting_requests),
    ):
        return proceed()


@functools.cache
def _waiting_request_slots() -> threading.Semaphore:
    """Return the process's one semaphore, sized once the options are read."""
    return threading.Semaphore(max(1, opts.workers() // 2))


@contextlib.contextmanager
def _limit_waiting_requests() -> Iterator[None]:
    """Count an RPC request as waiting for a service, for a block.

    Raise ServiceUnreachable if half of the RPC threads are waiting already.
    The other half is kept for the requests that do not need that service.
    """
    if not _waiting_request_slots().acquire(blocking=False):
        raise errors.ServiceUnreachable(
            'A service is not answering, and too many requests wait for it'
        )
    try:
        yield
    finally:
        _waiting_request_slots().release()


def _run_action(resource: Resource, action: str, rest: Handler) -> Task:
    """Run an action in an ActionContext, and then record its leftovers.

    This is the ``operations`` filter of ``handler.py``.
    """
    context = ActionContext(resource, deleting=action == resource.DELETE)
    context.assumes = assumed.may_assume_for(resource)
    context.fails_if_unreadable = (
        context.deleting and assumed.needs_readable_replies(resource)
    )
    physical_id = resource.resource_id  # which the handler may clear
    is_done = False

    @contextlib.contextmanager
    def in_context() -> Iterator[None]:
        with (
            action_context.entered(context),
            _noting_requests(resource, action),
        ):
            renewal.check_revocation_early(resource.context)
            yield

    try:
        yield from waits.around_steps(rest(), in_context)
        is_done = True
    except errors.OutcomeUnknown as error:
        _record_unknown_outcome(resource, action, context, error)
        raise
    finally:
        with (
            action_context.entered(context),
            action_context.assuming_nothing(),
        ):
            assumed.record_all(resource, physical_id, context, is_done)
            unanswered.record_open_creates(resource, context)
        if _is_unrecorded_create(resource, action):
            resource_data.clear(resource, resource_data.CREATING)
    if not isinstance(resource, journaled.JournaledResource):
        _settle_earlier_creates(resource, action)


def _record_unknown_outcome(
    resource: Resource,
    action: str,
    context: ActionContext,
    error: errors.OutcomeUnknown,
) -> None:
    """Record that a lost request may have left an object behind.

    Nothing is recorded here if the context or a journal has the request.
    """
    is_recorded = (
        context.duplicates
        or context.unjournaled
        or resource_data.JOURNAL in resource.data()
    )
    if action in (resource.CREATE, resource.SNAPSHOT) and not is_recorded:
        leftovers.record(resource, record.POSSIBLY_LEFT, '', str(error))


def _settle_earlier_creates(resource: Resource, action: str) -> None:
    """Deal with what is stored about the creates of a type with no journal.

    Such a resource can still have a journal from when the plugin provided its
    type. An adopt drops that journal, as ``JournaledResource`` does. A delete
    records what an earlier create may have left.
    """
    if action == resource.ADOPT:
        resource_data.clear(resource, resource_data.JOURNAL)
    elif action == resource.DELETE:
        if resource_data.JOURNAL in resource.data():
            unanswered.follow_stored_journal(resource)
        else:
            unanswered.record_interrupted(resource)


def _is_unrecorded_create(resource: Resource, action: str) -> bool:
    """Return whether this guard must note that a create has sent a request.

    The plugin's own types have a journal for that, and on a convergence stack
    the ``resume`` guard does it. That leaves Heat's types on a legacy stack.
    """
    is_in_legacy_stack = (
        resource.id is not None and not resource.stack.convergence
    )
    return bool(
        action == resource.CREATE
        and features.is_enabled(features.CREATE_RECOVERY)
        and is_in_legacy_stack
        and resource.default_client_name
        and not isinstance(resource, PluginResource)
    )


def _noting_requests(
    resource: Resource, action: str
) -> contextlib.AbstractContextManager[None]:
    """Store CREATING before a create sends a request that is not repeatable.

    If the engine dies, the key lets a later delete report that the create may
    have left an object behind.
    """

    def note(risky: bool) -> None:
        if risky:
            database.retried(resource.data_set)(resource_data.CREATING, 'true')

    if _is_unrecorded_create(resource, action):
        return action_context.fenced_by(note)
    return contextlib.nullcontext()


@patch.around(server.Server, 'restore_prev_rsrc')
def _restore_in_context(proceed: patch.Proceed, resource: Resource) -> object:
    """Give an ActionContext to a rollback that returns a server's ports.

    Heat does that outside any action. Without a context, the session would not
    send the attach again after a connection reset, as stock Heat does.
    """
    with action_context.entered(ActionContext(resource)):
        return proceed()


@patch.around(Resource, '_persist_update_no_change')
def _keep_after_failed_delete(
    proceed: patch.Proceed, resource: Resource
) -> None:
    """Make a DELETE_FAILED resource UPDATE_COMPLETE if a template keeps it.

    For a failed resource that needs no change, Heat keeps the action and sets
    the status to COMPLETE. Heat 18 to 27 thus mark it DELETE_COMPLETE, and
    forget its object. This fix is part of ``core`` because the session's
    retries let a rollback get this far, where stock Heat's rollback fails.
    """
    if resource.state == (resource.DELETE, resource.FAILED):
        resource.action = resource.UPDATE
    proceed()
