"""Updates of ``OS::Cinder::Volume`` that need the volume detached.

Heat 18 to 27 detach only a volume's first server, leave it detached after a
restore, and skip a change of ``read_only`` that comes with a resize.
"""

from __future__ import annotations

import contextlib
import functools
import json
from typing import Any, NamedTuple

from heat_fixes import action_context, resource_data
from heat_fixes.clients import volumes
from heat_fixes.clients.recovery import resend
from heat_fixes.resources.base import PluginResource
from heat_fixes.resources.cinder import attach, detach
from heat_fixes.resources.overrides import overrides
from heat_fixes.waits import Task


class _Steps(NamedTuple):
    """What Heat's ``check_update_complete`` takes."""

    restore: Any = None
    detach: Any = None
    resize: Any = None
    access: Any = None
    attach: Any = None


class UpdateMixin(PluginResource):
    @overrides()
    def _detach_attach_progress(self, vol: Any) -> tuple[Any, Any]:
        api = volumes.VolumeApi(self.stack.clients)
        places = {
            each['server_id']: each.get('device') for each in vol.attachments
        }
        if places:
            both = {**self._pending_reattachments(), **places}
            self.data_set(resource_data.DETACHED_FROM, json.dumps(both))
        detaches = [
            detach.Detach(api, server, vol.id, may_come_back=True)
            for server in places
        ]
        return detaches, self._attaches(places)

    def _pending_reattachments(self) -> dict[str, str | None]:
        """The attachments that an engine which has died was to put back."""
        listed = self.data().get(resource_data.DETACHED_FROM, '{}')
        return json.loads(listed) if self.resumed else {}

    def _attaches(self, places: dict[str, str | None]) -> list[attach.Attach]:
        api = volumes.VolumeApi(self.stack.clients)
        return [
            attach.Attach(
                api, server, self.resource_id, device, inherits=lambda: True
            )
            for server, device in places.items()
        ]

    def handle_update(self, *args: Any, **kwargs: Any) -> Task:
        steps = _Steps(*super().handle_update(*args, **kwargs))
        back, owed = steps.attach or [], self._pending_reattachments()
        for each in back:
            owed.pop(each.server_id, None)
        return self._update(steps, [*back, *self._attaches(owed)])

    def check_update_complete(self, update: Task) -> bool:
        return bool(next(update, True))

    def _update(self, steps: _Steps, back: list[attach.Attach]) -> Task:
        detached = 0
        try:
            for each in steps.detach or ():
                yield from each.run()
                detached += 1
            # One at a time, so that none can end the update early.
            for name in ('restore', 'resize', 'access'):
                alone = _Steps(**{name: getattr(steps, name)})
                while not super().check_update_complete(alone):
                    why = f'Cinder is changing volume {self.resource_id}'
                    action_context.current().report_wait(why)
                    yield
        except Exception:
            # The servers get their disk back, and the user the first error.
            with contextlib.suppress(Exception):
                for each in back[:detached]:
                    yield from each.run()
            raise
        for each in back:
            yield from each.run()

    @overrides()
    def _extend_volume(self, new_size: int) -> bool:
        def look() -> bool | None:
            # Cinder marks the volume before it replies.
            volume = self.client().volumes.get(self.resource_id)
            begun = volume.status == 'extending' or volume.size >= new_size
            return begun or None

        send = functools.partial(super()._extend_volume, new_size)
        return resend.until_settled(send, look)
