"""Finds what a new server needs, and the old one keeps while it stands.

Heat 18 to 27 take the old server's ports first, and only then hear from Nova
or Neutron that a volume, a port or an address is in use. Only deleting the old
server would free it. That destroys disks, and so is left to the user.
"""

from __future__ import annotations

from typing import Any

from heat_fixes import action_context, clock, errors, waits
from heat_fixes.clients import cloud, volumes
from heat_fixes.kinds import neutron
from heat_fixes.kinds.kind import ApiObject
from heat_fixes.resources import ownership
from heat_fixes.resources.nova import handover
from heat_fixes.waits import Task

# How long the rest of the operation is given to free a volume.
_RELEASE_SECONDS = 60


def refusal(old: handover.Handover, why: str) -> errors.Blocked:
    """The user's steps, which come first so that an event keeps them."""
    if old.show_server().get('status') == 'SOFT_DELETED':
        why += ' It is only soft-deleted: delete it with --force.'
    return errors.Blocked(
        f'To replace server {old.server_id}: turn delete_on_termination off '
        'where set (attachment and template); stop and delete the server, '
        f'which loses its local disks; update again. {why}'
    )


def volumes_in(properties: Any) -> dict[str, bool]:
    """The volumes that a server names, each with its delete_on_termination."""
    return {
        each['volume_id']: bool(each.get('delete_on_termination'))
        for key in ('block_device_mapping', 'block_device_mapping_v2')
        for each in properties.get(key) or ()
        if each.get('volume_id')
    }


def is_being_deleted(server: handover.Handover) -> bool:
    deleting = server.show_server().get('OS-EXT-STS:task_state') == 'deleting'
    if deleting:
        why = f'server {server.server_id} is being deleted'
        action_context.current().report_wait(why)
    return deleting


def check_ports(
    old: handover.Handover, networks: list[ApiObject] | None
) -> Task:
    """Raise if the old server keeps a port or address that these name."""
    if not handover.named_in(networks):
        return
    while is_being_deleted(old):
        yield
    if not (status := old.show_server().get('status')):
        return
    known = {port['id']: port for port in old.known_ports()}
    held = cloud.of(old.server).list(neutron.PORT, device_id=old.server_id)
    made = old.heats_ports()
    for port in [*held, *(known[key] for key in made & known.keys())]:
        is_freed = port['id'] in known and status not in handover.IMMOVABLE
        if status == 'ERROR' or old.keeps_its_addresses(port):
            is_freed = status == 'ERROR' and port['id'] in made
        if not is_freed and handover.asks_for(networks, port):
            addresses = ', '.join(x['ip_address'] for x in port['fixed_ips'])
            raise refusal(
                old,
                f'It keeps port {port["id"]} ({addresses}), and the new '
                'server needs that port or its address.',
            )


def await_volumes(
    resource: Any, properties: Any, servers: list[handover.Handover]
) -> Task:
    """Wait until none of the servers has a volume that the properties name.

    Raise if one keeps it. Heat may be deleting any of them but the resource's
    own, or an attachment of that.
    """
    api = volumes.VolumeApi(resource.stack.clients)
    deadline = clock.now() + _RELEASE_SECONDS
    for volume_id in volumes_in(properties):
        # Nothing orders a dropped attachment's detach before the new server.
        while clock.now() < deadline and any(
            _is_attachment(row) and row.status == resource.IN_PROGRESS
            for row in ownership.holders(resource, volume_id)
        ):
            yield from waits.pause(2)
        while holder := _holder(api, volume_id, servers):
            if is_being_deleted(holder):
                deadline = clock.now() + _RELEASE_SECONDS
            elif holder.show_server():
                stays = holder.server is resource and not any(
                    map(_is_attachment, ownership.holders(resource, volume_id))
                )
                if stays or clock.now() >= deadline:
                    raise refusal(
                        holder,
                        f'It has volume {volume_id}, which the new server '
                        'needs.',
                    )
            elif clock.now() >= deadline:
                break  # the server has gone, and Nova's answer will say more
            action_context.current().report_wait(
                f'volume {volume_id} is not yet free'
            )
            yield from waits.pause(2)


def _holder(
    api: volumes.VolumeApi, volume_id: str, servers: list[handover.Handover]
) -> handover.Handover | None:
    volume = api.volume(volume_id)
    if volume.multiattach or volume.status in ('available', volumes.GONE):
        return None
    # A server that found no host, or is shelved, has only a reservation.
    held = volume.attachments or api.reservations(volume_id)
    return next((each for each in servers if each.server_id in held), None)


def _is_attachment(row: Any) -> bool:
    return bool(
        {'instance_uuid', 'InstanceId'} & set(row.properties_data or ())
    )
