"""Records as leftovers the objects that a delete has assumed gone.

During a delete the session may answer 404 in place of unreadable replies, and
it notes each such assumption in the ``ActionContext``. A follow-up checks the
assumption later.

A follow-up may delete an object only if the delete itself has sent a DELETE
for that object's UUID. A follow-up therefore never deletes what a Snapshot
policy has yet to back up, or what the resource only refers to. If no DELETE
was sent, the follow-up only checks whether the object has gone.
"""

from __future__ import annotations

from heat.engine.resource import Resource
from heat.engine.resources.aws.ec2 import security_group, subnet, vpc
from heat.engine.resources.openstack.nova import server
from heat.engine.resources.openstack.octavia import l7rule, pool_member
from oslo_utils import uuidutils

from heat_fixes import action_context, features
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


def needs_readable_replies(resource: Resource) -> bool:
    """Return whether a made-up 404 would make a delete leave an object.

    After a 404, Heat's own handler skips the ports that it made for a server.
    It also never sends the DELETE of an AWS security group, or of an Octavia
    object whose parent it cannot find by name. No follow-up could then delete
    those. The ``delete_cleanup`` feature repairs these handlers.
    """
    if features.is_enabled(features.DELETE_CLEANUP):
        return False
    if isinstance(resource, server.Server):
        return bool(resource._data_get_ports())
    if isinstance(resource, (pool_member.PoolMember, l7rule.L7Rule)):
        given = resource._stored_properties_data or {}
        return not uuidutils.is_uuid_like(
            given.get('pool') or given.get('l7policy')
        )
    return isinstance(resource, security_group.SecurityGroup)


def record_all(
    resource: Resource,
    physical_id: str | None,
    action: ActionContext,
    is_done: bool,
) -> None:
    """Record a leftover for each assumption that an action has made.

    ``physical_id`` is the ID that the resource had before the action, and
    ``is_done`` says that the action has succeeded. After a failure Heat still
    has that ID. The resource's own object then needs no record if its kind is
    known. If not, the object is recorded, but its follow-up may not delete it.
    A part of the object, such as a server's port, is always recorded, because
    Heat may have forgotten the part.
    """
    reasons = dict(action.assumptions)  # by the URL or the name
    if not reasons:
        return
    own_kind = leftovers.kind_of(resource)
    has_unresolved_name = any('://' not in subject for subject in reasons)
    # The follow-up only confirms that the object has gone, unless the loop
    # finds that a DELETE was sent for the resource's own object.
    followed_kind, goal = own_kind, record.CONFIRM
    for url, service in action.deletes.items():
        collection, _, object_id = url.rpartition('/')
        kind = _kind_at(resource, service, collection, has_unresolved_name)
        is_other_kind = kind and own_kind and kind.key != own_kind.key
        if object_id == physical_id and not is_other_kind:
            if kind:
                followed_kind, goal = kind, record.DELETE
        elif why := reasons.pop(url, None):
            _record_part(resource, physical_id, kind, object_id, why)
    if not is_done:
        if own_kind:
            return
        goal = record.CONFIRM  # the user may yet retain the object
    for why in reasons.values():
        leftovers.record(
            resource,
            record.ASSUMED_GONE,
            physical_id,
            why,
            kind=followed_kind,
            goal=goal,
            **leftovers.as_given(resource),
        )


def _record_part(
    resource: Resource,
    physical_id: str | None,
    kind: Kind | None,
    part_id: str,
    why: str,
) -> None:
    """Record a part of a resource's object, such as a server's port.

    A part that no follow-up could find is listed under the resource's own
    physical ID, and is not followed up.
    """
    cause = record.ASSUMED_GONE
    if kind and catalog.can_follow(kind, part_id):
        leftovers.record(resource, cause, part_id, why, kind, record.DELETE)
    else:
        leftovers.record(resource, cause, physical_id, why, goal=None)


def _kind_at(
    resource: Resource,
    service: str,
    collection: str,
    has_unresolved_name: bool,
) -> Kind | None:
    """Return the kind at a collection's URL, if a follow-up can use the URL.

    The URL of a kind that ``kinds/`` does not list is not trusted after a
    failed lookup, since the URL may then hold a name in place of an ID.
    """
    service = services.official(service)
    if kind := catalog.known_kind(service, collection):
        return kind
    if has_unresolved_name or service not in catalog.FOLLOWED_SERVICES:
        return None
    return cloud.kind_at(resource, service, collection)


def leave_port_with_server(port_id: str) -> bool:
    """Assume a port gone if its server was, and return whether that is so.

    Call this after Neutron has forbidden the port's DELETE, as Neutron 29 does
    while a server has the port. A follow-up then deletes both objects.
    """
    action = action_context.current()
    urls = [url for url in action.deletes if url.endswith(port_id)]
    if not (action.assumptions and urls):
        return False
    action.assume(urls[0], 'its server is assumed gone, and still has it')
    return True
