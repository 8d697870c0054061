"""How a resource goes on with an action in which its engine died.

Left to itself, Heat would replace the resource or, if its object exists, call
it COMPLETE with the rest of its handler undone.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from heat.common import exception
from heat.engine import environment
from heat.engine import stack as stacks
from heat.engine.resource import Resource
from heat.engine.resources import stack_resource
from heat.engine.resources.openstack.heat import (
    remote_stack,
    software_deployment,
)
from heat.objects import stack as stack_objects
from oslo_utils import timeutils

from heat_fixes import errors, resource_data
from heat_fixes.resources.base import Handler, PluginResource
from heat_fixes.resources.recovery import unanswered
from heat_fixes.resources.recovery.journaled import JournaledResource
from heat_fixes.waits import Task

# The status reason of a resource between its takeover and its next step.
INTERRUPTED = 'The engine died; another is taking over'

# The resumed parents whose handler has yet to run.
_resumed_parents: weakref.WeakSet[Resource] = weakref.WeakSet()


def task_for(rsrc: Any, template_id: Any) -> Callable[[Any], Task] | None:
    """What to run for a resource that is due, if not Heat's own update."""
    interrupted = rsrc.status_reason == INTERRUPTED
    # Whether its last action was this traversal's. Older engines do not say.
    noted = rsrc.data().get(resource_data.TRAVERSAL)
    recent = noted == rsrc.stack.current_traversal if noted else interrupted
    # A rollback's template is also that of what the update left alone.
    reached = rsrc.current_template_id == template_id and (
        recent or rsrc.stack.action != rsrc.stack.ROLLBACK
    )
    if rsrc.action == rsrc.UPDATE and interrupted and recent:
        prepare(rsrc)
    elif reached and rsrc.action != rsrc.INIT:
        if rsrc.action == rsrc.CREATE and interrupted:
            prepare(rsrc)
            return _create
        if rsrc.action == rsrc.DELETE and rsrc.stack.action != 'ROLLBACK':
            return _create  # Heat was clearing up to try again
        if not interrupted and rsrc.status != rsrc.IN_PROGRESS:
            return _conclude
    return None


def _conclude(rsrc: Any) -> Task:
    """The action had ended, but the rest of the stack had not heard."""
    if rsrc.status == rsrc.FAILED:
        raise exception.ResourceFailure(rsrc.status_reason, rsrc, rsrc.action)
    hooks = environment.HOOK_POST_CREATE, environment.HOOK_POST_UPDATE
    while any(map(rsrc.has_hook, hooks)):
        yield


def prepare(rsrc: Any) -> None:
    """Make the resource's handler safe to run again."""
    if isinstance(rsrc, PluginResource):  # ours, which look before they act
        rsrc.resumed = True
    elif isinstance(rsrc, software_deployment.SoftwareDeployment):
        _prepare_deployment(rsrc)
    elif isinstance(rsrc, stack_resource.StackResource):
        _prepare_parent(rsrc)
    rsrc.needs_replace_failed = lambda: False


def _create(rsrc: Any) -> Task:
    if rsrc.action == rsrc.CREATE and _can_go_on(rsrc):
        rsrc.reparse()
        try:
            yield from rsrc._do_action(rsrc.CREATE)
        except exception.ResourceFailure as failure:
            if not isinstance(failure.exc, exception.ResourceInError):
                raise
        else:
            if rsrc.stack.action == rsrc.stack.CREATE:
                hook = environment.HOOK_POST_CREATE
                yield from rsrc._break_if_required(rsrc.CREATE, hook)
            return
    # As Heat's own retry does. Nothing has used an unfinished object.
    vars(rsrc).pop('resumed', None)
    vars(rsrc).pop('handle_create', None)
    if rsrc.state != (rsrc.DELETE, rsrc.COMPLETE):
        yield from rsrc._do_action(rsrc.DELETE)
    rsrc.resource_id_set(None)
    rsrc.action, rsrc.status = rsrc.INIT, rsrc.COMPLETE
    yield from rsrc.create()


def _can_go_on(rsrc: Any) -> bool:
    if isinstance(
        rsrc, JournaledResource
    ):  # an engine of 1.0.0 keeps no journal
        data = rsrc.data()
        begun = rsrc.resource_id is not None or resource_data.CREATING in data
        return resource_data.JOURNAL in data or not begun
    if rsrc.resource_id is None:
        if resource_data.CREATING in rsrc.data():
            unanswered.record_interrupted(rsrc)
            raise exception.ResourceFailure(
                errors.Blocked(unanswered.INTERRUPTED), rsrc, 'CREATE'
            )
        return True
    if isinstance(rsrc, remote_stack.RemoteStack):
        rsrc.handle_create = lambda: None
    return (
        isinstance(rsrc, PluginResource)
        or 'handle_create' in vars(rsrc)
        or isinstance(rsrc, stack_resource.StackResource)
        # Its create is a PUT, perhaps of a container that holds data.
        or rsrc.default_client_name == 'swift'
    )


def _prepare_deployment(rsrc: Any) -> None:
    """The guest must not be told twice, and may have answered meanwhile."""
    if rsrc.resource_id is None:
        return
    shown = None
    with rsrc.rpc_client().ignore_error_by_name('NotFound'):
        shown = rsrc.rpc_client().show_software_deployment(
            rsrc.context, rsrc.resource_id
        )
    if shown is None:  # Heat chooses the ID before it makes the deployment
        rsrc.resource_id_set(None)
        return
    changed = shown.get('updated_time') or shown['creation_time']
    changed = timeutils.normalize_time(timeutils.parse_isotime(changed))
    if shown['action'] == rsrc.action and _is_recent(rsrc.stack, changed):
        awaited = None if rsrc._signal_transport_none() else shown
        setattr(rsrc, f'handle_{rsrc.action.lower()}', lambda *args: awaited)


def _is_recent(stack: Any, moment: Any) -> bool:
    """Whether something happened in this operation."""
    began = stack.updated_time or stack.created_time
    return moment >= began.replace(microsecond=0)


def _prepare_parent(rsrc: Any) -> None:
    """The nested stack resumes by itself, and a request would overtake it."""
    if rsrc.resource_id is None:  # which comes only with the engine's reply
        child = stack_objects.Stack.get_by_name_and_owner_id(
            rsrc.context, rsrc.physical_resource_name(), rsrc.stack.id
        )
        if child is None:
            return
        rsrc.resource_id_set(child.id)
        if child.status == rsrc.IN_PROGRESS and not child.current_traversal:
            unstarted = stacks.Stack.load(rsrc.context, child.id)
            unstarted.thread_group_mgr = rsrc.stack.thread_group_mgr
            unstarted.converge_stack(unstarted.t, unstarted.CREATE)
    rsrc.create_with_template = lambda *args, **kwargs: None
    _resumed_parents.add(rsrc)


def after_nested_stack(resource: Resource, action: str, rest: Handler) -> Task:
    """Run a resumed parent's handler only once its nested stack is at rest."""
    if resource in _resumed_parents:
        _resumed_parents.discard(resource)
        yield from _await_child(resource)
    yield from rest()


def _await_child(rsrc: Any) -> Task:
    while True:
        try:
            action, status, reason, began = stack_objects.Stack.get_status(
                rsrc.context, rsrc.resource_id
            )
        except exception.NotFound:
            return
        if (action == rsrc.DELETE) != (rsrc.action == rsrc.DELETE):
            return
        # Another try would pass over what had failed.
        if status == rsrc.FAILED and began and _is_recent(rsrc.stack, began):
            raise exception.ResourceFailure(reason, rsrc, action=action)
        if status != rsrc.IN_PROGRESS:
            return
        yield
