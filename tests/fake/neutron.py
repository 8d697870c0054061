"""Neutron, and what keeps each of its objects from being deleted."""

import ipaddress
import itertools
import uuid

from tests.fake.service import Refusal, Service, fill, route

INTERFACE = 'network:router_interface'
_RULE = {
    'security_group_id': None,
    'direction': None,
    'ethertype': 'IPv4',
    'protocol': None,
    'port_range_min': None,
    'port_range_max': None,
    'remote_ip_prefix': None,
    'remote_group_id': None,
}


class Neutron(Service):
    prefix = r'/v2\.0'
    kinds = {
        f'{kind}s': kind
        for kind in (
            'address_scope',
            'floatingip',
            'network',
            'port',
            'port_forwarding',
            'router',
            'security_group',
            'security_group_rule',
            'subnet',
            'subnetpool',
            'trunk',
        )
    }

    def __init__(self, cloud):
        super().__init__(cloud)
        self._numbers = itertools.count(10)  # of the floating addresses
        for name, cidr in (
            ('shared', '192.0.2.0/24'),
            ('public', '203.0.113.0/24'),
        ):
            network = self.add('network', name=name, status='ACTIVE')
            network['router:external'] = name == 'public'
            self.add('subnet', name=name, network_id=network['id'], cidr=cidr)

    def error(self, status, message):
        known = 'rule already exists' in message
        kind = 'SecurityGroupRuleExists' if known else 'Error'
        fault = {'type': kind, 'message': message, 'detail': ''}
        return {'NeutronError': fault}

    def matches(self, item, key, wanted):
        if key == 'fixed_ips':
            field, _, value = wanted.partition('=')
            return any(each[field] == value for each in item[key])
        return super().matches(item, key, wanted)

    @route('GET ')
    def versions(self, request):
        link = {'rel': 'self', 'href': self.cloud.urls['neutron']}
        version = {'id': 'v2.0', 'status': 'CURRENT', 'links': [link]}
        return 200, {'versions': [version]}

    @route('GET /extensions')
    def extensions(self, request):
        names = 'port-security', 'router', 'security-group', 'trunk'
        names += 'extraroute-atomic', 'floating-ip-port-forwarding'
        names += 'address-scope', 'provider', 'subnet_allocation'
        return 200, {'extensions': [{'alias': name} for name in names]}

    @route('PUT /{}/{}/tags')
    def set_tags(self, request, plural, key):
        self.get(request, self.kinds[plural], key).update(request.body)
        return 200, request.body

    # Networks and subnets.

    def creating_network(self, request, network):
        fill(network, status='ACTIVE')

    def showing_network(self, network):
        subnets = self.find('subnet', network_id=network['id'])
        return {'subnets': [subnet['id'] for subnet in subnets]}

    def deleting_network(self, request, network):
        self._clear(network, self.find('port', network_id=network['id']))
        self.remove('subnet', *self.find('subnet', network_id=network['id']))

    def creating_subnet(self, request, subnet):
        self.get(request, 'network', subnet['network_id'])
        place = {key: subnet[key] for key in ('network_id', 'cidr')}
        if self.find('subnet', **place):
            raise Refusal(400, 'The CIDR overlaps with another subnet.')

    def deleting_subnet(self, request, subnet):
        self._clear(subnet, _on(subnet['id'], self.find('port')))

    def _clear(self, item, ports):
        if any(port['device_owner'] != 'network:dhcp' for port in ports):
            raise Refusal(409, f'One or more ports still use {item["id"]}.')
        self.remove('port', *ports)

    def creating_address_scope(self, request, scope):
        del scope['created_at'], scope['updated_at']

    # Ports and trunks.

    def creating_port(self, request, port):
        self.get(request, 'network', port['network_id'])
        subnets = self.find('subnet', network_id=port['network_id'])
        fill(port, device_id='', device_owner='', security_groups=[])
        mac = f'fa:16:3e:{uuid.uuid4().bytes[:3].hex(":")}'
        fill(port, status='ACTIVE', mac_address=mac)
        if not port.get('fixed_ips'):
            port['fixed_ips'] = [{} for _ in subnets[:1]]
        for each in port['fixed_ips']:
            if self.is_taken(port['network_id'], each.get('ip_address')):
                raise Refusal(409, 'The IP address is already allocated.')
            fill(each, subnet_id=subnets[0]['id'])
            fill(each, ip_address=self._free_address(each['subnet_id']))

    def is_taken(self, network_id, address):
        return any(
            each['ip_address'] == address
            for port in self.find('port', network_id=network_id)
            for each in port['fixed_ips']
        )

    def _free_address(self, subnet_id):
        taken = {
            each.get('ip_address')
            for port in _on(subnet_id, self.find('port'))
            for each in port['fixed_ips']
        }
        cidr = ipaddress.ip_network(self.objects['subnet'][subnet_id]['cidr'])
        return next(a for a in map(str, cidr.hosts()) if a not in taken)

    def update(self, request, kind, item):
        moves = kind == 'port' and 'fixed_ips' in request.body[kind]
        if moves and self.find('floatingip', port_id=item['id']):
            raise Refusal(400, 'Its address has a floating IP.')
        if kind == 'floatingip' and request.body[kind].get('port_id'):
            port = self.get(request, 'port', request.body[kind]['port_id'])
            wanted = request.body[kind].get('fixed_ip_address')
            if wanted and not self.matches(
                port, 'fixed_ips', f'ip_address={wanted}'
            ):
                raise Refusal(400, f'The port does not have fixed ip {wanted}')
        super().update(request, kind, item)
        subnets = self.find('subnet', network_id=item.get('network_id'))
        for each in item['fixed_ips'] if moves else ():
            for subnet in subnets:
                if each.setdefault('subnet_id', subnet['id']) == subnet['id']:
                    fill(each, ip_address=self._free_address(subnet['id']))

    def deleting_port(self, request, port):
        if port['device_owner'] == INTERFACE:
            raise Refusal(409, f'Port {port["id"]} has owner {INTERFACE}.')
        if self._trunks(port['id']):
            raise Refusal(409, f'Port {port["id"]} is in use by a trunk.')
        for address in self.find('floatingip', port_id=port['id']):
            address['port_id'] = None
            self.touch(address)

    def _trunks(self, port_id):
        return [
            trunk
            for trunk in self.find('trunk')
            for each in (trunk, *trunk['sub_ports'])
            if each['port_id'] == port_id
        ]

    def showing_port(self, port):
        for trunk in self.find('trunk', port_id=port['id']):
            return {'trunk_details': {'trunk_id': trunk['id']}}
        return {}

    def creating_trunk(self, request, trunk):
        self.get(request, 'port', trunk['port_id'])
        if self._trunks(trunk['port_id']):
            raise Refusal(409, f'Port {trunk["port_id"]} is in use.')
        fill(trunk, sub_ports=[], status='DOWN')

    # Routers and floating IPs.

    def creating_router(self, request, router):
        fill(router, status='ACTIVE', routes=[], external_gateway_info=None)

    def _interfaces(self, router_id):
        return self.find('port', device_id=router_id, device_owner=INTERFACE)

    def deleting_router(self, request, router):
        if self._interfaces(router['id']):
            raise Refusal(409, f'Router {router["id"]} still has ports')

    @route('PUT /routers/{}/add_router_interface')
    def add_interface(self, request, router_id):
        self.get(request, 'router', router_id)
        if subnet_id := request.body.get('subnet_id'):
            subnet = self.get(request, 'subnet', subnet_id)
            if _on(subnet_id, self._interfaces(router_id)):
                raise Refusal(400, 'Router already has a port on the subnet')
            fields = {
                'network_id': subnet['network_id'],
                'fixed_ips': [{'subnet_id': subnet_id}],
            }
            port = self.create(request, 'port', fields)
        else:
            port = self.get(request, 'port', request.body['port_id'])
        port.update(device_id=router_id, device_owner=INTERFACE)
        return 200, {'id': router_id, 'port_id': port['id']}

    @route('PUT /routers/{}/remove_router_interface')
    def remove_interface(self, request, router_id):
        router = self.get(request, 'router', router_id)
        (end,) = request.body.values()
        for port in self._interfaces(router_id):
            subnet_id = port['fixed_ips'][0]['subnet_id']
            if end in (port['id'], subnet_id):
                self._check_unused(router, self.objects['subnet'][subnet_id])
                self.remove('port', port)
                return 200, {'id': router_id, 'port_id': port['id']}
        raise Refusal(404, f'Router {router_id} has no interface on {end}')

    @route('PUT /routers/{}/(add|remove)_extraroutes')
    def change_routes(self, request, router_id, verb):
        router = self.get(request, 'router', router_id)
        given = request.body['router']['routes']
        if any(each['nexthop'].startswith('203.') for each in given):
            raise Refusal(400, 'The nexthop is not connected with router')
        kept = [each for each in router['routes'] if each not in given]
        router['routes'] = kept + given * (verb == 'add')
        return 200, {'router': router}

    def _check_unused(self, router, subnet):
        shown = (self.show('floatingip', ip) for ip in self.find('floatingip'))
        addresses = [each['nexthop'] for each in router['routes']] + [
            ip['fixed_ip_address']
            for ip in shown
            if ip['router_id'] == router['id']
        ]
        cidr = ipaddress.ip_network(subnet['cidr'])
        if any(ipaddress.ip_address(each) in cidr for each in addresses):
            raise Refusal(409, 'Required by floating IPs or routes.')

    def creating_floatingip(self, request, address):
        self.get(request, 'network', address['floating_network_id'])
        if address.get('port_id'):
            self.get(request, 'port', address['port_id'])
        number = next(self._numbers)
        fill(address, port_id=None, floating_ip_address=f'203.0.113.{number}')

    def deleting_floatingip(self, request, address):
        forwardings = self.find('port_forwarding', floatingip_id=address['id'])
        self.remove('port_forwarding', *forwardings)

    @route(r'\w+ /floatingips/{}/port_forwardings(?:/{})?')
    def serve_forwardings(self, request, address_id, key):
        self.get(request, 'floatingip', address_id)
        return self.serve_collection(
            request, 'port_forwardings', key, floatingip_id=address_id
        )

    def showing_floatingip(self, address):
        for port in self.find('port', id=address['port_id']):
            fixed = port['fixed_ips'][0]
            interfaces = self.find('port', device_owner=INTERFACE)
            for interface in _on(fixed['subnet_id'], interfaces):
                return {
                    'fixed_ip_address': fixed['ip_address'],
                    'router_id': interface['device_id'],
                }
        return {'fixed_ip_address': None, 'router_id': None}

    # Security groups.

    def creating_security_group(self, request, group):
        for version in ('IPv4', 'IPv6'):
            rule = {**_RULE, 'direction': 'egress', 'ethertype': version}
            rule['security_group_id'] = group['id']
            self.add('security_group_rule', request.project, **rule)

    def showing_security_group(self, group):
        rules = self.find('security_group_rule', security_group_id=group['id'])
        return {'security_group_rules': rules}

    def deleting_security_group(self, request, group):
        if any(group['id'] in p['security_groups'] for p in self.find('port')):
            raise Refusal(409, f'Security Group {group["id"]} in use.')
        for key in ('security_group_id', 'remote_group_id'):
            rules = self.find('security_group_rule', **{key: group['id']})
            self.remove('security_group_rule', *rules)

    @route('POST /security-group-rules')
    def create_rules(self, request):
        """All of a bulk request's, or none."""
        ((key, given),) = request.body.items()
        bulk = isinstance(given, list)
        rules = [{**_RULE, **each} for each in (given if bulk else [given])]
        seen = {_meaning(x): x['id'] for x in self.find('security_group_rule')}
        for rule in rules:
            self.get(request, 'security_group', rule['security_group_id'])
            if _meaning(rule) in seen:
                said = (
                    f'rule already exists. Rule id is {seen[_meaning(rule)]}'
                )
                raise Refusal(409, f'Security group {said}.')
            seen[_meaning(rule)] = None
        made = [
            self.add('security_group_rule', request.project, **rule)
            for rule in rules
        ]
        return 201, {key: made if bulk else made[0]}


def _meaning(rule):
    return tuple(str(rule[key]) for key in _RULE)


def _on(subnet_id, ports):
    return [
        port
        for port in ports
        if any(each['subnet_id'] == subnet_id for each in port['fixed_ips'])
    ]
