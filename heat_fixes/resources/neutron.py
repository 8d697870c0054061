"""Neutron's types whose delete can be held up from outside the stack.

Heat 18 to 27 report only "in use".
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import netaddr
from heat.engine import resource
from heat.engine.resources.aws.ec2 import security_group as aws_group
from heat.engine.resources.aws.ec2 import subnet as aws_subnet
from heat.engine.resources.aws.ec2 import vpc
from heat.engine.resources.openstack.neutron import (
    net,
    provider_net,
    router,
    security_group,
    security_group_rule,
    subnet,
)

from heat_fixes import errors
from heat_fixes.clients import operation, resend
from heat_fixes.resources import blockers, relatives


class NamesBlockers(resource.Resource):
    """By default the blockers are the ports that match a filter."""

    kind: str
    port_filter: tuple[str, str]  # in Neutron's API, and in the command
    filter_value = ('{}', '{}')
    # The owners of the ports that Neutron removes with the object.
    harmless: tuple[str, ...] = (
        'network:dhcp',
        'network:distributed',
        'network:floatingip_agent_gateway',
    )

    def handle_delete(self) -> Any:
        try:
            return self._remove()
        except Exception as error:
            if not self.client_plugin('neutron').is_conflict(error):
                raise
            held = blockers.explain(*self._blockers())
            raise errors.InUse(
                message=f'Neutron cannot delete {self.kind} '
                f'{errors.inert(self.resource_id)}. {held} Neutron said '
                f'"{errors.inert(error)}"'
            ) from error

    def _remove(self) -> Any:
        return super().handle_delete()

    def _blockers(
        self,
    ) -> tuple[Callable[[], Iterator[blockers.Blocker]], str]:
        key, flag = self.port_filter
        value, word = (v.format(self.resource_id) for v in self.filter_value)
        return (
            functools.partial(self._ports, **{key: value}),
            blockers.command('port', 'list', flag, word),
        )

    def _ports(self, **filters: str) -> Iterator[blockers.Blocker]:
        for port in self.client('neutron').list_ports(**filters)['ports']:
            if port['device_owner'] not in self.harmless:
                device = f'{port["device_owner"]} {port["device_id"]}'.strip()
                owner = f'device {device}' if device else 'no device'
                if port['tenant_id']:  # a router's gateway has none
                    owner = f'project {port["tenant_id"]}, {owner}'
                yield blockers.Blocker('port', port['id'], owner)


class _Network(NamesBlockers):
    kind = 'network'
    port_filter = ('network_id', '--network')


class _Subnet(NamesBlockers):
    kind = 'subnet'
    port_filter = ('fixed_ips', '--fixed-ip')
    filter_value = ('subnet_id={}', 'subnet={}')


class _SecurityGroup(NamesBlockers):
    kind = 'security group'
    port_filter = ('security_groups', '--security-group')

    def _remove(self) -> None:
        # Heat 18 to 27 first delete every rule, and so cut off the workload
        # that keeps the group alive. Neutron removes a group's rules with it,
        # and the rules of other groups that refer to it.
        if self.resource_id is not None:
            with self.client_plugin('neutron').ignore_not_found:
                self.client('neutron').delete_security_group(self.resource_id)


class Net(_Network, net.Net):
    pass


class ProviderNet(_Network, provider_net.ProviderNet):
    pass


class VPC(_Network, vpc.VPC):
    pass


class Subnet(_Subnet, subnet.Subnet):
    pass


class AwsSubnet(_Subnet, aws_subnet.Subnet):
    pass


class SecurityGroup(_SecurityGroup, security_group.SecurityGroup):
    pass


class AwsSecurityGroup(_SecurityGroup, aws_group.SecurityGroup):
    pass


class SecurityGroupRule(security_group_rule.SecurityGroupRule):
    def handle_delete(self) -> None:
        # Heat 18 to 27 delete a rule before its group, which may then prove
        # to be in use. Left in place, the rule goes when the group does.
        if self.stack.action == self.stack.DELETE:
            # The group may be given by a name that no longer leads to it.
            with operation.without_retries():
                group_id = self.properties[self.SECURITY_GROUP]
            if relatives.is_doomed(self, group_id):
                return
        super().handle_delete()


class Router(NamesBlockers, router.Router):
    kind = 'router'
    port_filter = ('device_id', '--router')
    harmless = ('network:router_gateway',)


class RouterInterface(NamesBlockers, router.RouterInterface):
    kind = 'router interface'

    def _remove(self) -> Any:
        remove = super()._remove
        resend.until_settled(
            lambda: remove() or True, lambda: not self._interfaces() or None, 2
        )

    def _ends(self) -> tuple[str, str]:
        """The router's ID, and the subnet's or port's."""
        parts = self.resource_id.replace('=', ':').split(':')
        return parts[0], parts[-1]

    def _interfaces(self) -> list[Any]:
        router_id, end = self._ends()
        with self.client_plugin().ignore_not_found:
            ports = self.client().list_ports(device_id=router_id)['ports']
            return [p for p in ports if end in {p['id'], *_subnets(p)}]
        return []

    def _blockers(
        self,
    ) -> tuple[Callable[[], Iterator[blockers.Blocker]], str]:
        router_id, _ = self._ends()
        see = blockers.command('floating', 'ip', 'list', '--router', router_id)
        routes = blockers.command('router', 'show', router_id)
        return self._users, f'{see} and {routes}'

    def _users(self) -> Iterator[blockers.Blocker]:
        """The floating IPs and routes that lead through this interface."""
        neutron, (router_id, _) = self.client(), self._ends()
        cidrs = netaddr.IPSet(
            neutron.show_subnet(subnet_id)['subnet']['cidr']
            for port in self._interfaces()
            for subnet_id in _subnets(port)
        )
        for ip in neutron.list_floatingips(router_id=router_id)['floatingips']:
            if ip['fixed_ip_address'] and ip['fixed_ip_address'] in cidrs:
                owner = f'project {ip["tenant_id"]}, port {ip["port_id"]}'
                yield blockers.Blocker('floating IP', ip['id'], owner)
        shown = neutron.show_router(router_id)['router']
        for route in shown.get('routes', ()):
            if route['nexthop'] in cidrs:
                owner = f'by {route["nexthop"]}, on router {router_id}'
                yield blockers.Blocker('route', route['destination'], owner)


def _subnets(port: dict[str, Any]) -> list[str]:
    return [address['subnet_id'] for address in port['fixed_ips']]


TYPES = {
    'AWS::EC2::SecurityGroup': AwsSecurityGroup,
    'AWS::EC2::Subnet': AwsSubnet,
    'AWS::EC2::VPC': VPC,
    'OS::Neutron::Net': Net,
    'OS::Neutron::ProviderNet': ProviderNet,
    'OS::Neutron::Router': Router,
    'OS::Neutron::RouterInterface': RouterInterface,
    'OS::Neutron::SecurityGroup': SecurityGroup,
    'OS::Neutron::SecurityGroupRule': SecurityGroupRule,
    'OS::Neutron::Subnet': Subnet,
}
