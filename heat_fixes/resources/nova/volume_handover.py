"""Finishes or undoes what release 1.1.0 began with a server's volumes.

That release of the plugin moved volumes from a server to its replacement, and
listed them under ``volumes`` in the old server's handover record. It also
deferred ``delete_on_termination``: it booted a server without the flag, and
set the flag later. Nothing here acts on a server for which that release stored
neither a list of volumes nor a deferral.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from heat_fixes import clock, errors, resource_data, waits
from heat_fixes.clients import cloud, volumes
from heat_fixes.follow_ups import record
from heat_fixes.kinds import cinder, nova
from heat_fixes.resources import leftovers
from heat_fixes.resources.cinder.attach import Attach
from heat_fixes.resources.cinder.detach import Detach
from heat_fixes.resources.nova import handover, replace_conflicts
from heat_fixes.resources.nova.handover import Handover
from heat_fixes.text import sanitize
from heat_fixes.waits import Task

if TYPE_CHECKING:
    from heat.engine.resources.openstack.nova.server import Server

# Nova can change delete_on_termination from this microversion on.
_ATTACHMENTS = nova.ATTACHMENT._replace(microversion='compute 2.85')
# For how long a refused change of that flag is retried, and how often.
_REFUSAL_SECONDS = 120
_PAUSE_SECONDS = 2


def give_back(old: Handover, others: list[Handover]) -> Task:
    """Attach the volumes that were taken from a server, as they were before.

    ``others`` are the servers that were to replace it, and may have them.
    """
    server = old.server
    api = volumes.VolumeApi(server.stack.clients)
    for volume_id, mapping in old.record.get('volumes', {}).items():
        for other in others:
            if other.server_id in api.reservations(volume_id):
                other_id = other.server.resource_id
                yield from Detach(api, other_id, volume_id).run()
        device = mapping.get('device')
        yield from Attach(
            api, server.resource_id, volume_id, device, inherits=lambda: True
        ).run()
        if mapping.get('delete_on_termination'):
            yield from _set_delete_on_termination(server, [volume_id], True)


def before_delete(server: Server) -> Task:
    """Correct ``delete_on_termination`` before a server is deleted.

    If a replacement is deleted and its stack is not, the flag is cleared on
    the volumes that were moved, so that they outlive the replacement.
    Otherwise, in a stack's delete or rollback, the deferred flags are set on
    all but the moved volumes.
    """
    is_deferred = resource_data.TERMINATION_DEFERRED in server.data()
    if not (server.resource_id and (is_deferred or server.replaces)):
        return
    moved: set[str] = set()
    for other in handover.other_versions(server):
        if 'volumes' in other.record:
            moved.update(
                [*other.record['volumes'], *_volumes_of(other.server)]
            )
    stack = server.stack
    if stack.action != stack.DELETE and server.replaces:
        yield from _set_delete_on_termination(server, moved, False)
    elif is_deferred and stack.action in (stack.DELETE, stack.ROLLBACK):
        yield from set_deferred(server, but_for=moved)


def set_deferred(server: Server, but_for: Iterable[str] = ()) -> Task:
    """Set the deferred ``delete_on_termination`` flags that a template gives.

    The volumes in ``but_for`` are skipped. A volume whose flag Nova refuses to
    set is recorded as a leftover, since it will outlive the server.
    """
    if resource_data.TERMINATION_DEFERRED not in server.data():
        return
    flags = _volumes_of(server)
    wanted = {volume_id for volume_id in flags if flags[volume_id]}
    for volume_id in wanted - set(but_for):
        try:
            yield from _set_delete_on_termination(server, [volume_id], True)
        except errors.Blocked as error:
            why = str(error)
            leftovers.record(
                server, record.LEFT_BEHIND, volume_id, why, cinder.VOLUME
            )
    server.data_delete(resource_data.TERMINATION_DEFERRED)


def _volumes_of(server: Server) -> dict[str, bool]:
    """Return the volumes in a server's stored properties, with each flag."""
    properties = server.frozen_definition().properties(
        server.properties_schema, server.context
    )
    # A bad value raises ValueError, and has failed the server's create too.
    with contextlib.suppress(ValueError):
        return replace_conflicts.volumes_in(properties)
    return {}


def _set_delete_on_termination(
    server: Server, volume_ids: Iterable[str], value: bool
) -> Task:
    """Set the flag on attachments, or raise Blocked if Nova refuses."""
    api, kind = cloud.of(server), _ATTACHMENTS.under(server.resource_id)
    deadline = clock.now() + _REFUSAL_SECONDS
    for volume_id in volume_ids:
        body = {'volumeId': volume_id, 'delete_on_termination': value}
        while True:
            response = api.request(
                'PUT', kind, volume_id, json={'volumeAttachment': body}
            )
            # A 404 means that the volume is not attached to this server.
            if response.ok or response.status_code == 404:
                break
            if clock.now() >= deadline:
                raise errors.Blocked(
                    'Nova refuses to change delete_on_termination of volume '
                    f'{volume_id}: {sanitize(response.text)}'
                )
            yield from waits.pause(_PAUSE_SECONDS)
