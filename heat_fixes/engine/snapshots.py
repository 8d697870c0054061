"""Guard: a stack's delete removes the images and backups of its snapshots.

Heat 26 and 27 look for a snapshot's resources in the empty template of the
delete, find none, and drop the only record of what the snapshot had made.
"""

from __future__ import annotations

from typing import Any

from heat.engine import scheduler, worker
from oslo_log import log as logging

from heat_fixes import errors
from heat_fixes.clients import operation
from heat_fixes.engine.support import seam
from heat_fixes.resources import leftovers

LOG = logging.getLogger(__name__)

_METHOD = '_delete_snapshot_resources'
# Where each kind of copy is in a resource's data, and its words in a command.
_COPIES = {'snapshot_image_id': 'image', 'backup_id': 'volume backup'}
_PATIENCE_SECONDS = 600


def seams() -> list[seam.Seam]:
    if not hasattr(worker.WorkerService, _METHOD):
        return []
    return [seam.Seam(worker.WorkerService, _METHOD, _delete)]


def _delete(
    original: Any, service: Any, cnxt: Any, snapshot_obj: Any, stack: Any
) -> None:
    saved = (snapshot_obj.data or {}).get('resources') or {}
    ends = operation.now() + min(_PATIENCE_SECONDS, stack.time_remaining() / 2)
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
        try:
            runner = scheduler.TaskRunner(rsrc.delete_snapshot, saved[name])
            runner(timeout=max(ends - operation.now(), 1))
        except (Exception, scheduler.Timeout) as error:
            # Heat goes on too, but says nothing.
            for key, kind in _COPIES.items():
                if copy_id := saved[name].get('resource_data', {}).get(key):
                    why = f'Its delete failed: {errors.sanitize(error, 100)}'
                    leftovers.record(rsrc, leftovers.LEFT, copy_id, why, kind)
