"""Finds out whether someone has taken back an object that is to be deleted.

An object is *taken back* if someone has changed or used it since Heat set out
to delete it. The user's request to delete is then out of date, and the object
is kept. Use that no service records, such as a login to a server, cannot be
seen.

``why_keep`` judges an object that a resource had, and ``why_keep_copy`` an
object that no resource ever had. Each check only reads. It returns the reason
to keep the object, which completes the sentence "It is kept, because ...", or
None if it has found no reason. A failed call raises, so it never counts as "no
reason".

Every ``since`` is in seconds since the epoch, by the service's clock.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection

from heat_fixes.clients.recovery import proof
from heat_fixes.follow_ups.record import FollowUp
from heat_fixes.kinds import cinder, markers, neutron, nova, octavia, survey
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind, to_epoch

# The server actions that Nova records for the stack's own create and delete.
# Any other action is taken to be a user's.
_OWN_ACTIONS = 'create', 'delete', 'detach_interface', 'detach_volume'
# The services whose objects the rest of the stack's operation can change, as
# the delete of a port changes its floating IP. These objects hold no data, so
# a looser rule for them risks no data.
_CHANGED_BY_OTHER_DELETES = 'load-balancer', 'network'
# For how long after a follow-up has sent a related object's delete a change of
# this object may still be the effect of that delete.
_DISTURBED_SECONDS = 600
# The fields that only a user changes. Another object's delete does not.
_USER_FIELDS = 'name', 'description', 'metadata', 'size', 'tags'
# The metadata keys that Cinder itself sets on a volume.
_CINDER_METADATA_KEYS = 'attached_mode', 'readonly', 'src_backup_id'
# How long Cinder is given to build a blank volume, and to build a volume that
# it has to fill from a snapshot, a volume, an image or a backup.
_BLANK_BUILD_SECONDS = 120
_FILLED_BUILD_SECONDS = 1800
# The fields that show a volume's source. A backup shows in the metadata.
_SOURCE_FIELDS = 'snapshot_id', 'source_volid', 'volume_image_metadata'


def why_keep(
    cloud: Cloud,
    follow_up: FollowUp,
    found: ApiObject,
    clock_offset: float,
    allowed_users: Collection[str],
) -> str | None:
    """Return the reason to keep an object that was assumed gone, or None.

    ``found`` is the object as it has just been read, and ``clock_offset`` says
    how far its service's clock is ahead. ``allowed_users`` has the IDs of the
    attachments and children that the stack has set out to delete too.
    """
    kind = follow_up.kind
    began = follow_up.began + clock_offset
    # Any change from this moment on is taken to be a user's.
    since = began

    if kind.service in _CHANGED_BY_OTHER_DELETES:
        # Until the operation's end, only a new name or port is a user's work.
        has_changed = _changed(kind, found, began)
        if has_changed and (why := _reassigned(found, follow_up)):
            return why
        # The second in which the operation ended is still the operation's.
        since = (follow_up.ended or follow_up.began) + clock_offset + 1

    if follow_up.disturbed_at:
        # The judge compares digests to catch a user's change in this period.
        since = follow_up.disturbed_at + _DISTURBED_SECONDS + clock_offset

    if kind.key == nova.SERVER.key:
        return _server_used(cloud, found, began=began, since=since)
    return (
        _changed(kind, found, since)
        or _has_new_metadata(kind, found, follow_up)
        or _in_use(cloud, kind, found, allowed_users)
    )


def _server_used(
    cloud: Cloud, server: ApiObject, began: float, since: float
) -> str | None:
    """Return the reason to keep a server that was assumed gone, or None.

    Times of change count from ``since``. Nova's actions say what was done, so
    they count from ``began``, when Heat set out to delete the server.
    """
    # The last change of a soft-deleted server was the delete itself.
    is_soft_deleted = server['status'] == 'SOFT_DELETED'
    if not is_soft_deleted and (why := _changed(nova.SERVER, server, since)):
        return why
    return (
        acted_on(cloud, server['id'], began)
        or _has_changed_port(cloud, server['id'], since)
        or _has_changed_volume(cloud, server, since)
    )


def why_keep_copy(
    cloud: Cloud, kind: Kind, found: ApiObject, given: Collection[str]
) -> str | None:
    """Return the reason to keep an object that no resource ever had, or None.

    Such an object, as a late copy is, goes on changing while its service
    builds it. Its time of change therefore counts only for a volume, which may
    hold data. ``given`` has the IDs that the object's create request may have
    named. A link to one of those is the request's doing, and not a user's.
    """
    if kind.key == nova.SERVER.key:
        for port in cloud.list(neutron.PORT, device_id=found['id']):
            if any(cloud.list(neutron.FLOATING_IP, port_id=port['id'])):
                return 'it has been given a floating IP'
        return acted_on(cloud, found['id'], since=0)
    if kind.key == cinder.VOLUME.key and found['status'] != 'error':
        # If someone has attached the volume, written to it and detached it
        # again, only its time of change shows that.
        built_by = proof.made_at(found) + _build_seconds(found)
        if _changed(kind, found, built_by):
            return 'it has changed since it was made'
    return _has_other_port(found, given) or _in_use(cloud, kind, found, given)


def _build_seconds(volume: ApiObject) -> int:
    """Return for how long after its create Cinder may be building a volume."""
    has_source = any(volume.get(field) for field in _SOURCE_FIELDS)
    is_restored = 'src_backup_id' in (volume.get('metadata') or ())
    if has_source or is_restored:
        return _FILLED_BUILD_SECONDS
    return _BLANK_BUILD_SECONDS


def digest(found: ApiObject) -> str:
    """Return a hash of those fields of an object that only a user changes."""
    values = [found.get(field) for field in _USER_FIELDS]
    text = json.dumps(values, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def acted_on(cloud: Cloud, server_id: str, since: float) -> str | None:
    """Return a reason if Nova shows a user's recent action on a server."""
    for action in nova.actions(cloud, server_id):
        is_recent = to_epoch(action['start_time']) >= int(since)
        if is_recent and action['action'] not in _OWN_ACTIONS:
            return f'Nova shows a {action["action"]} of server {server_id}'
    return None


def _changed(kind: Kind, found: ApiObject, since: float) -> str | None:
    """Return a reason if an object has changed, or if that cannot be known.

    Times are compared in whole seconds, so a change in the same second as
    ``since`` keeps the object. So does a missing time of change, if the plugin
    does not know the kind and therefore has no other check for it.
    """
    field = 'updated' if kind.key == nova.SERVER.key else 'updated_at'
    is_unknown_kind = not kind.key
    if is_unknown_kind and field not in found:
        return 'its service does not show whether it has been used'
    if found.get(field) and to_epoch(found[field]) >= int(since):
        return 'it has changed since Heat set out to delete it'
    return None


def _has_new_metadata(
    kind: Kind, found: ApiObject, follow_up: FollowUp
) -> str | None:
    """Return a reason if a user has added a key to a volume's metadata.

    Cinder does not change a volume's ``updated_at`` for that.
    """
    if kind.key != cinder.VOLUME.key or follow_up.metadata_keys is None:
        return None
    expected_keys = {
        *follow_up.metadata_keys,
        *_CINDER_METADATA_KEYS,
        markers.METADATA_KEY,
    }
    metadata = found.get('metadata') or {}
    if metadata.keys() - expected_keys:
        return 'it has metadata that the stack did not give it'
    return None


def _reassigned(found: ApiObject, follow_up: FollowUp) -> str | None:
    """Return a reason if an object has a new name or a new port.

    The rest of a stack's delete never makes either of these changes.
    """
    name = found.get('name')
    if follow_up.name and name not in (None, '', follow_up.name):
        return 'it has been renamed'
    return _has_other_port(found, follow_up.related)


def _has_other_port(found: ApiObject, given: Collection[str]) -> str | None:
    """Return a reason if a floating IP has a port that is not in ``given``."""
    is_floating_ip = 'floating_ip_address' in found
    if is_floating_ip and found.get('port_id') not in (None, *given):
        return 'it has been given a port'
    return None


def _has_changed_port(
    cloud: Cloud, server_id: str, since: float
) -> str | None:
    """Return a reason if a server's port or its floating IP has changed.

    A user can give a server a floating IP or a security group through Neutron
    alone. Nova then shows neither an action nor a change.
    """
    for port in cloud.list(neutron.PORT, device_id=server_id):
        why = f'its port {port["id"]} has changed'
        if _changed(neutron.PORT, port, since):
            return why
        for floating_ip in cloud.list(neutron.FLOATING_IP, port_id=port['id']):
            if _changed(neutron.FLOATING_IP, floating_ip, since):
                return why
    return None


def _has_changed_volume(
    cloud: Cloud, server: ApiObject, since: float
) -> str | None:
    """Return a reason if a server's delete would delete a changed volume.

    If Nova does not show ``delete_on_termination``, it is taken to be true.
    """
    for attached in server.get('os-extended-volumes:volumes_attached', ()):
        if attached.get('delete_on_termination', True):
            volume_id = attached['id']
            volume = cloud.get(cinder.VOLUME, volume_id)
            if volume and _changed(cinder.VOLUME, volume, since):
                return f'volume {volume_id} has changed, and would go with it'
    return None


def _in_use(
    cloud: Cloud, kind: Kind, found: ApiObject, allowed_users: Collection[str]
) -> str | None:
    """Return a reason if something outside ``allowed_users`` uses an object.

    The users of an object are its attachments, its children, and whatever else
    would block its delete or be harmed by it.
    """
    allowed = set(allowed_users)
    user_ids: list[str | None] = []
    if kind.service == octavia.BALANCER.service:
        # The delete would remove every descendant, so every one counts.
        descendants = octavia.descendants(cloud, kind, found['id'])
        user_ids = [descendant.id for descendant in descendants]
    elif kind.key == neutron.PORT.key:
        trunk = found.get('trunk_details') or {}
        user_ids = [found['device_id'], trunk.get('trunk_id')]
    elif kind.key == nova.SERVER_GROUP.key:
        user_ids = list(found['members'])
    elif kind.blockers:
        blockers = survey.outside(kind.blockers(cloud, found['id']), allowed)
        user_ids = [blocker.id for blocker in blockers]
    others = sorted(
        user_id for user_id in user_ids if user_id and user_id not in allowed
    )
    if others:
        return f"it is used by {others[0]}, which is not the stack's to delete"
    return None
