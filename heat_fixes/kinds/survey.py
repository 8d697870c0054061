"""What outside a stack is in the way of its delete."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from heat_fixes.kinds import cinder, neutron, nova, octavia
from heat_fixes.kinds.blockers import Blocker
from heat_fixes.kinds.kind import Cloud, Kind

BY_TYPE = {
    'AWS::EC2::Instance': nova.SERVER,
    'AWS::EC2::SecurityGroup': neutron.SECURITY_GROUP,
    'AWS::EC2::Volume': cinder.VOLUME,
    'OS::Cinder::Volume': cinder.VOLUME,
    'OS::Neutron::FloatingIP': neutron.FLOATING_IP,
    'OS::Neutron::Net': neutron.NETWORK,
    'OS::Neutron::Port': neutron.PORT,
    'OS::Neutron::ProviderNet': neutron.NETWORK,
    'OS::Neutron::Router': neutron.ROUTER,
    'OS::Neutron::RouterInterface': neutron.ROUTER_INTERFACE,
    'OS::Neutron::SecurityGroup': neutron.SECURITY_GROUP,
    'OS::Neutron::SecurityGroupRule': neutron.SECURITY_GROUP_RULE,
    'OS::Neutron::Subnet': neutron.SUBNET,
    'OS::Neutron::Trunk': neutron.TRUNK,
    'OS::Nova::KeyPair': nova.KEY_PAIR,
    'OS::Nova::Server': nova.SERVER,
    'OS::Nova::ServerGroup': nova.SERVER_GROUP,
    'OS::Octavia::HealthMonitor': octavia.HEALTH_MONITOR,
    'OS::Octavia::L7Policy': octavia.L7_POLICY,
    'OS::Octavia::L7Rule': octavia.L7_RULE,
    'OS::Octavia::Listener': octavia.LISTENER,
    'OS::Octavia::LoadBalancer': octavia.BALANCER,
    'OS::Octavia::Pool': octavia.POOL,
    'OS::Octavia::PoolMember': octavia.MEMBER,
}


class StackResource(NamedTuple):
    """A resource of the stack, at any depth."""

    path: str
    type: str
    id: str  # its physical ID
    is_kept: bool = False  # so that nothing can be in its way


class Blocked(NamedTuple):
    blocker: Blocker
    member: StackResource


def own_keys(members: Iterable[StackResource]) -> set[str]:
    # An attachment has its volume's ID, and a set of routes its router's.
    prefixes = {'VolumeAttachment': 'attachment:', 'ExtraRouteSet': 'routes:'}
    return {
        prefixes.get(each.type.rpartition(':')[2], '') + each.id
        for each in members
        if not each.is_kept
    }


def outside(blockers: Iterable[Blocker], own: set[str]) -> Iterator[Blocker]:
    for each in blockers:
        if own.isdisjoint(each.goes_with or [each.id]):
            # The stack's server or router, on a port that is not the stack's.
            yield each.port if each.port and each.id in own else each


def survey(
    cloud: Cloud,
    project_id: str,
    members: Sequence[StackResource],
    failed: Callable[[Kind, Exception], None],
) -> list[Blocked]:
    """Each blocker once. A service that has ``failed`` is not asked again."""
    own, down = own_keys(members), set()
    found: dict[tuple[str, str], Blocked] = {}

    @functools.cache  # one call, however many ports there are
    def port_holders() -> dict[str, list[Blocker]]:
        return neutron.port_holders(cloud, project_id=project_id)

    for member in members:
        kind = BY_TYPE.get(member.type)
        if member.is_kept or not (kind and kind.blockers):
            continue
        try:
            if kind.service in down:
                continue
            if kind is neutron.PORT:
                blockers = port_holders().get(member.id, [])
            else:
                blockers = list(kind.blockers(cloud, member.id))
        except Exception as error:  # each client has errors of its own
            down.add(kind.service)
            failed(kind, error)
            continue
        for each in outside(blockers, own):
            key = each.kind, each.owner * (each.kind == 'route') + each.id
            found.setdefault(key, Blocked(each, member))
            if (
                each.unreachable_service
                and each.unreachable_service not in down
            ):
                down.add(each.unreachable_service)
                failed(octavia.BALANCER, ConnectionError('it gave no answer'))
    return list(found.values())
