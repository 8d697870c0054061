"""Turns what a resource's delete has assumed into leftovers.

A follow-up may delete an object only if this delete has asked for just that,
by the object's UUID. So it never takes what a Snapshot policy has yet to back
up, nor what the resource only refers to.
"""

from __future__ import annotations

from typing import Any

from heat.engine.resource import Resource
from heat.engine.resources.aws.ec2 import subnet, vpc

from heat_fixes import action_context
from heat_fixes.action_context import ActionContext
from heat_fixes.clients import cloud
from heat_fixes.clients.http import services
from heat_fixes.follow_ups import record
from heat_fixes.kinds import catalog
from heat_fixes.kinds.kind import Kind
from heat_fixes.resources import leftovers


def may_assume_for(resource: Resource) -> bool:
    """Return whether a resource's delete may take its objects as gone.

    Heat finds a VPC's router by its name. No follow-up could do that, and so
    none could finish the delete of a VPC or of a subnet in one.
    """
    return not isinstance(resource, (vpc.VPC, subnet.Subnet))


def record_all(
    resource: Any,
    physical_id: str | None,
    scope: ActionContext,
    is_done: bool,
) -> None:
    """``physical_id`` is the one that the resource had before the delete.

    Unless the delete ``is_done``, Heat still has that, but may have forgotten
    a part of the object, such as a server's port.
    """
    whys, cause = dict(scope.assumptions), record.ASSUMED_GONE
    if not whys:
        return
    own_kind = leftovers.kind_of(resource)
    own: tuple[Kind | None, str] = own_kind, record.CONFIRM
    is_misled = any('://' not in subject for subject in whys)  # by a name
    for url, service in scope.deletes.items():
        collection, _, object_id = url.rpartition('/')
        kind = _locate(resource, service, collection, is_misled)
        is_own = object_id == physical_id and (
            not (kind and own_kind) or kind.key == own_kind.key
        )
        if is_own:
            own = (kind, record.DELETE) if kind else own
        elif why := whys.pop(url, None):  # a part, such as a server's port
            if kind and catalog.can_follow(kind, object_id):
                goal = record.DELETE
                leftovers.record(resource, cause, object_id, why, kind, goal)
            else:
                leftovers.record(resource, cause, physical_id, why, goal=None)
    for why in whys.values() if is_done or not own_kind else ():
        given = leftovers.as_given(resource)
        leftovers.record(resource, cause, physical_id, why, *own, **given)


def _locate(
    resource: Any, service: str, collection: str, is_misled: bool
) -> Kind | None:
    """The kind at a collection's URL, if a follow-up can find it there."""
    service = services.official(service)
    if kind := catalog.at(service, collection):
        return kind
    if is_misled or service not in catalog.FOLLOWED_SERVICES:
        return None
    return cloud.kind_at(resource, service, collection)


def leave_port_with_server(port_id: str) -> bool:
    """Follow a port up with a server that was assumed gone, and has it."""
    scope = action_context.current()
    urls = [url for url in scope.deletes if url.endswith(port_id)]
    if is_assumed := bool(scope.assumptions and urls):
        scope.assume(urls[0], 'its server is assumed gone, and still has it')
    return is_assumed
