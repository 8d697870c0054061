"""Whether someone has used an object since Heat set out to delete it.

Each function returns the reason to keep the object, or None. In doubt it is
kept.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from typing import Any

from heat_fixes.clients.recovery import proof
from heat_fixes.follow_ups.record import FollowUp
from heat_fixes.kinds import cinder, markers, neutron, nova, octavia, survey
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind, to_epoch

# What the delete of a stack itself has Nova record for a server.
_OWN_ACTIONS = 'create', 'delete', 'detach_interface', 'detach_volume'
# The rest of an operation can change these services' objects, as the delete of
# a port does its floating IP. They hold no data.
_CHANGED_BY_OTHER_DELETES = 'load-balancer', 'network'
# How long after a related object's delete a change may still be its effect.
_DISTURBED_SECONDS = 600
_USERS_FIELDS = 'name', 'description', 'metadata', 'size', 'tags'
_CINDERS_KEYS = 'attached_mode', 'readonly', 'src_backup_id'
# How long Cinder is given to make a blank volume, and one from these sources.
_BLANK_SECONDS, _FILL_SECONDS = 120, 1800
_SOURCES = 'snapshot_id', 'source_volid', 'volume_image_metadata'


def used(
    api: Cloud,
    plan: FollowUp,
    shown: ApiObject,
    offset: float,
    own: Collection[str],
) -> str | None:
    """For an object that was assumed gone.

    ``offset`` is that of its service's clock. ``own`` has the attachments and
    children that the stack has set out to delete.
    """
    kind, began = plan.kind, plan.began + offset
    since = began
    if kind.service in _CHANGED_BY_OTHER_DELETES:
        if _changed(kind, shown, began) and (why := _reassigned(shown, plan)):
            return why
        # The second in which the operation ended is still its own.
        since = (plan.ended or plan.began) + offset + 1
    if plan.disturbed_at:
        since = plan.disturbed_at + _DISTURBED_SECONDS + offset
    if kind.key != nova.SERVER.key:
        return (
            _changed(kind, shown, since)
            or _has_new_metadata(kind, shown, plan)
            or _in_use(api, kind, shown, own)
        )
    is_ours = shown['status'] == 'SOFT_DELETED'  # which was its last change
    return (
        (None if is_ours else _changed(kind, shown, since))
        or acted_on(api, shown['id'], began)
        or _reconnected(api, shown['id'], since)
        or _takes_along(api, shown, since)
    )


def digest(shown: ApiObject) -> str:
    """Stands for those of an object's fields that only a user changes."""
    fields = [shown.get(key) for key in _USERS_FIELDS]
    text = json.dumps(fields, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _changed(kind: Kind, shown: ApiObject, since: float) -> str | None:
    """``since`` is by the service's clock, which shows whole seconds."""
    key = 'updated' if kind.key == nova.SERVER.key else 'updated_at'
    if key not in shown and not kind.key:  # a kind that has no row
        return 'its service does not show whether it has been used'
    if shown.get(key) and to_epoch(shown[key]) >= int(since):
        return 'it has changed since Heat set out to delete it'
    return None


def _has_new_metadata(
    kind: Kind, shown: ApiObject, plan: FollowUp
) -> str | None:
    """Cinder does not count a change of a volume's metadata as an update."""
    if kind.key == cinder.VOLUME.key and plan.metadata_keys is not None:
        known = {*plan.metadata_keys, *_CINDERS_KEYS, markers.METADATA_KEY}
        if (shown.get('metadata') or {}).keys() - known:
            return 'it has metadata that the stack did not give it'
    return None


def _reassigned(shown: ApiObject, plan: FollowUp) -> str | None:
    """For an object that the rest of the stack's delete may have changed."""
    if plan.name and shown.get('name') not in (None, '', plan.name):
        return 'it has been renamed'
    return _has_other_port(shown, plan.related)


def _has_other_port(shown: ApiObject, given: Collection[str]) -> str | None:
    is_address = 'floating_ip_address' in shown
    if is_address and shown.get('port_id') not in (None, *given):
        return 'it has been given a port'
    return None


def _takes_along(api: Cloud, server: ApiObject, since: float) -> str | None:
    """Whether a server's delete would take a volume that has been changed."""
    for each in server.get('os-extended-volumes:volumes_attached', ()):
        if each.get('delete_on_termination', True):
            volume = api.get(cinder.VOLUME, each['id'])
            if volume and _changed(cinder.VOLUME, volume, since):
                return f'volume {each["id"]} has changed, and would go with it'
    return None


def acted_on(api: Cloud, server_id: str, since: float) -> str | None:
    """Whether Nova shows a user's action on a server."""
    for each in nova.actions(api, server_id):
        is_recent = to_epoch(each['start_time']) >= int(since)
        if is_recent and each['action'] not in _OWN_ACTIONS:
            return f'Nova shows a {each["action"]} of server {server_id}'
    return None


def _reconnected(api: Cloud, server_id: str, since: float) -> str | None:
    """Nova shows nothing of a new floating IP or security group."""
    for port in api.list(neutron.PORT, device_id=server_id):
        addresses = api.list(neutron.FLOATING_IP, port_id=port['id'])
        if _changed(neutron.PORT, port, since) or any(
            _changed(neutron.FLOATING_IP, each, since) for each in addresses
        ):
            return f'its port {port["id"]} has changed'
    return None


def _in_use(
    api: Cloud, kind: Kind, shown: ApiObject, own: Collection[str]
) -> str | None:
    """Whether it has an attachment or a child that is not among ``own``."""
    users: set[Any] = set()
    if kind.service == octavia.BALANCER.service:
        children = octavia.descendants(api, kind, shown['id'])
        users = {each.id for each in children}
    elif kind.key == neutron.PORT.key:
        trunk = shown.get('trunk_details') or {}
        users = {shown['device_id'], trunk.get('trunk_id')}
    elif kind.key == nova.SERVER_GROUP.key:
        users = set(shown['members'])
    elif kind.blockers:
        blockers = kind.blockers(api, shown['id'])
        users = {each.id for each in survey.outside(blockers, set(own))}
    if others := sorted(filter(None, users - set(own))):
        return f"it is used by {others[0]}, which is not the stack's to delete"
    return None


def copy_used(
    api: Cloud, kind: Kind, shown: ApiObject, given: Collection[str]
) -> str | None:
    """For an object that Heat was never given, and that builds by itself.

    ``given`` has the IDs that its request may have named.
    """
    if kind.key == nova.SERVER.key:
        for port in api.list(neutron.PORT, device_id=shown['id']):
            if any(api.list(neutron.FLOATING_IP, port_id=port['id'])):
                return 'it has been given a floating IP'
        return acted_on(api, shown['id'], 0)
    if kind.key == cinder.VOLUME.key and shown['status'] != 'error':
        # A volume that has been detached again shows only this.
        is_filled = any(map(shown.get, _SOURCES)) or (
            'src_backup_id' in (shown.get('metadata') or ())
        )
        building = _FILL_SECONDS if is_filled else _BLANK_SECONDS
        if _changed(kind, shown, proof.made_at(shown) + building):
            return 'it has changed since it was made'
    return _has_other_port(shown, given) or _in_use(api, kind, shown, given)
