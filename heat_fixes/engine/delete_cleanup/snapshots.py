"""Guard: has a stack's delete remove the images and backups of its snapshots.

Heat 26 and 27 look for a snapshot's resources in the empty template of the
delete, find none, and drop the only record of what the snapshot had made.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from heat.engine import scheduler
from heat.engine.resource import Resource
from heat.engine.stack import Stack
from heat.engine.worker import WorkerService
from oslo_log import log as logging

from heat_fixes import action_context, clock
from heat_fixes.engine import patch
from heat_fixes.follow_ups import record
from heat_fixes.resources import leftovers, stack_snapshots
from heat_fixes.text import sanitize

if TYPE_CHECKING:
    from heat.objects.snapshot import Snapshot

LOG = logging.getLogger(__name__)

_METHOD = '_delete_snapshot_resources'
# For how long the images and backups of one snapshot are waited for. They also
# get no more than half of the time that the stack has left.
_MOST_SECONDS = 600


class _Message(threading.local):
    """The check_resource message that this thread is processing."""

    abandon = False


_message = _Message()


def patches() -> list[patch.Installable]:
    """Return the guard's patches, or none for a Heat without the fault."""
    if not hasattr(WorkerService, _METHOD):
        return []
    return [
        patch.Patch(WorkerService, 'check_resource', _note_abandon),
        patch.Patch(WorkerService, _METHOD, _delete_copies),
    ]


def _note_abandon(
    proceed: patch.Proceed, worker: WorkerService, abandon: bool = False
) -> object:
    """Remember whether a delete is an abandon, which only its messages say."""
    with action_context.replaced(_message, abandon=abandon):
        return proceed()


def _delete_copies(
    proceed: patch.Proceed,
    worker: WorkerService,
    snapshot_obj: Snapshot,
    stack: Stack,
) -> None:
    """Delete a snapshot's images and backups, in place of Heat's method.

    The resources are built from the snapshot's own template. A copy that is
    kept, or whose delete fails, is recorded as left behind.
    """
    if _message.abandon:
        return
    saved = (snapshot_obj.data or {}).get('resources') or {}
    deadline = clock.now() + min(_MOST_SECONDS, stack.time_remaining() / 2)
    try:
        template = stack._template_from_snapshot_data(snapshot_obj.data)
        definition = stack.defn.clone_with_new_template(
            template, stack.identifier()
        )
        resources = stack._resources_for_defn(definition)
    except Exception:  # such as for a type that is not installed any more
        LOG.exception('Left the copies of snapshot %s', snapshot_obj.id)
        return
    for name in resources.keys() & saved.keys():
        resource = resources[name]
        why_left = stack_snapshots.why_kept(resource)
        if not why_left:
            why_left = _try_delete(resource, saved[name], deadline)
        if why_left:
            _record_left_behind(resource, saved[name], why_left)


def _try_delete(
    resource: Resource, saved: dict[str, Any], deadline: float
) -> str:
    """Delete one resource's copy, and return why that failed, or else ''.

    ``saved`` is the resource's entry in the snapshot's data.
    """
    try:
        runner = scheduler.TaskRunner(resource.delete_snapshot, saved)
        runner(timeout=max(deadline - clock.now(), 1))
    except (Exception, scheduler.Timeout) as error:
        # Heat also goes on after an error, but does not tell the user.
        return f'Its delete failed: {sanitize(error, 100)}'
    return ''


def _record_left_behind(
    resource: Resource, saved: dict[str, Any], why: str
) -> None:
    for key, kind in stack_snapshots.KINDS.items():
        if copy_id := saved.get('resource_data', {}).get(key):
            leftovers.record(resource, record.LEFT_BEHIND, copy_id, why, kind)
