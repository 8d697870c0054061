"""Works out which resources must be retained for a stack's delete to finish.

This serves ``openstack stack resource retain --failed``. A resource is added
if its delete would be refused, or if its delete would remove an object that is
to stay. A resource that cannot be judged is added too, since a leftover can be
deleted later and a deleted object cannot be brought back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from heat_fixes.kinds import cinder, neutron, nova, octavia, survey
from heat_fixes.kinds.kind import Cloud, Kind
from heat_fixes.kinds.survey import StackResource, Survey

_OCTAVIA = octavia.BALANCER.service


def plan(
    finder: Survey, members: Sequence[StackResource], first: dict[str, str]
) -> dict[str, str]:
    """Return why to retain each resource that must stay, by the path.

    ``first`` has the resources to begin with, in the same form. In the result,
    each resource comes after the one that it is retained for.
    """
    reasons = dict(first)
    examined: set[StackResource] = set()
    while True:
        marked = [each for each in members if each.path in reasons]
        after = [
            each._replace(is_kept=each.is_kept or each.path in reasons)
            for each in members
        ]
        to_go = [
            each
            for each in after
            if not each.is_kept and each.type != survey.REMOTE_STACK
        ]
        count = len(reasons)
        for member in marked:
            if member not in examined:
                examined.add(member)
                for other, why in _needed_by(finder, member, to_go):
                    reasons.setdefault(other.path, why)
        for blocker, member in finder.blocked(after):
            why = f'{blocker.kind} {blocker.id} is in its way'
            reasons.setdefault(member.path, why)
        for member in to_go:
            if member.kind and member.kind.service in finder.failures:
                why = f'the {member.kind.service} service cannot be asked'
                reasons.setdefault(member.path, why)
        if len(reasons) == count:
            return reasons


def _needed_by(
    finder: Survey, member: StackResource, others: list[StackResource]
) -> Iterator[tuple[StackResource, str]]:
    """Yield the resources that must stay with one, each with the reason."""
    container_ids: set[str] = set()
    stuck_ids: set[str] = set()
    kind = cinder.VOLUME if _is_attachment(member) else member.kind
    if kind and member.id and kind.service not in finder.failures:
        with finder.asking(kind):
            container_ids = _containers(finder.cloud, member, others)
            stuck_ids = _stuck_with(finder.cloud, member)
    # Without Cinder, nothing says which server would take a volume with it.
    may_have_server = kind is cinder.VOLUME and kind.service in finder.failures
    family = member.type.rpartition('::')[0]  # such as 'OS::Designate'
    for other in others:
        if other.kind and other.id in container_ids:
            yield other, f'its delete would remove {member.path}'
        elif other.kind and other.id in stuck_ids:
            yield other, f'the load balancer of {member.path} is not ACTIVE'
        elif (may_have_server and other.kind is nova.SERVER) or (
            other.is_of_unknown_type and other.type.startswith(f'{family}::')
        ):
            yield other, f'{member.path} may need it'


def _is_attachment(member: StackResource) -> bool:
    return member.type.endswith('::VolumeAttachment')


def _containers(
    cloud: Cloud, member: StackResource, others: list[StackResource]
) -> set[str]:
    """Return the IDs of the objects whose delete would remove a resource's."""
    kind = member.kind
    if kind is neutron.SUBNET:
        subnet = cloud.get(kind, member.id) or {}
        return {subnet.get('network_id', '')}
    if kind is neutron.SECURITY_GROUP_RULE:
        rule = cloud.get(kind, member.id) or {}
        fields = 'security_group_id', 'remote_group_id'
        return {rule.get(field) or '' for field in fields}
    if kind is cinder.VOLUME or _is_attachment(member):
        volume = cloud.get(cinder.VOLUME, member.id) or {}
        server_ids = {
            each['server_id'] for each in volume.get('attachments', ())
        }
        return {
            other.id
            for other in others
            if other.id in server_ids
            and (kind is None or _deletes_volume(cloud, other.id, member.id))
        }
    if kind and kind.service == _OCTAVIA:
        return {
            other.id
            for other in others
            if other.kind
            in (octavia.LISTENER, octavia.POOL, octavia.L7_POLICY)
            and other.kind
            and member.id in _descendant_ids(cloud, other.kind, other.id)
        }
    return set()


def _deletes_volume(cloud: Cloud, server_id: str, volume_id: str) -> bool:
    """Return whether a server has a volume with ``delete_on_termination``."""
    server = cloud.get(nova.SERVER, server_id) or {}
    return any(
        volume['id'] == volume_id and volume['delete_on_termination']
        for volume in server.get('os-extended-volumes:volumes_attached', ())
    )


def _stuck_with(cloud: Cloud, member: StackResource) -> set[str]:
    """Return the IDs of a resource's load balancer and of all that it has.

    Return none if the load balancer is ACTIVE. Octavia deletes nothing under
    one that is not.
    """
    kind = member.kind
    if kind not in (octavia.BALANCER, octavia.LISTENER, octavia.POOL):
        return set()
    assert kind
    found = cloud.get(kind, member.id) or {}
    stuck = set()
    for link in found.get('loadbalancers', [found] if found else []):
        balancer = cloud.get(octavia.BALANCER, link['id'])
        if balancer and balancer['provisioning_status'] != 'ACTIVE':
            stuck.add(link['id'])
            stuck |= _descendant_ids(cloud, octavia.BALANCER, link['id'])
    return stuck


def _descendant_ids(cloud: Cloud, kind: Kind, object_id: str) -> set[str]:
    return {each.id for each in octavia.descendants(cloud, kind, object_id)}
