"""Rule 3: where the cloud differs from a template that Heat calls complete."""

import collections
import re

from tests.explore import template

# The field in which an object shows each property, if not under its name.
_FIELDS = {
    'InstanceId': None,
    'SubnetId': None,
    'VpcId': 'network_id',
    'l7policy': 'l7policy_id',
    'listener': 'listener_id',
    'loadbalancer': 'loadbalancer_id',
    'network': 'network_id',
    'pool': 'pool_id',
    'port': 'port_id',
    'port_id': 'port_id',
    'remote_group': 'remote_group_id',
    'security_group': 'security_group_id',
}
_PLAIN = (
    'cidr',
    'delay',
    'name',
    'port_range_min',
    'protocol_port',
    'size',
    'value',
    'volume_type',
)
_VOLUMES = 'os-extended-volumes:volumes_attached'


class Match:
    """``ids`` has each resource's physical ID, by its path."""

    def __init__(self, definitions, ids, held, cloud):
        self._definitions, self._ids = definitions, ids
        self._held, self._cloud = held, cloud
        self.attachments = set()  # of a volume and a server, as written
        self.parts = set()  # the objects that belong to others, as written

    def problems(self, path):
        """Yield what is wrong with one resource."""
        definition = self._definitions[path]
        kind = definition.type.rpartition(':')[2]
        given = _resolve(definition.properties, self._ids)
        check = getattr(self, f'_check_{_snake(kind)}', None)
        if definition.type.startswith('OS::Heat::'):
            return
        if kind.endswith(('Attachment', 'Association', 'Interface')):
            yield from check(given)
            return
        held = self._held.get(self._ids.get(path))
        if held is None or held.is_going:
            yield 'does not exist'
            return
        shown = held.fields
        if re.search('heat_fixes|heat-restore', str(shown)):
            yield 'has a marker'
        for key, value in given.items():
            is_ref = isinstance(definition.properties[key], template.Ref)
            field = _FIELDS.get(key) if is_ref else key in _PLAIN and key
            if field in shown and str(shown[field]) != str(value):
                yield f'has another {key}'
        yield from check(given, shown) if check else ()

    def _find(self, kind, **fields):
        return {
            key: each.fields
            for key, each in self._held.items()
            if each.kind == kind and fields.items() <= each.fields.items()
        }

    def _attached(self, volume_id, server_id):
        self.attachments.add((volume_id, server_id))
        state = self._cloud.cinder.states.get(volume_id)
        in_cinder = state and state.in_cinder.get(server_id) == 'attached'
        if not (in_cinder and server_id in state.in_nova):
            yield 'lacks an attachment'

    def _check_volume_attachment(self, given):
        volume_id = given.get('volume_id') or given.get('VolumeId')
        server_id = given.get('instance_uuid') or given.get('InstanceId')
        return self._attached(volume_id, server_id)

    def _check_floating_ip_association(self, given):
        ends = {'id': given['floatingip_id'], 'port_id': given['port_id']}
        if not self._find('floatingip', **ends):
            yield 'is not bound'

    def _interfaces(self, subnet_id, **fields):
        fields['device_owner'] = 'network:router_interface'
        found = {
            key
            for key, port in self._find('port', **fields).items()
            if port['fixed_ips'][0]['subnet_id'] == subnet_id
        }
        self.parts |= found
        if len(found) != 1:
            yield f'has {len(found)} router interfaces'

    def _check_router_interface(self, given):
        return self._interfaces(given['subnet'], device_id=given['router'])

    def _check_subnet(self, given, shown):
        return self._interfaces(shown['id']) if 'VpcId' in given else ()

    def _check_vpc(self, given, shown):
        routers = self._find('router', name=shown['name'])
        self.parts |= set(list(routers)[:1])
        if not routers:
            yield 'has no router'

    def _check_port(self, given, shown):
        groups = set(given.get('security_groups', ()))
        if groups and groups != set(shown['security_groups']):
            yield 'has other security groups'

    def _check_security_group(self, given, shown):
        own = [
            rule
            for rule in shown['security_group_rules']
            if rule['id'] not in self._ids.values()
        ]
        for protocol in (each['protocol'] for each in given.get('rules', ())):
            found = [x['id'] for x in own if x['protocol'] == protocol]
            self.parts |= set(found[:1])
            if not found:
                yield 'lacks a rule'
        self.parts |= {x['id'] for x in own if x['direction'] == 'egress'}

    def _check_volume(self, given, shown):
        metadata = dict(shown['metadata'])
        read_only = metadata.pop('readonly', 'False') == 'True'
        if read_only != given.get('read_only', read_only):
            yield 'has another read_only'
        if not given.get('metadata', {}).items() <= metadata.items():
            yield 'has other metadata'
        if shown['status'] not in ('available', 'in-use'):
            yield f'is {shown["status"]}'

    def _check_instance(self, given, shown):
        for each in given.get('Volumes', ()):
            yield from self._attached(each['VolumeId'], shown['id'])
        yield from self._plugged([{'subnet': given['SubnetId']}], shown)

    def _check_server(self, given, shown):
        if shown['status'] not in ('ACTIVE', 'SUSPENDED'):
            yield f'is {shown["status"]}'
        if shown['flavor']['original_name'] != given['flavor']:
            yield 'has another flavor'
        if 'image' in given and not self._cloud.glance.find(
            'image', name=given['image'], id=shown['image']['id']
        ):
            yield 'has another image'
        if shown['metadata'] != given.get('metadata', {}):
            yield 'has other metadata'
        yield from self._mapped(
            given.get('block_device_mapping_v2', ()), shown
        )
        networks = [
            x for x in given['networks'] if 'allocate_network' not in x
        ]
        yield from self._plugged(networks, shown)

    def _mapped(self, disks, server):
        made = self._find('volume', made_for=server['id'])
        flags = {x['id']: x['delete_on_termination'] for x in server[_VOLUMES]}
        for disk in disks:
            if 'ephemeral_size' not in disk:
                volume_id = disk.get('volume_id') or next(iter(made), None)
                self.parts.add(volume_id)
                yield from self._attached(volume_id, server['id'])
                wanted = disk['delete_on_termination']
                if flags.get(volume_id, wanted) != wanted:
                    yield 'has another delete_on_termination'

    def _plugged(self, networks, server):
        ports = self._find('port', device_id=server['id'])
        self.parts |= ports.keys()
        if len(ports) != len(networks):
            yield (
                'has other ports'
                if len(ports) > len(networks)
                else 'lacks a port'
            )
        has = collections.Counter(
            value
            for port in ports.values()
            for address in port['fixed_ips']
            for value in (port['id'], *address.values())
        )
        for each in networks:
            for key in ('port', 'fixed_ip', 'subnet'):
                if each.get(key) not in (None, 'shared', *has):
                    yield f'lacks its {key}'


def _snake(name):
    return re.sub('(?<=[a-z])(?=[A-Z])|(?<=IP)(?=A)', '_', name).lower()


def _resolve(value, ids):
    if isinstance(value, dict):
        return {key: _resolve(each, ids) for key, each in value.items()}
    if isinstance(value, list):
        return [_resolve(each, ids) for each in value]
    return ids.get(value) if isinstance(value, template.Ref) else value
