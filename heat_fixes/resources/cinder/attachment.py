"""``OS::Cinder::VolumeAttachment`` and ``AWS::EC2::VolumeAttachment``.

A resource holds at most one attachment at a time: that of the volume in its
physical ID, to the server in its properties or, during a move, in its data.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from heat.engine.resources.aws.ec2 import volume as aws_volume
from heat.engine.resources.openstack.cinder import volume as cinder_volume
from heat.objects import stack as stacks
from oslo_utils import uuidutils

from heat_fixes import features, resource_data
from heat_fixes.clients import volumes
from heat_fixes.kinds import nova
from heat_fixes.kinds.kind import Kind
from heat_fixes.resources import leftovers, ownership, reconciler
from heat_fixes.resources.base import PluginResource
from heat_fixes.resources.cinder import (
    attach,
    detach,
    left_to_server,
    volume_reconciler,
)
from heat_fixes.resources.overrides import overrides


class AttachmentMixin(PluginResource):
    def handle_create(self) -> list[volume_reconciler.VolumeReconciler]:
        server_id, volume_id, device = self._wanted({})
        # A failed move may have left the volume where it was going, and this
        # replacement cannot wait for the clean-up that follows it.
        leftovers = [
            detach.Detach(self._api(), held_by, volume_id)
            for row, held_by in self._other_holders(volume_id)
            if held_by != server_id and self._replaces_failed_move(row)
        ]
        wanted = self._attach(server_id, volume_id, device)
        if self.resumed and self.resource_id:
            wanted.mark_resumed()
        return [*leftovers, wanted]

    def check_create_complete(
        self, steps: list[volume_reconciler.VolumeReconciler]
    ) -> bool:
        return reconciler.poll_in_turn(steps)

    check_update_complete = check_delete_complete = check_create_complete

    def handle_delete(self) -> list[detach.Detach]:
        """Return the detach that is to be polled, if one is needed."""
        if not features.is_enabled(features.DELETE_CLEANUP):
            return self._detaches()
        return self._detaches(
            functools.partial(left_to_server.DetachOrLeave, self)
        )

    def own_kind(self) -> Kind:
        """Return the kind of an attachment, under its server's ID."""
        server_id = self.server_id()
        if uuidutils.is_uuid_like(server_id):
            return nova.ATTACHMENT.under(server_id)
        return nova.ATTACHMENT

    def _detaches(
        self, make: Callable[..., detach.Detach] = detach.Detach
    ) -> list[detach.Detach]:
        if not self.resource_id:
            return []
        server_id = self.server_id()
        if self._is_shared(server_id, self.resource_id, successors_only=True):
            return []  # it has been taken over
        stays = self.stack.action != self.stack.DELETE
        return [make(self._api(), server_id, self.resource_id, stays)]

    def _api(self) -> volumes.VolumeApi:
        return volumes.VolumeApi(self.stack.clients)

    def server_id(self) -> str:
        """The server that has, or is about to have, the volume."""
        return (
            self.data().get(resource_data.MOVING_TO)
            or self.properties[self.INSTANCE_ID]
        )

    def _wanted(self, changes: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(
            changes.get(key, self.properties[key])
            for key in (self.INSTANCE_ID, self.VOLUME_ID, self.DEVICE)
        )

    def _attach(
        self, server_id: str, volume_id: str, device: str | None
    ) -> attach.Attach:
        def claim(ours: bool) -> None:
            if ours and server_id != self.server_id():
                self.data_set(resource_data.MOVING_TO, server_id)
            physical_id = volume_id if ours else None
            if self.resource_id != physical_id:
                self.resource_id_set(physical_id)

        # One that exists is the stack's own if its detach was left or assumed.
        was_left = leftovers.close_attachment(self, server_id, volume_id)
        return attach.Attach(
            self._api(),
            server_id,
            volume_id,
            device,
            claim,
            lambda: was_left or self._is_shared(server_id, volume_id),
        )

    def _replaces_failed_move(self, row: Any) -> bool:
        if row.name != self.name or not ownership.data(
            row, resource_data.MOVING_TO
        ):
            return False
        # A legacy update keeps what it replaces in a backup stack.
        home = stacks.Stack.get_by_id(self.context, row.stack_id)
        return self.stack.id == (home.owner_id if home.backup else home.id)

    def _other_holders(self, volume_id: str) -> list[tuple[Any, str]]:
        """The stack's other attachments of a volume, with their servers."""
        holders = []
        for row in ownership.holders(self, volume_id):
            properties = row.properties_data or {}
            server_id = (
                ownership.data(row, resource_data.MOVING_TO)
                or properties.get(CinderVolumeAttachment.INSTANCE_ID)
                or properties.get(VolumeAttachment.INSTANCE_ID)
            )
            if server_id:
                holders.append((row, server_id))
        return holders

    def _is_shared(
        self, server_id: str, volume_id: str, successors_only: bool = False
    ) -> bool:
        """A replacement and the resource it replaces can be one attachment."""
        return any(
            held_by == server_id
            and not (successors_only and row.action == self.DELETE)
            for row, held_by in self._other_holders(volume_id)
        )


class CinderVolumeAttachment(
    AttachmentMixin, cinder_volume.CinderVolumeAttachment
):
    def handle_update(
        self, json_snippet: Any, tmpl_diff: Any, prop_diff: dict[str, Any]
    ) -> list[volume_reconciler.VolumeReconciler]:
        if not prop_diff:
            return []
        server_id, volume_id, device = self._wanted(prop_diff)
        wanted = self._attach(server_id, volume_id, device)
        if self.resumed:
            wanted.mark_resumed()
            holds = self.server_id(), self.resource_id
            if holds == (server_id, volume_id) != self._wanted({})[:2]:
                return [wanted]  # the death came after the detach
        return [*self._detaches(), wanted]

    @overrides()
    @contextlib.contextmanager
    def _action_recorder(
        self, action: str, *args: Any, **kwargs: Any
    ) -> Iterator[None]:
        with super()._action_recorder(action, *args, **kwargs):
            yield
        if action == self.UPDATE:  # whose new properties are now stored
            resource_data.clear(self, resource_data.MOVING_TO)


class VolumeAttachment(AttachmentMixin, aws_volume.VolumeAttachment):
    pass


TYPES = {
    'AWS::EC2::VolumeAttachment': VolumeAttachment,
    'OS::Cinder::VolumeAttachment': CinderVolumeAttachment,
}
