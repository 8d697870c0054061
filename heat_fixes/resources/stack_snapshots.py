"""Deletes the image or backup of a stack snapshot that has not finished.

A stack snapshot makes a "copy" of each resource: an image of a server, or a
backup of a volume. Heat 18 to 27 store the IDs of the copies in the snapshot
only when it finishes. Until then each ID is only in its resource's data, so a
delete of the stack loses the ID and leaks the copy.
"""

from __future__ import annotations

import contextlib
from typing import Any

from heat.engine.resource import Resource

from heat_fixes import action_context, features, resource_data
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import proof
from heat_fixes.follow_ups import record, store
from heat_fixes.kinds import cinder, glance
from heat_fixes.resources import leftovers
from heat_fixes.resources.base import PluginResource
from heat_fixes.resources.overrides import overrides
from heat_fixes.waits import Task

# The kinds of copy, by the key of the resource data in which Heat stores the
# ID of a resource's latest copy.
KINDS = {'snapshot_image_id': glance.IMAGE, 'backup_id': cinder.BACKUP}


def why_kept(resource: Resource) -> str:
    """Return why a resource's copies outlive its stack, or '' if they do not.

    Heat makes no final copy of a failed resource whose deletion policy is
    Snapshot, so an earlier copy may be all that remains of its data.
    """
    policy = resource.t.deletion_policy()
    if policy == resource.t.RETAIN:
        return 'Its resource is retained'
    if policy == resource.t.SNAPSHOT:
        return 'The deletion policy of its resource is Snapshot'
    return ''


class StackSnapshotMixin(PluginResource):
    """Deletes or records an unfinished snapshot's copy with its resource."""

    # Whether the resource's last action before its delete was a snapshot.
    _was_being_copied = False
    # The IDs of the copies that the current delete is to remove, by key.
    _unfinished_copies: dict[str, str] = {}

    @overrides(features.DELETE_CLEANUP)
    def handle_snapshot(self) -> str:
        """Ask for a copy, with a flag stored until the service has replied.

        If the engine dies meanwhile, the flag shows that a copy may exist.
        """
        self._record_lost_copy()
        self.data_set(resource_data.COPYING, 'true')
        try:
            return super().handle_snapshot()
        finally:
            resource_data.clear(self, resource_data.COPYING)

    @overrides(features.DELETE_CLEANUP)
    def handle_delete_snapshot(self, snapshot: dict[str, Any]) -> str | None:
        """Delete a snapshot's copy, and drop its ID from the resource's data.

        The data then names only a copy that is yet to be deleted.
        """
        deleting = super().handle_delete_snapshot(snapshot)
        for key, copy_id in self._latest_copies().items():
            if snapshot['resource_data'].get(key) == copy_id:
                self.data_delete(key)
        return deleting

    @overrides()
    def delete(self) -> Task:
        """Record the unfinished copies that are to be kept, then delete."""
        self._record_lost_copy()
        # After any other action, the copy in the resource's data may be an
        # older one that an abandon has kept.
        self._was_being_copied = (
            self.action == self.SNAPSHOT
            and features.is_enabled(features.DELETE_CLEANUP)
        )
        why = why_kept(self)
        if why and self.status != self.COMPLETE:
            for key, copy_id in self._copies_of_deleted_stack().items():
                leftovers.record(
                    self, record.LEFT_BEHIND, copy_id, why, KINDS[key]
                )
        yield from super().delete()

    def before_action(self, action: str) -> None:
        """Store a follow-up for each copy that is to go with the resource.

        The follow-up deletes the copy later, if ``after_action`` cannot.
        """
        if action == self.DELETE and not why_kept(self):
            self._unfinished_copies = self._copies_of_deleted_stack()
        else:
            self._unfinished_copies = {}
        for key, copy_id in self._unfinished_copies.items():
            leftovers.record(
                self,
                record.LEFT_BEHIND,
                copy_id,
                'It is of a snapshot that had not finished',
                kind=KINDS[key],
                goal=record.DELETE,
                record_id=store.new_id(copy_id),
                quietly=True,
                is_copy=True,
            )
        super().before_action(action)

    def after_action(self, action: str) -> Task:
        """Delete the unfinished copies, and close their follow-ups.

        This comes last because Cinder does not delete a backup that is still
        being made.
        """
        yield from super().after_action(action)
        for key, copy_id in self._unfinished_copies.items():
            leftover = store.get(store.new_id(copy_id))
            if leftover and self._delete_copy(key, copy_id):
                store.put(leftover.closed('It has gone'))

    def _record_lost_copy(self) -> None:
        """Record that a copy may exist, if its request was never answered."""
        if resource_data.COPYING in self.data():
            why = 'The engine died as it asked for an image or a backup of it'
            leftovers.record(self, record.POSSIBLY_LEFT, '', why)

    def _latest_copies(self) -> dict[str, str]:
        """Return the IDs of the copies in the resource's data, by key."""
        return {key: self.data()[key] for key in KINDS.keys() & self.data()}

    def _copies_of_deleted_stack(self) -> dict[str, str]:
        """Return the latest copies, if the stack's delete follows a snapshot.

        An abandon keeps the copies. So does an update that deletes only this
        resource, since the snapshot is still there.
        """
        if not self._was_being_copied or self.abandon_in_progress:
            return {}
        self._data = None  # the snapshot's worker may have written since
        root = leftovers.root_of(self.stack)
        return self._latest_copies() if root.action == root.DELETE else {}

    def _delete_copy(self, key: str, copy_id: str) -> bool:
        """Send one DELETE, and return whether it succeeded or got a 404."""
        with (
            contextlib.suppress(*proof.SEARCH_ERRORS),
            action_context.without_retries(),
        ):
            response = cloud.of(self).request('DELETE', KINDS[key], copy_id)
            return response.ok or response.status_code == 404
        return False
