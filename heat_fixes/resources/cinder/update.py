"""Updates of ``OS::Cinder::Volume`` that need the volume to be detached.

Heat 18 to 27 detach a volume only from its first server, leave the volume
detached after a restore, and skip a change of ``read_only`` that comes with a
resize.
"""

from __future__ import annotations

import contextlib
import functools
import json
from typing import TYPE_CHECKING, NamedTuple

from heat.engine.clients import progress

from heat_fixes import action_context, resource_data
from heat_fixes.clients import volumes
from heat_fixes.clients.recovery import resend
from heat_fixes.resources.base import PluginResource
from heat_fixes.resources.cinder.attach import Attach
from heat_fixes.resources.cinder.detach import Detach
from heat_fixes.resources.overrides import overrides
from heat_fixes.waits import Task

if TYPE_CHECKING:
    from cinderclient.v3.volumes import Volume


class _Steps(NamedTuple):
    """What Heat's ``handle_update`` returns for ``check_update_complete``.

    ``detach`` and ``attach`` come from our ``_detach_attach_progress``.
    """

    restore: progress.VolumeBackupRestoreProgress | None = None
    detach: list[Detach] | None = None
    resize: progress.VolumeResizeProgress | None = None
    access: progress.VolumeUpdateAccessModeProgress | None = None
    attach: list[Attach] | None = None


class UpdateMixin(PluginResource):
    """Detaches a volume from all its servers for an update, and reattaches."""

    def handle_update(self, *args: object, **kwargs: object) -> Task:
        """Begin Heat's update, and return a task for its remaining steps."""
        steps = _Steps(*super().handle_update(*args, **kwargs))
        attaches = steps.attach or []
        pending = self._pending_reattachments()
        for attach in attaches:
            pending.pop(attach.server_id, None)
        return self._run_steps(steps, [*attaches, *self._attaches(pending)])

    def check_update_complete(self, update: Task) -> bool:
        """Advance the update's task, and return whether it has ended."""
        try:
            next(update)
        except StopIteration:
            return True
        return False

    def _run_steps(self, steps: _Steps, attaches: list[Attach]) -> Task:
        """Detach the volume, change it, and attach it again.

        ``attaches`` starts with one for each of the detaches, in their order.
        """
        detached = 0
        try:
            for detach in steps.detach or ():
                yield from detach.run()
                detached += 1
            # Heat's check is given one step at a time, because it can report
            # the whole update complete at the end of a restore or a resize.
            for step in (
                _Steps(restore=steps.restore),
                _Steps(resize=steps.resize),
                _Steps(access=steps.access),
            ):
                while not super().check_update_complete(step):
                    why = f'Cinder is changing volume {self.resource_id}'
                    action_context.current().report_wait(why)
                    yield
        except Exception:
            # Give the servers their disk back, and report the first error.
            with contextlib.suppress(Exception):
                for attach in attaches[:detached]:
                    yield from attach.run()
            raise
        for attach in attaches:
            yield from attach.run()

    @overrides()
    def _detach_attach_progress(
        self, vol: Volume
    ) -> tuple[list[Detach], list[Attach]]:
        """Return a detach and an attach for each of the volume's servers.

        The servers are stored first, so that a resumed update can reattach.
        """
        api = volumes.VolumeApi(self.stack.clients)
        devices = {
            attachment['server_id']: attachment.get('device')
            for attachment in vol.attachments
        }
        if devices:
            stored = {**self._pending_reattachments(), **devices}
            self.data_set(resource_data.DETACHED_FROM, json.dumps(stored))
        detaches = [
            Detach(api, server_id, vol.id, may_come_back=True)
            for server_id in devices
        ]
        return detaches, self._attaches(devices)

    def _pending_reattachments(self) -> dict[str, str | None]:
        """Return the devices, by server, that a dead engine was to restore."""
        stored = self.data().get(resource_data.DETACHED_FROM, '{}')
        return json.loads(stored) if self.resumed else {}

    def _attaches(self, devices: dict[str, str | None]) -> list[Attach]:
        """Return an attach for each server, given its device name."""
        api = volumes.VolumeApi(self.stack.clients)
        return [
            Attach(
                api, server_id, self.resource_id, device, inherits=lambda: True
            )
            for server_id, device in devices.items()
        ]

    @overrides()
    def _extend_volume(self, new_size: int) -> bool:
        """Ask for the resize, and check for its effect after a lost reply."""

        def has_begun() -> bool | None:
            # Cinder sets the volume's status before it replies.
            volume = self.client().volumes.get(self.resource_id)
            if volume.status == 'extending' or volume.size >= new_size:
                return True
            return None  # the request has had no effect yet

        send = functools.partial(super()._extend_volume, new_size)
        return resend.until_settled(send, has_begun)
