"""Guard: a stack's delete removes the images and backups of its snapshots.

Heat 26 and 27 look for a snapshot's resources in the empty template of the
delete, find none, and drop the only record of what the snapshot had made.
"""

import threading
from typing import Any

from heat.engine import scheduler, worker
from oslo_log import log as logging

from heat_fixes import action_context, clock
from heat_fixes.engine import patch
from heat_fixes.follow_ups import record
from heat_fixes.resources import leftovers, stack_snapshots
from heat_fixes.text import sanitize

LOG = logging.getLogger(__name__)

_METHOD = '_delete_snapshot_resources'
_PATIENCE_SECONDS = 600


class _Message(threading.local):
    abandon = False


_message = _Message()


def patches() -> list[patch.Installable]:
    if not hasattr(worker.WorkerService, _METHOD):
        return []
    return [
        patch.Patch(worker.WorkerService, 'check_resource', _check),
        patch.Patch(worker.WorkerService, _METHOD, _delete),
    ]


def _check(proceed: patch.Proceed, service: Any, abandon: bool = False) -> Any:
    """Only the message says that a delete is an abandon."""
    with action_context.replaced(_message, abandon=abandon):
        return proceed()


def _delete(
    proceed: patch.Proceed, service: Any, snapshot_obj: Any, stack: Any
) -> None:
    if _message.abandon:
        return
    saved = (snapshot_obj.data or {}).get('resources') or {}
    ends = clock.now() + min(_PATIENCE_SECONDS, stack.time_remaining() / 2)
    try:
        template = stack._template_from_snapshot_data(snapshot_obj.data)
        definition = stack.defn.clone_with_new_template(
            template, stack.identifier()
        )
        resources = stack._resources_for_defn(definition)
    except Exception:  # such as a type that is no longer installed
        LOG.exception('Left the copies of snapshot %s', snapshot_obj.id)
        return
    for name in resources.keys() & saved.keys():
        rsrc = resources[name]
        if not (why := stack_snapshots.why_kept(rsrc)):
            try:
                task = scheduler.TaskRunner(rsrc.delete_snapshot, saved[name])
                task(timeout=max(ends - clock.now(), 1))
                continue
            except (Exception, scheduler.Timeout) as error:
                # Heat goes on too, but says nothing.
                why = f'Its delete failed: {sanitize(error, 100)}'
        for key, kind in stack_snapshots.KINDS.items():
            if copy_id := saved[name].get('resource_data', {}).get(key):
                leftovers.record(rsrc, record.LEFT_BEHIND, copy_id, why, kind)
