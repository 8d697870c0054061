"""The types ``OS::Cinder::VolumeAttachment`` and its ``AWS::EC2`` sibling.

A resource holds at most one attachment at a time. The attachment's volume is
the resource's physical ID. Its server is in the resource's properties or,
while an update moves the volume to another server, in the resource's data.

Heat 18 to 27 lose track of an attachment after a lost reply or in the middle
of a move. These types record an attachment before they ask for it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from heat.engine.resources.aws.ec2 import volume as aws_volume
from heat.engine.resources.openstack.cinder import volume as cinder_volume
from heat.engine.rsrc_defn import ResourceDefinition
from heat.objects import stack as stack_objects
from heat.objects.resource import Resource as ResourceRow
from oslo_utils import uuidutils

from heat_fixes import features, resource_data
from heat_fixes.clients import volumes
from heat_fixes.kinds import nova
from heat_fixes.kinds.kind import Kind
from heat_fixes.resources import leftovers, ownership, reconciler
from heat_fixes.resources.cinder import left_to_server, messages
from heat_fixes.resources.cinder.attach import Attach
from heat_fixes.resources.cinder.detach import Detach
from heat_fixes.resources.cinder.volume_reconciler import VolumeReconciler
from heat_fixes.resources.overrides import overrides


class Target(NamedTuple):
    """The attachment that a resource's properties ask for."""

    server_id: str
    volume_id: str
    device: str | None


class AttachmentMixin(messages.QuotesCinder):
    """The create and the delete of both attachment types.

    Each handler returns a list of reconcilers, which its check polls in turn.
    ``attach.py`` and ``detach.py`` list the faults of Heat's own handlers.
    """

    def handle_create(self) -> list[VolumeReconciler]:
        """Return the attach, after any detach that must come first."""
        target = self.target({})
        # This resource may replace one whose move failed, and left the volume
        # on another server. Heat deletes that resource only after this create.
        detaches = [
            Detach(self._volume_api(), server_id, target.volume_id)
            for row, server_id in self._other_attachments(target.volume_id)
            if server_id != target.server_id
            and self._replaces_failed_move(row)
        ]
        attach = self.prepare_attach(target)
        if self.resumed and self.resource_id:
            attach.mark_resumed()
        return [*detaches, attach]

    def handle_delete(self) -> list[Detach]:
        """Return the detach that is to be polled, if one is needed."""
        if not features.is_enabled(features.DELETE_CLEANUP):
            return self.prepare_detaches()
        return self.prepare_detaches(
            functools.partial(left_to_server.DetachOrLeave, self)
        )

    def check_create_complete(self, steps: list[VolumeReconciler]) -> bool:
        """Poll a handler's reconcilers, and return whether all are done."""
        return reconciler.poll_in_turn(steps)

    check_update_complete = check_delete_complete = check_create_complete

    def own_kind(self) -> Kind:
        """Return the kind of an attachment, under its server's ID."""
        server_id = self.server_id()
        if uuidutils.is_uuid_like(server_id):
            return nova.ATTACHMENT.under(server_id)
        return nova.ATTACHMENT

    def server_id(self) -> str:
        """Return the server that has the volume, or is about to have it."""
        return (
            self.data().get(resource_data.MOVING_TO)
            or self.properties[self.INSTANCE_ID]
        )

    def target(self, changes: dict[str, Any]) -> Target:
        """Return what the properties ask for, with an update's changes."""
        server_id, volume_id, device = (
            changes.get(key, self.properties[key])
            for key in (self.INSTANCE_ID, self.VOLUME_ID, self.DEVICE)
        )
        return Target(server_id, volume_id, device)

    def prepare_attach(self, target: Target) -> Attach:
        """Return an attach that keeps the resource's record of it current."""
        server_id, volume_id, device = target

        def claim(is_ours: bool) -> None:
            if is_ours and server_id != self.server_id():
                self.data_set(resource_data.MOVING_TO, server_id)
            physical_id = volume_id if is_ours else None
            if self.resource_id != physical_id:
                self.resource_id_set(physical_id)

        # An attachment that exists already is the stack's own if an earlier
        # detach was left to the server's delete, or was only assumed.
        was_leftover = leftovers.close_attachment(self, server_id, volume_id)

        def inherits() -> bool:
            return was_leftover or self._is_shared(server_id, volume_id)

        return Attach(
            self._volume_api(), server_id, volume_id, device, claim, inherits
        )

    def prepare_detaches(
        self, make_detach: Callable[..., Detach] = Detach
    ) -> list[Detach]:
        """Return a list with the one detach of the resource's attachment.

        The list is empty if the resource has no attachment, or if a
        replacement has taken the attachment over.
        """
        if not self.resource_id:
            return []
        server_id, volume_id = self.server_id(), self.resource_id
        if self._is_shared(server_id, volume_id, successors_only=True):
            return []
        may_come_back = self.stack.action != self.stack.DELETE
        api = self._volume_api()
        return [make_detach(api, server_id, volume_id, may_come_back)]

    def _volume_api(self) -> volumes.VolumeApi:
        return volumes.VolumeApi(self.stack.clients)

    def _replaces_failed_move(self, row: ResourceRow) -> bool:
        """Return whether a row is an older version that failed in a move."""
        if row.name != self.name:
            return False
        if not ownership.row_data(row, resource_data.MOVING_TO):
            return False
        # A legacy update keeps the resources it replaces in a backup stack.
        stack = stack_objects.Stack.get_by_id(self.context, row.stack_id)
        return self.stack.id == (stack.owner_id if stack.backup else stack.id)

    def _other_attachments(
        self, volume_id: str
    ) -> list[tuple[ResourceRow, str]]:
        """Return the stack's other attachments of a volume, with each server.

        The volume's own resource has the same physical ID, but has no server.
        """
        attachments = []
        for row in ownership.holders(self, volume_id):
            properties = row.properties_data or {}
            server_id = (
                ownership.row_data(row, resource_data.MOVING_TO)
                or properties.get(CinderVolumeAttachment.INSTANCE_ID)
                or properties.get(VolumeAttachment.INSTANCE_ID)
            )
            if server_id:
                attachments.append((row, server_id))
        return attachments

    def _is_shared(
        self, server_id: str, volume_id: str, successors_only: bool = False
    ) -> bool:
        """Return whether another resource holds the same attachment.

        A replacement and the resource that it replaces can do so. With
        ``successors_only``, a resource whose delete has begun does not count.
        """
        return any(
            other_server_id == server_id
            and not (successors_only and row.action == self.DELETE)
            for row, other_server_id in self._other_attachments(volume_id)
        )


class CinderVolumeAttachment(
    AttachmentMixin, cinder_volume.CinderVolumeAttachment
):
    """The plugin's ``OS::Cinder::VolumeAttachment``."""

    def handle_update(
        self,
        json_snippet: ResourceDefinition,
        tmpl_diff: ResourceDefinition.Diff,
        prop_diff: dict[str, Any],
    ) -> list[VolumeReconciler]:
        """Return the old attachment's detach, and the new one's attach."""
        if not prop_diff:
            return []
        target = self.target(prop_diff)
        attach = self.prepare_attach(target)
        if self.resumed:
            attach.mark_resumed()
            if self._has_moved_to(target):  # the engine died after the detach
                return [attach]
        return [*self.prepare_detaches(), attach]

    def _has_moved_to(self, new: Target) -> bool:
        """Return whether the resource records its new server and volume.

        If only the device changes, the record cannot tell old from new.
        """
        recorded = self.server_id(), self.resource_id
        if recorded != (new.server_id, new.volume_id):
            return False
        old = self.target({})
        return recorded != (old.server_id, old.volume_id)

    @overrides()
    @contextlib.contextmanager
    def _action_recorder(
        self, action: str, *args: object, **kwargs: object
    ) -> Iterator[None]:
        """Forget a move's server once Heat has stored the new properties."""
        with super()._action_recorder(action, *args, **kwargs):
            yield
        if action == self.UPDATE:
            resource_data.clear(self, resource_data.MOVING_TO)


class VolumeAttachment(AttachmentMixin, aws_volume.VolumeAttachment):
    """The plugin's ``AWS::EC2::VolumeAttachment``."""


TYPES = {
    'AWS::EC2::VolumeAttachment': VolumeAttachment,
    'OS::Cinder::VolumeAttachment': CinderVolumeAttachment,
}
