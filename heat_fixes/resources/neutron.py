"""Neutron's types.

For a delete that is held up, Heat 18 to 27 report only "in use".
"""

from __future__ import annotations

from typing import Any

from heat.engine.resource import Resource
from heat.engine.resources.aws.ec2 import security_group as aws_group
from heat.engine.resources.aws.ec2 import subnet as aws_subnet
from heat.engine.resources.aws.ec2 import vpc
from heat.engine.resources.openstack.neutron import (
    floatingip,
    net,
    port,
    provider_net,
    router,
    security_group,
    security_group_rule,
    subnet,
    trunk,
)
from neutronclient.common import exceptions as neutron_errors

from heat_fixes import action_context, errors, features
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import proof, resend
from heat_fixes.kinds import neutron as kinds
from heat_fixes.resources import blockers, ownership, siblings
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled
from heat_fixes.text import sanitize


class NamesBlockers(siblings.AwaitsSiblings, journaled.JournaledResource):
    """Says what is in the way when Neutron refuses a delete."""

    @overrides(features.BLOCKERS)
    def handle_delete(self) -> Any:
        kind = self.creates[0]
        try:
            return super().handle_delete()
        except Exception as error:
            # Neutron 29 forbids the delete of a port that a server has.
            forbidden = kind is kinds.PORT and isinstance(
                error, neutron_errors.Forbidden
            )
            if not (
                forbidden or self.client_plugin('neutron').is_conflict(error)
            ):
                raise
            found = blockers.diagnose(self, kind)
            if forbidden and not found.blockers:
                raise
            raise errors.InUse(
                f'{found.lead()}. Neutron cannot delete '
                f'{kind.name} {sanitize(self.resource_id)}. '
                f'{found.reason()} Neutron said "{sanitize(error)}"',
                found.blockers or (),
            ) from error

    def awaited_change(self, error: Exception) -> str | None:
        """Templates often leave out an order that Neutron insists on."""
        if not (
            features.is_enabled(features.DELETE_CLEANUP)
            and isinstance(error, errors.InUse)
            and error.blockers
        ):
            return None
        going = all(
            each.is_own
            and any(
                ownership.will_be_deleted(self, key)
                for key in each.goes_with or [each.id]
            )
            for each in error.blockers
        )
        first = error.blockers[0]
        return f'for the delete of {first.kind} {first.id}' if going else None


class _DeletesRulesWithGroup(Resource):
    @overrides(features.DELETE_CLEANUP)
    def handle_delete(self) -> None:
        # Heat 18 to 27 first delete every rule, and so cut off the workload
        # that keeps the group alive. Neutron removes a group's rules with it,
        # and the rules of other groups that refer to it.
        if self.resource_id is not None:
            with self.client_plugin('neutron').ignore_not_found:
                self.client('neutron').delete_security_group(self.resource_id)


class Net(NamesBlockers, net.Net):
    creates = (kinds.NETWORK,)


class ProviderNet(NamesBlockers, provider_net.ProviderNet):
    creates = (kinds.NETWORK,)


class VPC(NamesBlockers, vpc.VPC):
    creates = kinds.NETWORK, kinds.ROUTER


class Subnet(NamesBlockers, subnet.Subnet):
    creates = (kinds.SUBNET,)


class AwsSubnet(NamesBlockers, aws_subnet.Subnet):
    creates = (kinds.SUBNET,)

    @overrides(features.RESUME)
    def handle_create(self) -> None:
        """A create that is resumed may have put it on the router already."""
        try:
            super().handle_create()
        except neutron_errors.BadRequest:
            if not (self.resumed and self._is_on_its_router()):
                raise

    def _is_on_its_router(self) -> bool:
        client = self.client()
        found = vpc.VPC.router_for_vpc(client, self.properties[self.VPC_ID])
        return bool(found) and any(
            address['subnet_id'] == self.resource_id
            for each in client.list_ports(device_id=found['id'])['ports']
            for address in each['fixed_ips']
        )


def _opens(rule: Any) -> list[str]:
    keys = 'direction', 'protocol', 'port_range_min', 'port_range_max'
    return [str(rule.get(key)).lower() for key in keys]


class SecurityGroup(
    NamesBlockers, _DeletesRulesWithGroup, security_group.SecurityGroup
):
    creates = (kinds.SECURITY_GROUP,)

    @overrides(features.UPDATES)
    def handle_update(
        self, json_snippet: Any, tmpl_diff: Any, prop_diff: dict[str, Any]
    ) -> Any:
        """Leave the rules that belong to ``OS::Neutron::SecurityGroupRule``.

        Heat 18 to 27 delete those too when a group's own rules change. One
        that is like a rule of the group's may be moving there, and still goes.
        """
        client = self.client()
        delete = client.delete_security_group_rule
        own = [_opens(each) for each in prop_diff.get(self.RULES) or ()]

        def delete_unless_held(rule_id: str) -> None:
            if proof.is_held(self.context, rule_id):
                rule = cloud.of(self).get(kinds.SECURITY_GROUP_RULE, rule_id)
                if rule and _opens(rule) not in own:
                    return
            delete(rule_id)

        with action_context.replaced(
            client, delete_security_group_rule=delete_unless_held
        ):
            return super().handle_update(json_snippet, tmpl_diff, prop_diff)


class AwsSecurityGroup(
    NamesBlockers, _DeletesRulesWithGroup, aws_group.SecurityGroup
):
    creates = (kinds.SECURITY_GROUP,)


class SecurityGroupRule(
    journaled.JournaledResource, security_group_rule.SecurityGroupRule
):
    creates = (kinds.SECURITY_GROUP_RULE,)


class Router(NamesBlockers, router.Router):
    creates = (kinds.ROUTER,)


class _RemovesInterfaceOnce(Resource):
    @overrides(features.DELETE_CLEANUP)
    def handle_delete(self) -> None:
        """Remove a router's interface, and check for it after a lost reply."""
        remove = super().handle_delete

        def send() -> bool:
            remove()
            return True

        def has_gone() -> bool | None:
            ports = kinds.interface_ports(cloud.of(self), self.resource_id)
            return None if ports else True

        resend.until_settled(send, has_gone, settle=2)


class RouterInterface(
    NamesBlockers, _RemovesInterfaceOnce, router.RouterInterface
):
    creates = (kinds.ROUTER_INTERFACE,)


class Port(NamesBlockers, port.Port):
    creates = (kinds.PORT,)


class FloatingIP(
    siblings.AwaitsRouter, journaled.JournaledResource, floatingip.FloatingIP
):
    creates = (kinds.FLOATING_IP,)


class FloatingIPAssociation(
    siblings.AwaitsRouter, floatingip.FloatingIPAssociation
):
    pass


class Trunk(journaled.JournaledResource, trunk.Trunk):
    creates = (kinds.TRUNK,)


TYPES = {
    'AWS::EC2::SecurityGroup': AwsSecurityGroup,
    'AWS::EC2::Subnet': AwsSubnet,
    'AWS::EC2::VPC': VPC,
    'OS::Neutron::FloatingIP': FloatingIP,
    'OS::Neutron::FloatingIPAssociation': FloatingIPAssociation,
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
