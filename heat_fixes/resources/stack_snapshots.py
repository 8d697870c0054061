"""Deletes the image or backup of a stack's snapshot that has not finished.

Heat 18 to 27 give a snapshot the IDs of its copies only as it finishes. Until
then each is only in its resource's data, and goes unrecorded with that.
"""

from __future__ import annotations

import contextlib
from typing import Any

from heat_fixes import action_context, features, resource_data
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import proof
from heat_fixes.follow_ups import record, store
from heat_fixes.kinds import cinder, glance
from heat_fixes.resources import leftovers
from heat_fixes.resources.base import PluginResource
from heat_fixes.resources.overrides import overrides
from heat_fixes.waits import Task

# By the key under which Heat has the last copy in a resource's data.
KINDS = {'snapshot_image_id': glance.IMAGE, 'backup_id': cinder.BACKUP}


def why_kept(rsrc: Any) -> str:
    """Why the copies of a resource outlive its stack, or '' if they do not.

    Heat makes no last copy of a failed resource whose policy is Snapshot, so
    an earlier copy may be all that remains of its data.
    """
    return {
        rsrc.t.RETAIN: 'Its resource is retained',
        rsrc.t.SNAPSHOT: 'The deletion policy of its resource is Snapshot',
    }.get(rsrc.t.deletion_policy(), '')


class StackSnapshotMixin(PluginResource):
    _was_being_copied = False
    _unfinished_copies: dict[str, str] = {}  # which go with this delete

    @overrides(features.DELETE_CLEANUP)
    def handle_snapshot(self) -> Any:
        self._record_lost_copy()
        self.data_set(resource_data.COPYING, 'true')
        try:
            return super().handle_snapshot()
        finally:
            resource_data.clear(self, resource_data.COPYING)

    def _record_lost_copy(self) -> None:
        if resource_data.COPYING in self.data():
            why = 'The engine died as it asked for an image or a backup of it'
            leftovers.record(self, record.POSSIBLY_LEFT, '', why)

    @overrides(features.DELETE_CLEANUP)
    def handle_delete_snapshot(self, snapshot: Any) -> Any:
        """So that the resource names only a copy that is yet to be deleted."""
        deleting = super().handle_delete_snapshot(snapshot)
        for key, copy_id in self._copies().items():
            if snapshot['resource_data'].get(key) == copy_id:
                self.data_delete(key)
        return deleting

    def _copies(self) -> dict[str, str]:
        return {key: self.data()[key] for key in KINDS.keys() & self.data()}

    @overrides()
    def delete(self) -> Task:
        self._record_lost_copy()
        # An older copy may be one that an abandon has kept.
        self._was_being_copied = (
            self.action == self.SNAPSHOT
            and features.is_enabled(features.DELETE_CLEANUP)
        )
        if (why := why_kept(self)) and self.status != self.COMPLETE:
            for key, copy_id in self._going_with_stack().items():
                leftovers.record(
                    self, record.LEFT_BEHIND, copy_id, why, KINDS[key]
                )
        yield from super().delete()

    def _going_with_stack(self) -> dict[str, str]:
        if not self._was_being_copied or self.abandon_in_progress:
            return {}
        self._data = None  # the snapshot's worker may have written since
        root = leftovers.root_of(self.stack)
        return self._copies() if root.action == root.DELETE else {}

    def before_action(self, action: str) -> None:
        """Record each unfinished copy that is to go with the resource."""
        takes_copies = action == self.DELETE and not why_kept(self)
        self._unfinished_copies = (
            self._going_with_stack() if takes_copies else {}
        )
        for key, copy_id in self._unfinished_copies.items():
            leftovers.record(
                self,
                record.LEFT_BEHIND,
                copy_id,
                'It is of a snapshot that had not finished',
                KINDS[key],
                record.DELETE,
                store.new_id(copy_id),
                quietly=True,
                is_copy=True,
            )
        super().before_action(action)

    def after_action(self, action: str) -> Task:
        """Delete those copies, last, as Cinder keeps a backup being made."""
        yield from super().after_action(action)
        for key, copy_id in self._unfinished_copies.items():
            left = store.get(store.new_id(copy_id))
            if left and self._delete_copy(key, copy_id):
                store.put(left.closed('It has gone'))

    def _delete_copy(self, key: str, copy_id: str) -> bool:
        with (
            contextlib.suppress(*proof.SEARCH_ERRORS),
            action_context.without_retries(),
        ):
            reply = cloud.of(self).request('DELETE', KINDS[key], copy_id)
            return reply.ok or reply.status_code == 404
        return False
