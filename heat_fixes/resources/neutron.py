"""Neutron's types, and the ``AWS::EC2`` types that use Neutron.

When Neutron refuses a delete, Heat 18 to 27 report only that the object is in
use. Most types here name what uses the object, and keep a journal of their
creates.
"""

from __future__ import annotations

import re
from typing import Any

import netaddr
from heat.engine.resource import Resource
from heat.engine.resources.aws.ec2 import security_group as aws_group
from heat.engine.resources.aws.ec2 import subnet as aws_subnet
from heat.engine.resources.aws.ec2 import vpc
from heat.engine.resources.openstack.neutron import (
    net,
    port,
    provider_net,
    router,
    security_group,
    security_group_rule,
    subnet,
    trunk,
)
from heat.engine.rsrc_defn import ResourceDefinition
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import action_context, errors, features
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import proof, resend
from heat_fixes.kinds import neutron as kinds
from heat_fixes.kinds.blockers import Blocker
from heat_fixes.kinds.kind import UUID
from heat_fixes.resources import blockers, holders, ownership, siblings
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled

# For how long the lost removal of a router's interface is first given to take
# effect, before it is sent again.
_REMOVAL_SETTLE_SECONDS = 2


class NamesBlockers(siblings.AwaitsSiblings, journaled.JournaledResource):
    """Names what is in the way when Neutron refuses a delete."""

    @overrides(features.BLOCKERS)
    def handle_delete(self) -> Any:
        """Delete the object, or raise InUse with the objects that block it."""
        kind = self.creates[0]
        try:
            return super().handle_delete()
        except Exception as error:
            # Neutron 29 forbids the delete of a port that a server has.
            is_forbidden_port = kind is kinds.PORT and isinstance(
                error, neutron_errors.Forbidden
            )
            if not (
                is_forbidden_port
                or self.client_plugin('neutron').is_conflict(error)
            ):
                raise
            diagnosis = blockers.diagnose(self, kind)
            if is_forbidden_port and not diagnosis.blockers:
                raise
            raise errors.InUse(
                diagnosis.refusal(
                    'Neutron', kind.name, self.resource_id, error
                ),
                diagnosis.blockers or (),
            ) from error

    def awaited_change(self, error: Exception) -> str | None:
        """Describe the wait, if this operation is to delete every blocker.

        Templates often leave out a dependency whose order Neutron enforces.
        """
        if not (
            features.is_enabled(features.DELETE_CLEANUP)
            and isinstance(error, errors.InUse)
            and error.blockers
        ):
            return None
        if not all(map(self._will_be_deleted, error.blockers)):
            return None
        first = error.blockers[0]
        return f'for the delete of {first.kind} {first.id}'

    def _will_be_deleted(self, blocker: Blocker) -> bool:
        """Return whether the current operation is to remove a blocker."""
        return blocker.is_own and any(
            ownership.will_be_deleted(self, physical_id)
            for physical_id in blocker.goes_with or [blocker.id]
        )


class _DeletesRulesWithGroup(Resource):
    """Deletes a security group together with its rules, or not at all."""

    @overrides(features.DELETE_CLEANUP)
    def handle_delete(self) -> None:
        """Delete the group without deleting its rules first.

        Heat 18 to 27 first delete every rule. If the group is then found to
        be in use, its servers have already lost their traffic. Neutron itself
        removes a group's rules with the group, and also the rules of other
        groups that refer to it.
        """
        if self.resource_id is not None:
            with self.client_plugin('neutron').ignore_not_found:
                self.client('neutron').delete_security_group(self.resource_id)


class Net(NamesBlockers, net.Net):
    """The plugin's ``OS::Neutron::Net``."""

    creates = (kinds.NETWORK,)


class ProviderNet(NamesBlockers, provider_net.ProviderNet):
    """The plugin's ``OS::Neutron::ProviderNet``."""

    creates = (kinds.NETWORK,)


class VPC(NamesBlockers, vpc.VPC):
    """The plugin's ``AWS::EC2::VPC``."""

    creates = kinds.NETWORK, kinds.ROUTER


class Subnet(NamesBlockers, holders.NamesHolder, subnet.Subnet):
    """The plugin's ``OS::Neutron::Subnet``."""

    creates = (kinds.SUBNET,)

    def find_holders(self, refusal: str) -> list[str]:
        """Return the subnets of the network whose addresses overlap."""
        if 'overlaps' not in refusal:
            return []
        wanted = netaddr.IPSet([self.properties[self.CIDR]])
        network_id = self.properties[self.NETWORK]
        return [
            other['id']
            for other in cloud.of(self).list(
                kinds.SUBNET, network_id=network_id
            )
            if wanted & netaddr.IPSet([other['cidr']])
        ]


class AwsSubnet(NamesBlockers, aws_subnet.Subnet):
    """The plugin's ``AWS::EC2::Subnet``."""

    creates = (kinds.SUBNET,)

    @overrides(features.RESUME)
    def handle_create(self) -> None:
        """Create the subnet, and add it to its VPC's router.

        Neutron refuses to add a subnet twice. In a resumed create that refusal
        is ignored, if the engine that died had added the subnet already.
        """
        try:
            super().handle_create()
        except neutron_errors.BadRequest:
            if not (self.resumed and self._is_on_its_router()):
                raise

    def _is_on_its_router(self) -> bool:
        client = self.client()
        vpc_id = self.properties[self.VPC_ID]
        vpc_router = vpc.VPC.router_for_vpc(client, vpc_id)
        if not vpc_router:
            return False
        interfaces = client.list_ports(device_id=vpc_router['id'])['ports']
        return any(
            address['subnet_id'] == self.resource_id
            for interface in interfaces
            for address in interface['fixed_ips']
        )


def _traffic_of(rule: dict[str, Any]) -> list[str]:
    """Return a rule's direction, protocol and ports, in a comparable form."""
    keys = 'direction', 'protocol', 'port_range_min', 'port_range_max'
    return [str(rule.get(key)).lower() for key in keys]


class SecurityGroup(
    NamesBlockers, _DeletesRulesWithGroup, security_group.SecurityGroup
):
    """The plugin's ``OS::Neutron::SecurityGroup``."""

    creates = (kinds.SECURITY_GROUP,)

    @overrides(features.UPDATES)
    def handle_update(
        self,
        json_snippet: ResourceDefinition,
        tmpl_diff: ResourceDefinition.Diff,
        prop_diff: dict[str, Any],
    ) -> None:
        """Update the group, and keep the rules that other resources hold.

        When a group's inline rules change, Heat 18 to 27 also delete the rules
        of ``OS::Neutron::SecurityGroupRule`` resources. Such a rule is still
        deleted if it resembles one of the new inline rules, because the update
        may be moving the rule into the group's own definition.
        """
        client = self.client()
        delete = client.delete_security_group_rule
        inline = [_traffic_of(r) for r in prop_diff.get(self.RULES) or ()]

        def delete_unless_held(rule_id: str) -> None:
            if proof.is_held(self.context, rule_id):
                rule = cloud.of(self).get(kinds.SECURITY_GROUP_RULE, rule_id)
                if rule and _traffic_of(rule) not in inline:
                    return
            delete(rule_id)

        with action_context.replaced(
            client, delete_security_group_rule=delete_unless_held
        ):
            return super().handle_update(json_snippet, tmpl_diff, prop_diff)


class AwsSecurityGroup(
    NamesBlockers, _DeletesRulesWithGroup, aws_group.SecurityGroup
):
    """The plugin's ``AWS::EC2::SecurityGroup``."""

    creates = (kinds.SECURITY_GROUP,)


class SecurityGroupRule(
    holders.NamesHolder, security_group_rule.SecurityGroupRule
):
    """The plugin's ``OS::Neutron::SecurityGroupRule``."""

    creates = (kinds.SECURITY_GROUP_RULE,)

    def find_holders(self, refusal: str) -> list[str]:
        """Return the equal rule, whose ID is in Neutron's refusal."""
        return re.findall(f'Rule id is ({UUID})', refusal)


class Router(NamesBlockers, router.Router):
    """The plugin's ``OS::Neutron::Router``."""

    creates = (kinds.ROUTER,)


class _RemovesInterfaceOnce(Resource):
    """Resends the removal of a router's interface only if it had no effect."""

    @overrides(features.DELETE_CLEANUP)
    def handle_delete(self) -> None:
        """Remove a router's interface, and check for it after a lost reply."""
        remove = super().handle_delete

        def send() -> bool:
            remove()
            return True

        def has_gone() -> bool | None:
            ports = kinds.interface_ports(cloud.of(self), self.resource_id)
            return None if ports else True  # None means "no effect yet"

        resend.until_settled(send, has_gone, settle=_REMOVAL_SETTLE_SECONDS)


class _LeavesInterfaceToSuccessor(Resource):
    """Keeps a router's interface that another resource has made since."""

    @overrides(features.UPDATES)
    def handle_delete(self) -> None:
        """Remove the interface, unless a resource that stays holds it too.

        That is so after the replace of a resource whose interface had gone.
        Heat 18 to 27 then remove the replacement's interface.
        """
        others = (
            ownership.holders(self, self.resource_id)
            if self.resource_id
            else []
        )
        if all(row.action == self.DELETE for row in others):
            super().handle_delete()


class RouterInterface(
    NamesBlockers,
    holders.NamesHolder,
    _LeavesInterfaceToSuccessor,
    _RemovesInterfaceOnce,
    router.RouterInterface,
):
    """The plugin's ``OS::Neutron::RouterInterface``."""

    creates = (kinds.ROUTER_INTERFACE,)

    def find_holders(self, refusal: str) -> list[str]:
        """Return the physical ID of the same interface, if it exists."""
        key = self.SUBNET if self.properties[self.SUBNET] else self.PORT
        router_id = self.properties[self.ROUTER]
        physical_id = f'{router_id}:{key}_id={self.properties[key]}'
        exists = kinds.interface_ports(cloud.of(self), physical_id)
        return [physical_id] if exists else []


class Port(NamesBlockers, holders.NamesHolder, port.Port):
    """The plugin's ``OS::Neutron::Port``."""

    creates = (kinds.PORT,)

    def find_holders(self, refusal: str) -> list[str]:
        """Return the network's ports that have a wanted IP or MAC address."""
        filters = [
            {'fixed_ips': f'ip_address={address}'}
            for fixed_ip in self.properties[self.FIXED_IPS] or ()
            if (address := fixed_ip[self.FIXED_IP_IP_ADDRESS])
        ]
        if mac := self.properties[self.MAC_ADDRESS]:
            filters.append({'mac_address': mac})
        api, network_id = cloud.of(self), self.properties[self.NETWORK]
        return [
            other['id']
            for each in filters
            for other in api.list(kinds.PORT, network_id=network_id, **each)
        ]


class Trunk(journaled.JournaledResource, trunk.Trunk):
    """The plugin's ``OS::Neutron::Trunk``."""

    creates = (kinds.TRUNK,)


TYPES = {
    'AWS::EC2::SecurityGroup': AwsSecurityGroup,
    'AWS::EC2::Subnet': AwsSubnet,
    'AWS::EC2::VPC': VPC,
    'OS::Neutron::Net': Net,
    'OS::Neutron::Port': Port,
    'OS::Neutron::ProviderNet': ProviderNet,
    'OS::Neutron::Router': Router,
    'OS::Neutron::RouterInterface': RouterInterface,
    'OS::Neutron::SecurityGroup': SecurityGroup,
    'OS::Neutron::SecurityGroupRule': SecurityGroupRule,
    'OS::Neutron::Subnet': Subnet,
    'OS::Neutron::Trunk': Trunk,
}
