"""Creates exactly one volume with a bare cinderclient.

Public since 1.0.0, for other plugins. The types here use ``base.py``.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from cinderclient import exceptions as cinder_errors
from oslo_log import log as logging

from heat_fixes import errors
from heat_fixes.clients import resend
from heat_fixes.kinds import markers

LOG = logging.getLogger(__name__)

MARK = markers.METADATA_KEY


class Creation:
    def __init__(self, cinder: Any, resource_uuid: str, name: str) -> None:
        self._cinder = cinder
        self._uuid = resource_uuid
        # Cinder strips the name that it is given.
        self._names = name.strip(), markers.RESTORE_PREFIX + resource_uuid
        self.resent = False
        self.lost = False  # some request has had an unknown outcome

    def once(self, send: Callable[[], str]) -> str:
        """``send`` makes the request and returns the volume's ID."""

        def request() -> str:
            self.resent = self.lost
            try:
                with self._marking():
                    return send()
            except errors.OutcomeUnknown:
                self.lost = True
                raise

        def look() -> str | None:
            usable = filter(self._is_usable, self._volumes())
            return next((volume.id for volume in usable), None)

        return resend.until_settled(request, look)

    def find(self) -> list[str]:
        """The volumes that this resource's requests have made."""
        return [volume.id for volume in self._volumes()]

    def _is_usable(self, volume: Any) -> bool:
        """Cinder makes a blank volume first, and may never fill it."""
        return (
            volume.name != self._names[1]
            or volume.status == 'restoring-backup'
            or 'src_backup_id' in volume.metadata
        )

    def _volumes(self) -> list[Any]:
        return [
            volume
            for name in self._names
            for volume in self._cinder.volumes.list(search_opts={'name': name})
            if volume.name == self._names[1]
            or volume.metadata.get(MARK) == self._uuid
        ]

    def unmark(self, volume_id: str) -> None:
        """Leave the metadata as the template has it."""
        try:
            # delete_metadata() would read and rewrite all the other keys.
            self._cinder.volumes._delete(
                f'/volumes/{volume_id}/metadata/{MARK}'
            )
        except cinder_errors.NotFound:
            pass
        except cinder_errors.Forbidden:
            LOG.warning('Policy keeps %s on volume %s', MARK, volume_id)

    @contextlib.contextmanager
    def _marking(self) -> Iterator[None]:
        """Use cinderclient's hook, so that Heat still builds the request."""

        def mark(hook: str, body: dict[str, Any], **kwargs: Any) -> None:
            if 'restore' in body:
                body['restore']['name'] = self._names[1]
            else:
                given = body['volume'].get('metadata') or {}
                body['volume']['metadata'] = {**given, MARK: self._uuid}

        managers = self._cinder.volumes, self._cinder.restores
        for manager in managers:
            manager.run_hooks = mark
        try:
            yield
        finally:
            for manager in managers:
                del manager.run_hooks
