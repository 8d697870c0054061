"""Updates an ``OS::Cinder::Volume`` in place, detaching it where needed.

Heat 18 to 27 detach a volume only from its first server, leave the volume
detached after a restore, and skip a change of ``read_only`` that comes with a
resize.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from heat.common import exception
from heat.engine.clients import progress
from heat.engine.rsrc_defn import ResourceDefinition

from heat_fixes import action_context, errors, resource_data, waits
from heat_fixes.clients import volumes
from heat_fixes.resources import ownership
from heat_fixes.resources.cinder import change, messages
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


class _FailsOnlyTheStack(errors.Blocked):
    """An update has failed, but its resource is not to be marked FAILED."""


class UpdateMixin(messages.QuotesCinder):
    """Detaches a volume from all its servers for an update, and reattaches."""

    def handle_update(
        self,
        json_snippet: ResourceDefinition,
        tmpl_diff: ResourceDefinition.Diff,
        prop_diff: dict[str, Any],
    ) -> Task:
        """Begin Heat's update, and return a task for its remaining steps."""
        changes = dict(prop_diff)
        # Heat would send the retype at once, and never look at its result.
        if new_type := changes.get(self.VOLUME_TYPE):
            del changes[self.VOLUME_TYPE]
        self._new_policy = json_snippet.deletion_policy()
        steps = _Steps(
            *super().handle_update(json_snippet, tmpl_diff, changes)
        )
        attaches = steps.attach or []
        pending = self._pending_reattachments()
        for attach in attaches:
            pending.pop(attach.server_id, None)
        attaches = [*attaches, *self._attaches(pending)]
        return self._run_steps(steps, new_type, attaches)

    def check_update_complete(self, update: Task) -> bool:
        """Advance the update's task, and return whether it has ended."""
        return waits.advance(update)

    def _run_steps(
        self, steps: _Steps, new_type: str | None, attaches: list[Attach]
    ) -> Task:
        """Retype the volume, detach it, change it, and attach it again."""
        api = volumes.VolumeApi(self.stack.clients)
        detaches = list(steps.detach or ())  # those that are not yet complete
        try:
            if new_type:
                yield from self._run_change(
                    change.Retype(api, self.resource_id, new_type)
                )
            while detaches:
                yield from detaches[0].run()
                del detaches[0]
            if steps.restore:
                self.backup_in_use = steps.restore.backup_id
                yield from self._run_in_heat(_Steps(restore=steps.restore))
            if steps.resize:
                resize = change.Resize(
                    api,
                    self.resource_id,
                    steps.resize.size,
                    self._ready_to_extend_volume,
                )
                yield from self._run_change(resize)
            yield from self._run_in_heat(_Steps(access=steps.access))
        except Exception:
            # Give the servers their disk back, and report the first error.
            still_attached = {detach.server_id for detach in detaches}
            with contextlib.suppress(Exception):
                for attach in attaches:
                    if attach.server_id not in still_attached:
                        yield from attach.run()
            raise
        for attach in attaches:
            yield from attach.run()

    def _run_change(self, volume_change: change.Change) -> Task:
        """Retype or resize the volume, and choose how to report a drop.

        Stock Heat completes a change that Cinder drops. Failing it instead
        could lose a disk in three cases:

        * A scaling group deletes its FAILED members. An event reports the
          drop, and the update goes on.
        * A failed update may never apply its new deletion policies. If this
          volume's policy changes, an event reports the drop too.
        * Stock Heat makes no final backup of a FAILED volume. With the policy
          Snapshot, the stack fails and the resource stays COMPLETE.
        """
        try:
            yield from volume_change.run()
        except change.Dropped as error:
            policy = self.t.deletion_policy()
            if policy != self._new_policy or ownership.is_in_a_scaling_group(
                self
            ):
                text = self.quote_cinder(str(error))
                action_context.current().report(text)
            elif policy == self.t.SNAPSHOT:
                raise _FailsOnlyTheStack(str(error)) from error
            else:
                raise

    @overrides()
    @contextlib.contextmanager
    def _action_recorder(
        self, action: str, *args: object, **kwargs: object
    ) -> Iterator[None]:
        """Have Heat leave the resource COMPLETE after ``_FailsOnlyTheStack``.

        Heat does that for the errors in ``args``, which it calls expected.
        """
        if action == self.UPDATE:
            args = ((*args, _FailsOnlyTheStack),)
        try:
            with super()._action_recorder(action, *args, **kwargs):
                yield
        except _FailsOnlyTheStack as error:
            self._add_event(action, self.FAILED, str(error))
            raise exception.ResourceFailure(error, self, action) from error

    def _run_in_heat(self, step: _Steps) -> Task:
        """Have Heat's own check run one step.

        It is given only one, because it can report the whole update complete
        at the end of a restore.
        """
        while not super().check_update_complete(step):
            yield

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
