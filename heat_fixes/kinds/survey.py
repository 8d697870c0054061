"""Finds the objects outside a stack that would prevent the stack's delete."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from heat_fixes.kinds import cinder, neutron, nova, octavia
from heat_fixes.kinds.blockers import Blocker
from heat_fixes.kinds.kind import Cloud, Kind

# The kind of object that each Heat resource type makes, for code that has only
# the type's name. This repeats the first of ``creates`` in the plugin's class,
# which the ``openstack`` client cannot import. ``survey`` skips other types.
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

# The physical ID of a volume attachment is its volume's ID, and that of a set
# of routes is its router's ID. A prefix tells these resources from the volume
# and the router. The keys are the last part of the resource type's name.
_ID_PREFIXES = {'VolumeAttachment': 'attachment:', 'ExtraRouteSet': 'routes:'}


class StackResource(NamedTuple):
    """A resource of a stack, or of one of its nested stacks."""

    # The name by which to report the resource, such as 'group/0/volume'.
    path: str
    # The resource type, such as 'OS::Cinder::Volume'.
    type: str
    # The physical ID.
    id: str
    # Whether the stack's delete leaves the object in place. Nothing can block
    # such a resource, and its object may block others.
    is_kept: bool = False


class Blocked(NamedTuple):
    """A blocker, and the stack's resource whose delete it prevents."""

    blocker: Blocker
    resource: StackResource


def own_keys(members: Iterable[StackResource]) -> set[str]:
    """Return the physical IDs of the resources that a stack's delete removes.

    Some IDs get a prefix, to match their spelling in ``Blocker.goes_with``.
    """
    keys = set()
    for member in members:
        if not member.is_kept:
            short_type = member.type.rpartition(':')[2]
            keys.add(_ID_PREFIXES.get(short_type, '') + member.id)
    return keys


def outside(blockers: Iterable[Blocker], own: set[str]) -> Iterator[Blocker]:
    """Yield the blockers that remain once the IDs in ``own`` are deleted."""
    for blocker in blockers:
        if not own.isdisjoint(blocker.goes_with or [blocker.id]):
            continue
        if blocker.port and blocker.id in own:
            # The stack's own server or router uses a port that is not the
            # stack's. The port is what will remain.
            yield blocker.port
        else:
            yield blocker


def survey(
    cloud: Cloud,
    project_id: str,
    members: Sequence[StackResource],
    failed: Callable[[Kind, Exception], None],
) -> list[Blocked]:
    """Return each object outside a stack that would prevent its delete.

    ``members`` are the stack's resources, and ``project_id`` is its project.
    An object that blocks several resources is returned once, with the first.

    The survey only reads. If a service fails, ``failed`` is called with a kind
    of that service and the error, and the service's other resources are
    skipped. The result is then incomplete.
    """
    own = own_keys(members)
    failed_services = set()
    found: dict[tuple[str, str], Blocked] = {}

    @functools.cache  # One list serves all of the stack's ports.
    def port_holders() -> dict[str, list[Blocker]]:
        return neutron.port_holders(cloud, project_id=project_id)

    for member in members:
        kind = BY_TYPE.get(member.type)
        if member.is_kept or not kind or not kind.blockers:
            continue
        if kind.service in failed_services:
            continue
        try:
            if kind is neutron.PORT:
                blockers = port_holders().get(member.id, [])
            else:
                blockers = list(kind.blockers(cloud, member.id))
        except Exception as error:  # Each client has errors of its own.
            failed_services.add(kind.service)
            failed(kind, error)
            continue
        for blocker in outside(blockers, own):
            found.setdefault(_unique_key(blocker), Blocked(blocker, member))
            # Only Octavia is ever asked about another service's blocker.
            service = blocker.unreachable_service
            if service and service not in failed_services:
                failed_services.add(service)
                failed(octavia.BALANCER, ConnectionError('it gave no answer'))
    return list(found.values())


def _unique_key(blocker: Blocker) -> tuple[str, str]:
    """Return a key that is the same for two reports of the same object."""
    if blocker.kind == 'route':
        # The ID is only the destination. The owner names next hop and router.
        return blocker.kind, blocker.owner + blocker.id
    return blocker.kind, blocker.id
