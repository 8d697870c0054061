"""Finds the objects outside a stack that would prevent the stack's delete."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from heat_fixes.kinds import cinder, neutron, nova, octavia
from heat_fixes.kinds.blockers import Blocker
from heat_fixes.kinds.kind import Cloud, Kind

# The kind of object that each Heat resource type makes, for code that has only
# the type's name. This repeats the first of ``creates`` in the plugin's class,
# which the ``openstack`` client cannot import.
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

# The types below cannot be blocked. Nothing is known of the blockers of a type
# that is neither among them nor in BY_TYPE.

# These exist only together with the objects that their properties name.
_DEPENDENT = (
    '*::VolumeAttachment',
    '*Association',
    '*RoleAssignment',
    'OS::Designate::RecordSet',
    'OS::Neutron::ExtraRoute*',
    'OS::Neutron::FloatingIPPortForward',
    'OS::Neutron::QoS*Rule',
)
# These need no other object of the stack.
_INDEPENDENT = (
    '*::Quota',
    'AWS::AutoScaling::*',
    'AWS::CloudFormation::*',
    'AWS::EC2::EIP',
    'AWS::IAM::*',
    'OS::Aodh::*',
    'OS::Heat::*',
    'OS::Keystone::User',
    'OS::Nova::Flavor',
    'OS::Nova::FloatingIP',
    'OS::Zaqar::*',
)
# The type whose object is a top-level stack of its own.
REMOTE_STACK = 'OS::Heat::Stack'

# The physical ID of a volume attachment is its volume's ID, and that of a set
# of routes is its router's ID. A prefix tells these resources from the volume
# and the router. The keys are the last part of the resource type's name.
_ID_PREFIXES = {'VolumeAttachment': 'attachment:', 'ExtraRouteSet': 'routes:'}


class StackResource(NamedTuple):
    """A resource of a stack, or of one of its nested stacks.

    An engine sends these fields to the commands, so they may not change.
    """

    # The name by which to report the resource, such as 'group/0/volume'.
    path: str
    # The resource type, such as 'OS::Cinder::Volume', after any mapping in
    # the stack's environment.
    type: str
    # The physical ID, which is empty if the resource has no object.
    id: str
    # Whether a deletion policy, or a retained parent, has the stack's delete
    # leave the object in place.
    is_kept: bool = False
    # Whether a user has asked to retain this very resource.
    is_marked: bool = False
    # The physical IDs of the stack's resources that its properties name.
    refers_to: Sequence[str] = ()
    # The IDs of the ports that Heat has made for a server, and deletes too.
    port_ids: Sequence[str] = ()

    @property
    def is_to_go(self) -> bool:
        """Return whether there is an object that the stack is to delete.

        Only such a resource can be blocked. Any other's object may block.
        """
        return bool(self.id) and not (self.is_kept or self.is_marked)

    @property
    def kind(self) -> Kind | None:
        """Return the kind of the resource's object, if it is known."""
        return BY_TYPE.get(self.type)

    @property
    def is_of_unknown_type(self) -> bool:
        """Return whether the resource could have blockers that none finds."""
        if self.type == REMOTE_STACK:
            return True
        return not (self.kind or self._is_any_of(_DEPENDENT + _INDEPENDENT))

    @property
    def is_dependent(self) -> bool:
        """Return whether its object goes with any of those it refers to."""
        return self._is_any_of(_DEPENDENT)

    def _is_any_of(self, patterns: Iterable[str]) -> bool:
        return any(fnmatch.fnmatchcase(self.type, each) for each in patterns)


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
        if member.is_to_go:
            short_type = member.type.rpartition(':')[2]
            keys.add(_ID_PREFIXES.get(short_type, '') + member.id)
            keys.update(member.port_ids)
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


class Survey:
    """Finds the blockers of a stack in a project, with reads alone.

    The cloud is asked once about each resource. After a service has failed,
    its other resources are skipped, and all results are incomplete.
    """

    def __init__(self, cloud: Cloud, project_id: str) -> None:
        self.cloud = cloud
        # The error of each service that has failed, by the service's type.
        self.failures: dict[str, Exception] = {}
        self.project_id = project_id
        self._blockers: dict[tuple[str, str], list[Blocker]] = {}

    def blocked(self, members: Sequence[StackResource]) -> list[Blocked]:
        """Return each outside object with each resource that it blocks.

        ``members`` are all of the stack's resources.
        """
        own = own_keys(members)
        found = [
            Blocked(blocker, member)
            for member in members
            if member.is_to_go
            for blocker in outside(self._blockers_of(member), own)
        ]
        for blocker, _ in found:
            if service := blocker.unreachable_service:
                error = ConnectionError('it gave no answer')
                self.failures.setdefault(service, error)
        return found

    @contextlib.contextmanager
    def asking(self, kind: Kind) -> Iterator[None]:
        """Note an error in a block as a failure of a kind's service."""
        try:
            yield
        except Exception as error:  # Each client has errors of its own.
            self.failures[kind.service] = error

    def _blockers_of(self, member: StackResource) -> list[Blocker]:
        kind, key = member.kind, (member.type, member.id)
        is_due = kind and kind.service not in self.failures
        if kind and kind.blockers and is_due and key not in self._blockers:
            with self.asking(kind):
                if kind is neutron.PORT:
                    found = self._port_holders.get(member.id, [])
                else:
                    found = list(kind.blockers(self.cloud, member.id))
                self._blockers[key] = found
        return self._blockers.get(key, [])

    @functools.cached_property
    def _port_holders(self) -> dict[str, list[Blocker]]:
        """The blockers of all the project's ports, from a single list."""
        return neutron.port_holders(self.cloud, project_id=self.project_id)
