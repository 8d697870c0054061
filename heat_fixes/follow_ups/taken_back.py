"""Whether someone has used an object since Heat set out to delete it.

Each function returns the reason to keep the object, or None. In doubt it is
kept.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from typing import Any

from heat_fixes.clients import operation, proof
from heat_fixes.kinds import cinder, neutron, nova, octavia, survey
from heat_fixes.kinds.kind import Cloud, Kind, Shown, seconds_at

# What the delete of a stack itself has Nova record for a server.
_OWN_ACTIONS = 'create', 'delete', 'detach_interface', 'detach_volume'
_USERS_FIELDS = 'name', 'description', 'metadata', 'size', 'tags'


def digest(shown: Shown) -> str:
    """Stands for those of an object's fields that only a user changes."""
    fields = [shown.get(key) for key in _USERS_FIELDS]
    text = json.dumps(fields, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def changed(kind: Kind, shown: Shown, since: float) -> str | None:
    """``since`` is by the service's clock, which shows whole seconds."""
    key = 'updated' if kind.key == nova.SERVER.key else 'updated_at'
    if key not in shown and not kind.key:  # a kind that has no row
        return 'its service does not show whether it has been used'
    if shown.get(key) and seconds_at(shown[key]) >= int(since):
        return "it has changed since the stack's operation"
    return None


def acted_on(api: Cloud, server_id: str, since: float) -> str | None:
    """Whether Nova shows a user's action on a server."""
    for each in nova.actions(api, server_id):
        is_recent = seconds_at(each['start_time']) >= int(since)
        if is_recent and each['action'] not in _OWN_ACTIONS:
            return f'Nova shows a {each["action"]} of server {server_id}'
    return None


def reconnected(api: Cloud, server_id: str, since: float) -> str | None:
    """Nova shows nothing of a new floating IP or security group."""
    for port in api.list(neutron.PORT, device_id=server_id):
        addresses = api.list(neutron.FLOATING_IP, port_id=port['id'])
        if changed(neutron.PORT, port, since) or any(
            changed(neutron.FLOATING_IP, each, since) for each in addresses
        ):
            return f'its port {port["id"]} has changed'
    return None


def in_use(
    api: Cloud, kind: Kind, shown: Shown, own: Collection[str]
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
    api: Cloud, kind: Kind, shown: Shown, given: Collection[str]
) -> str | None:
    """For an object that Heat was never given, and that builds by itself.

    ``given`` has the IDs that its request may have named.
    """
    if kind.key == nova.SERVER.key:
        return acted_on(api, shown['id'], 0)
    if kind.key == neutron.FLOATING_IP.key:
        is_bound = shown.get('port_id') not in (None, *given)
        return 'it has been given a port' if is_bound else None
    if kind.key == cinder.VOLUME.key:
        # A volume that has been detached again shows only this.
        built = proof.made_at(shown) + operation.LATE_SECONDS
        if shown['status'] != 'error' and changed(kind, shown, built):
            return 'it has changed since it was made'
    return in_use(api, kind, shown, given)
