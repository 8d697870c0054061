"""Finishes or undoes what release 1.1.0 began with a server's volumes.

That release moved volumes from a server to its replacement, and listed them
under ``volumes`` in the old server's handover record. It also booted a server
without ``delete_on_termination``, and set that later. Nothing here acts on a
server for which it stored neither.
"""

import contextlib
from collections.abc import Iterable
from typing import Any

from heat_fixes import clock, errors, resource_data, waits
from heat_fixes.clients import cloud, volumes
from heat_fixes.follow_ups import record
from heat_fixes.kinds import cinder, nova
from heat_fixes.resources import leftovers
from heat_fixes.resources.cinder import attach, detach
from heat_fixes.resources.nova import handover, replace_conflicts
from heat_fixes.text import sanitize
from heat_fixes.waits import Task

_ATTACHMENTS = nova.ATTACHMENT._replace(microversion='compute 2.85')
_REFUSAL_SECONDS = 120


def give_back(old: handover.Handover, others: list[handover.Handover]) -> Task:
    """Attach the volumes that were taken from a server, as they were."""
    server = old.server
    api = volumes.VolumeApi(server.stack.clients)
    for volume_id, mapping in old.record.get('volumes', {}).items():
        for other in others:
            if other.server_id in api.reservations(volume_id):
                taker = other.server.resource_id
                yield from detach.Detach(api, taker, volume_id).run()
        place = server.resource_id, volume_id, mapping.get('device')
        yield from attach.Attach(api, *place, inherits=lambda: True).run()
        if mapping.get('delete_on_termination'):
            yield from _set_delete_on_termination(server, [volume_id], True)


def before_delete(server: Any) -> Task:
    """Keep a volume that was lent to this server from going with it."""
    is_deferred = resource_data.TERMINATION_DEFERRED in server.data()
    if not (server.resource_id and (is_deferred or server.replaces)):
        return
    lent = {
        volume_id
        for each in handover.other_versions(server)
        if 'volumes' in each.record
        for volume_id in (*each.record['volumes'], *_named_by(each.server))
    }
    home = server.stack
    if home.action != home.DELETE and server.replaces:
        yield from _set_delete_on_termination(server, lent, False)
    elif is_deferred and home.action in (home.DELETE, home.ROLLBACK):
        yield from set_deferred(server, lent)


def set_deferred(server: Any, but_for: Iterable[str] = ()) -> Task:
    """Give the volumes ``delete_on_termination`` where the template does."""
    if resource_data.TERMINATION_DEFERRED not in server.data():
        return
    wanted = {key for key, is_set in _named_by(server).items() if is_set}
    for volume_id in wanted - set(but_for):
        try:
            yield from _set_delete_on_termination(server, [volume_id], True)
        except errors.Blocked as why:
            kind = cinder.VOLUME
            leftovers.record(
                server, record.LEFT_BEHIND, volume_id, str(why), kind
            )
    server.data_delete(resource_data.TERMINATION_DEFERRED)


def _named_by(server: Any) -> dict[str, bool]:
    properties = server.frozen_definition().properties(
        server.properties_schema, server.context
    )
    with contextlib.suppress(ValueError):  # for which its create has failed
        return replace_conflicts.volumes_in(properties)
    return {}


def _set_delete_on_termination(
    server: Any, volume_ids: Iterable[str], on: bool
) -> Task:
    api, kind = cloud.of(server), _ATTACHMENTS.under(server.resource_id)
    deadline = clock.now() + _REFUSAL_SECONDS
    for volume_id in volume_ids:
        body = {'volumeId': volume_id, 'delete_on_termination': on}
        while True:
            reply = api.request(
                'PUT', kind, volume_id, json={'volumeAttachment': body}
            )
            if reply.ok or reply.status_code == 404:  # it is not attached
                break
            if clock.now() >= deadline:
                raise errors.Blocked(
                    'Nova refuses to change delete_on_termination of volume '
                    f'{volume_id}: {sanitize(reply.text)}'
                )
            yield from waits.pause(2)
