"""Says how a resource goes on with an action in which its engine died.

Left to itself, Heat would replace such a resource. If the resource's object
exists, Heat might instead call it COMPLETE with part of its handler undone.

For a type of Heat's own, this module replaces methods on the one resource
instance, which lives only as long as the message that resumes it.
"""

from __future__ import annotations

import datetime
import weakref
from collections.abc import Callable

from heat.common import exception
from heat.engine import environment
from heat.engine.resource import Resource
from heat.engine.resources import stack_resource
from heat.engine.resources.openstack.heat import (
    remote_stack,
    software_deployment,
)
from heat.engine.stack import Stack
from heat.objects import stack as stack_objects
from oslo_utils import timeutils

from heat_fixes import errors, resource_data
from heat_fixes.resources.base import Handler, PluginResource
from heat_fixes.resources.recovery import unanswered
from heat_fixes.resources.recovery.journaled import JournaledResource
from heat_fixes.waits import Task

# The status reason of a resource between its takeover and its next step.
INTERRUPTED = 'The engine died; another is taking over'

# The resumed parents of nested stacks whose handler has yet to run.
_resumed_parents: weakref.WeakSet[Resource] = weakref.WeakSet()


def task_for(
    resource: Resource, template_id: int
) -> Callable[[Resource], Task] | None:
    """Return the task that continues a create or update after a takeover.

    Return None if Heat's own create or update is to run. A resource whose
    handler will run a second time is also prepared for that. ``template_id``
    is the traversal's template.
    """
    stack = resource.stack
    is_interrupted = resource.status_reason == INTERRUPTED
    is_rollback = stack.action == stack.ROLLBACK
    # Whether the resource's last action belongs to this traversal. An engine
    # of an older release does not store the traversal.
    if last_traversal := resource.data().get(resource_data.TRAVERSAL):
        is_this_traversals = last_traversal == stack.current_traversal
    else:
        is_this_traversals = is_interrupted

    if (
        resource.action == resource.UPDATE
        and is_interrupted
        and is_this_traversals
    ):
        prepare(resource)
        return None

    # In a rollback the template alone proves nothing, because a resource that
    # the update never reached has the rollback's template too.
    was_reached = resource.current_template_id == template_id and (
        is_this_traversals or not is_rollback
    )
    if not was_reached or resource.action == resource.INIT:
        return None
    if resource.action == resource.CREATE and is_interrupted:
        prepare(resource)
        return _finish_create
    if resource.action == resource.DELETE and not is_rollback:
        return _finish_create  # Heat was deleting a failed object, to retry
    if not is_interrupted and resource.status != resource.IN_PROGRESS:
        return _repeat_result
    return None


def prepare(resource: Resource) -> None:
    """Make a resource's handler safe to run again."""
    if isinstance(resource, PluginResource):
        resource.resumed = True  # its handlers read the cloud before they act
    elif isinstance(resource, software_deployment.SoftwareDeployment):
        _prepare_deployment(resource)
    elif isinstance(resource, stack_resource.StackResource):
        _prepare_parent(resource)
    # The takeover has marked the resource FAILED, for which Heat replaces it.
    resource.needs_replace_failed = lambda: False


def _repeat_result(resource: Resource) -> Task:
    """End as an action did that had finished, but had not been propagated."""
    if resource.status == resource.FAILED:
        raise exception.ResourceFailure(
            resource.status_reason, resource, resource.action
        )
    hooks = environment.HOOK_POST_CREATE, environment.HOOK_POST_UPDATE
    while any(resource.has_hook(hook) for hook in hooks):
        yield


def _finish_create(resource: Resource) -> Task:
    """Continue an interrupted create, or else create the object again."""
    if resource.action == resource.CREATE and _can_continue_create(resource):
        resource.reparse()
        try:
            yield from resource._do_action(resource.CREATE)
        except exception.ResourceFailure as failure:
            # Heat, too, tries again if the object has ended in ERROR.
            if not isinstance(failure.exc, exception.ResourceInError):
                raise
        else:
            if resource.stack.action == resource.stack.CREATE:
                yield from resource._break_if_required(
                    resource.CREATE, environment.HOOK_POST_CREATE
                )
            return
    yield from _create_again(resource)


def _create_again(resource: Resource) -> Task:
    """Delete an unfinished object and create another, as Heat's retry does.

    Nothing can have used an object whose create never finished.
    """
    # The new create is an ordinary one, so undo what prepared for a resume.
    vars(resource).pop('resumed', None)
    vars(resource).pop('handle_create', None)
    if resource.state != (resource.DELETE, resource.COMPLETE):
        yield from resource._do_action(resource.DELETE)
    resource.resource_id_set(None)
    resource.action = resource.INIT
    resource.status = resource.COMPLETE
    yield from resource.create()


def _can_continue_create(resource: Resource) -> bool:
    """Return whether a create's handler can run again without a duplicate.

    Raise ResourceFailure if a request may have created an object that cannot
    be found.
    """
    if isinstance(resource, JournaledResource):
        data = resource.data()
        has_begun = (
            resource.resource_id is not None or resource_data.CREATING in data
        )
        # An engine of release 1.0.0 begins a create without a journal.
        return resource_data.JOURNAL in data or not has_begun
    if resource.resource_id is None:
        if resource_data.CREATING in resource.data():
            unanswered.record_interrupted(resource)
            raise exception.ResourceFailure(
                errors.Blocked(unanswered.INTERRUPTED), resource, 'CREATE'
            )
        return True  # no request has been sent
    if isinstance(resource, remote_stack.RemoteStack):
        resource.handle_create = lambda: None  # only wait for the other stack
    return (
        isinstance(resource, PluginResource)
        # The handler has been replaced with one that sends nothing.
        or 'handle_create' in vars(resource)
        or isinstance(resource, stack_resource.StackResource)
        # Swift's create is a PUT, which can be repeated. A delete could remove
        # a container that holds data.
        or resource.default_client_name == 'swift'
    )


def _prepare_deployment(
    resource: software_deployment.SoftwareDeployment,
) -> None:
    """Have a deployment that was sent to its guest only wait for the answer.

    The guest must not be told twice, and may have answered meanwhile.
    """
    if resource.resource_id is None:
        return
    deployment = None
    with resource.rpc_client().ignore_error_by_name('NotFound'):
        deployment = resource.rpc_client().show_software_deployment(
            resource.context, resource.resource_id
        )
    if deployment is None:  # Heat stores the ID before it makes the deployment
        resource.resource_id_set(None)
        return
    timestamp = deployment.get('updated_time') or deployment['creation_time']
    changed_at = timeutils.normalize_time(timeutils.parse_isotime(timestamp))
    is_same_action = deployment['action'] == resource.action
    if is_same_action and _is_in_this_operation(resource.stack, changed_at):
        # Heat's handler returns the deployment if there is a signal to await.
        result = None if resource._signal_transport_none() else deployment
        handler_name = f'handle_{resource.action.lower()}'
        setattr(resource, handler_name, lambda *args: result)


def _is_in_this_operation(stack: Stack, moment: datetime.datetime) -> bool:
    """Return whether a moment is not before the stack's operation began."""
    began = stack.updated_time or stack.created_time
    return moment >= began.replace(microsecond=0)


def _prepare_parent(resource: stack_resource.StackResource) -> None:
    """Keep a parent from creating its nested stack a second time.

    The nested stack is resumed separately, and a new request from the parent
    would overtake its traversal. ``after_nested_stack`` therefore holds the
    parent's handler back.
    """
    # A parent learns its nested stack's ID only from the engine's reply.
    if resource.resource_id is None:
        child = stack_objects.Stack.get_by_name_and_owner_id(
            resource.context,
            resource.physical_resource_name(),
            resource.stack.id,
        )
        if child is None:
            return
        resource.resource_id_set(child.id)
        if (
            child.status == resource.IN_PROGRESS
            and not child.current_traversal
        ):
            # The nested stack was stored, but has no traversal to resume.
            unstarted = Stack.load(resource.context, child.id)
            unstarted.thread_group_mgr = resource.stack.thread_group_mgr
            unstarted.converge_stack(unstarted.t, unstarted.CREATE)
    resource.create_with_template = lambda *args, **kwargs: None
    _resumed_parents.add(resource)


def after_nested_stack(resource: Resource, action: str, rest: Handler) -> Task:
    """Run a resumed parent's handler only once its nested stack has finished.

    This is the ``resume`` filter of ``handler.py``.
    """
    if resource in _resumed_parents:
        _resumed_parents.discard(resource)
        yield from _wait_for_nested_stack(resource)
    yield from rest()


def _wait_for_nested_stack(parent: stack_resource.StackResource) -> Task:
    """Wait while a nested stack is doing what its parent had asked for.

    Raise ResourceFailure if the nested stack has failed in this operation.
    """
    while True:
        try:
            action, status, reason, began = stack_objects.Stack.get_status(
                parent.context, parent.resource_id
            )
        except exception.NotFound:
            return
        child_is_deleting = action == parent.DELETE
        parent_is_deleting = parent.action == parent.DELETE
        if child_is_deleting != parent_is_deleting:
            return  # the parent's request has not reached the nested stack
        # The parent's handler would try again, and so hide the failure.
        if (
            status == parent.FAILED
            and began
            and _is_in_this_operation(parent.stack, began)
        ):
            raise exception.ResourceFailure(reason, parent, action=action)
        if status != parent.IN_PROGRESS:
            return
        yield
