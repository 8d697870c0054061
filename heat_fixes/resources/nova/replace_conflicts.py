"""Refuses a replace if the new server needs what the old one will keep.

Heat 18 to 27 take the old server's ports first, and only then hear from Nova
or Neutron that a volume, a port or an address is in use. Only the old server's
delete would free such a thing. That delete destroys disks, so the plugin
leaves it to the user.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from heat.engine.properties import Properties
from heat.objects.resource import Resource as ResourceRow

from heat_fixes import action_context, clock, errors, waits
from heat_fixes.clients import cloud, volumes
from heat_fixes.kinds import neutron
from heat_fixes.resources import ownership
from heat_fixes.resources.nova import handover
from heat_fixes.resources.nova.handover import Handover, Networks
from heat_fixes.waits import Task

if TYPE_CHECKING:
    from heat.engine.resources.openstack.nova.server import Server

# For how long the rest of the operation is given to free a volume.
_RELEASE_SECONDS = 60
# The pause between polls during that wait.
_PAUSE_SECONDS = 2


def refusal(old: Handover, why: str) -> errors.Blocked:
    """Return the error that refuses the replace of a server.

    The user's steps come first, because an event keeps only 255 characters.
    """
    if old.show_server().get('status') == 'SOFT_DELETED':
        why += ' It is only soft-deleted: delete it with --force.'
    return errors.Blocked(
        f'To replace server {old.server_id}: turn delete_on_termination off '
        'where set (attachment and template); stop and delete the server, '
        f'which loses its local disks; update again. {why}'
    )


def volumes_in(properties: Properties) -> dict[str, bool]:
    """Return a server's volume IDs, each with its delete_on_termination."""
    return {
        mapping['volume_id']: bool(mapping.get('delete_on_termination'))
        for key in ('block_device_mapping', 'block_device_mapping_v2')
        for mapping in properties.get(key) or ()
        if mapping.get('volume_id')
    }


def is_being_deleted(server: Handover) -> bool:
    """Return whether Nova is deleting a server, and if so report the wait."""
    if server.show_server().get('OS-EXT-STS:task_state') != 'deleting':
        return False
    why = f'server {server.server_id} is being deleted'
    action_context.current().report_wait(why)
    return True


def check_ports(old: Handover, networks: Networks | None) -> Task:
    """Raise Blocked if the old server keeps a port or address that is needed.

    ``networks`` is the new server's property.
    """
    if not handover.named_in(networks):
        return
    while is_being_deleted(old):
        yield
    status = old.show_server().get('status')
    if not status:  # the old server has gone
        return
    known = {port['id']: port for port in old.known_ports()}
    attached = cloud.of(old.server).list(neutron.PORT, device_id=old.server_id)
    internal_ids = old.internal_port_ids()
    internal = [known[port_id] for port_id in internal_ids & known.keys()]
    for port in [*attached, *internal]:
        # This predicts what Handover.release_ports would do with the port.
        if status == 'ERROR':
            is_freed = port['id'] in internal_ids
        elif old.keeps_its_addresses(port):
            is_freed = False
        else:
            is_freed = port['id'] in known and status not in handover.IMMOVABLE
        if not is_freed and handover.asks_for(networks, port):
            addresses = ', '.join(handover.addresses_of(port))
            raise refusal(
                old,
                f'It keeps port {port["id"]} ({addresses}), and the new '
                'server needs that port or its address.',
            )


def await_volumes(
    resource: Server, properties: Properties, servers: list[Handover]
) -> Task:
    """Wait until none of the servers has a volume that the properties name.

    Raise Blocked if a server keeps such a volume. The wait can succeed because
    Heat may be deleting any of the servers except the resource's own, and may
    be deleting an attachment of that one.
    """
    api = volumes.VolumeApi(resource.stack.clients)
    deadline = clock.now() + _RELEASE_SECONDS
    for volume_id in volumes_in(properties):
        # No dependency puts a dropped attachment's detach before this server.
        while clock.now() < deadline and any(
            _is_attachment(row) and row.status == resource.IN_PROGRESS
            for row in ownership.holders(resource, volume_id)
        ):
            yield from waits.pause(_PAUSE_SECONDS)
        while holder := _server_with(api, volume_id, servers):
            if is_being_deleted(holder):
                deadline = clock.now() + _RELEASE_SECONDS
            elif holder.show_server():
                will_keep = holder.server is resource and not any(
                    map(_is_attachment, ownership.holders(resource, volume_id))
                )
                if will_keep or clock.now() >= deadline:
                    raise refusal(
                        holder,
                        f'It has volume {volume_id}, which the new server '
                        'needs.',
                    )
            elif clock.now() >= deadline:
                # The server has gone. Nova's reply to the boot will say more.
                break
            action_context.current().report_wait(
                f'volume {volume_id} is not yet free'
            )
            yield from waits.pause(_PAUSE_SECONDS)


def _server_with(
    api: volumes.VolumeApi, volume_id: str, servers: list[Handover]
) -> Handover | None:
    """Return the one of the servers that keeps a volume from other use."""
    volume = api.volume(volume_id)
    if volume.multiattach or volume.status in ('available', volumes.GONE):
        return None
    # A server that found no host, or is shelved, has only a reservation.
    server_ids = volume.attachments or api.reservations(volume_id)
    return next((s for s in servers if s.server_id in server_ids), None)


def _is_attachment(row: ResourceRow) -> bool:
    """Return whether a resource that holds a volume's ID is an attachment.

    The volume's own resource has the same physical ID, but names no server.
    """
    properties = row.properties_data or ()
    return 'instance_uuid' in properties or 'InstanceId' in properties
