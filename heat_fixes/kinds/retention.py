"""Works out which resources must be retained for a stack's delete to finish.

This serves ``openstack stack resource retain --failed``. A resource is added
if its delete would be refused, or if its delete would remove an object that is
to stay. A resource that cannot be judged is added too, since a leftover can be
deleted later and a deleted object cannot be brought back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from heat_fixes.kinds import cinder, neutron, nova, octavia
from heat_fixes.kinds.kind import ApiObject, Cloud, Kind, ids_in
from heat_fixes.kinds.survey import StackResource, Survey

_OCTAVIA = octavia.BALANCER.service


def plan(
    survey: Survey, members: Sequence[StackResource], first: dict[str, str]
) -> dict[str, str]:
    """Return why to retain each resource that must stay, by the path.

    ``first`` has the resources to begin with, in the same form, and only these
    count as marked. In the result, each resource comes after the one that it
    is retained for.
    """
    reasons = dict(first)
    # What a deletion policy or a retained parent keeps has its needs too.
    staying = {each.path for each in members if each.is_kept}
    examined: set[str] = set()
    while True:
        new_paths = (staying | reasons.keys()) - examined
        examined |= new_paths
        count = len(reasons)
        after = [
            each._replace(is_marked=each.path in reasons) for each in members
        ]
        to_go = [each for each in after if each.is_to_go]
        for member in members:
            if member.path in new_paths and member.id:
                for other, why in _needed_by(survey, member, to_go):
                    reasons.setdefault(other.path, why)
        for blocker, member in survey.blocked(after):
            why = f'{blocker.kind} {blocker.id} is in its way'
            reasons.setdefault(member.path, why)
        for member in to_go:
            if down := _services_of(member) & survey.failures.keys():
                why = f'the {min(down)} service cannot be asked'
                reasons.setdefault(member.path, why)
        if len(reasons) == count:
            return reasons


def _services_of(member: StackResource) -> set[str]:
    """Return the services that a resource's delete is known to need."""
    if member.type.endswith('::VolumeAttachment'):
        return {cinder.VOLUME.service, nova.SERVER.service}
    return {member.kind.service} if member.kind else set()


def _needed_by(
    survey: Survey, member: StackResource, others: list[StackResource]
) -> Iterator[tuple[StackResource, str]]:
    """Yield the resources that must stay with one, each with the reason."""
    container_ids = set(member.refers_to if member.is_dependent else ())
    stuck_ids: set[str] = set()
    kind = member.kind
    if kind and kind.service not in survey.failures:
        with survey.asking(kind):
            # This read also shows whether the service is what has failed.
            is_readable = kind.path and '{}' not in kind.path
            found = survey.cloud.get(kind, member.id) if is_readable else None
            container_ids = _containers(
                survey.cloud, member, found or {}, others
            )
            if found and kind.service == _OCTAVIA:
                stuck_ids = _stuck_with(survey.cloud, kind, found)
    # Without Cinder, any server that names a volume may take it along.
    is_unread_volume = (
        kind is cinder.VOLUME and kind.service in survey.failures
    )
    for other in others:
        if other.is_dependent:
            continue  # It holds nothing, and may share the ID of what does.
        if other.id in container_ids:
            yield other, f'its delete would remove {member.path}'
        elif other.id in stuck_ids:
            yield other, f'the load balancer of {member.path} is not ACTIVE'
        elif (
            is_unread_volume
            and member.id in other.refers_to
            and other.kind is nova.SERVER
        ):
            yield other, f'its delete may remove {member.path}'
        elif other.id in member.refers_to and _may_need(member, other):
            yield other, f'{member.path} may need it'


def _may_need(member: StackResource, other: StackResource) -> bool:
    """Return whether a resource may need one that its properties name.

    Between two known kinds, the services themselves tell.
    """
    if member.is_of_unknown_type:
        return bool(other.kind or other.is_of_unknown_type)
    return bool(member.kind and other.is_of_unknown_type)


def _containers(
    cloud: Cloud,
    member: StackResource,
    found: ApiObject,
    others: list[StackResource],
) -> set[str]:
    """Return the IDs of the objects whose delete would remove a resource's.

    ``found`` is the resource's object, if it has been read.
    """
    kind = member.kind
    if kind is neutron.SUBNET:
        return ids_in(found.get('network_id'))
    if kind is neutron.SECURITY_GROUP_RULE:
        return ids_in(
            [found.get('security_group_id'), found.get('remote_group_id')]
        )
    if kind is neutron.PORT:  # A router's interface takes its port with it.
        return {
            other.id for other in others if other.id.endswith(f'={member.id}')
        }
    if kind is cinder.VOLUME:
        attached_to = ids_in(found.get('attachments'))
        return {
            other.id
            for other in others
            if other.kind is nova.SERVER
            and other.id in attached_to
            and _deletes_volume(cloud, other.id, member.id)
        }
    if kind and kind.service == _OCTAVIA:
        return {
            other.id
            for other in others
            for parent_kind in (
                octavia.LISTENER,
                octavia.POOL,
                octavia.L7_POLICY,
            )
            if other.kind is parent_kind
            and member.id in _descendant_ids(cloud, parent_kind, other.id)
        }
    return set()


def _deletes_volume(cloud: Cloud, server_id: str, volume_id: str) -> bool:
    """Return whether a server has a volume with ``delete_on_termination``."""
    server = cloud.get(nova.SERVER, server_id) or {}
    return any(
        volume['id'] == volume_id and volume['delete_on_termination']
        for volume in server.get('os-extended-volumes:volumes_attached', ())
    )


def _stuck_with(cloud: Cloud, kind: Kind, found: ApiObject) -> set[str]:
    """Return the IDs of an object's load balancer and of all that it has.

    Return none if the load balancer is ACTIVE. Octavia deletes nothing under
    one that is not.
    """
    links = [found] if kind is octavia.BALANCER else found.get('loadbalancers')
    stuck = set()
    for link in links or ():
        balancer = cloud.get(octavia.BALANCER, link['id'])
        if balancer and balancer['provisioning_status'] != 'ACTIVE':
            stuck.add(link['id'])
            stuck |= _descendant_ids(cloud, octavia.BALANCER, link['id'])
    return stuck


def _descendant_ids(cloud: Cloud, kind: Kind, object_id: str) -> set[str]:
    return {each.id for each in octavia.descendants(cloud, kind, object_id)}
