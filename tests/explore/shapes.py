"""The parts that a history's templates are made of.

A part is a few resources that belong together. It has a shape and options, and
an option that is left out has its plainest value. Each shape is a function
from the options to the resources, by role. The first role is the main one.
"""

from tests.cloud import templates as t

NAMES = {
    'plain': 'web',
    'cyrillic': 'прод-1-сервер-базы-данных-резерв',
    'cjk': '数据库 主节点',
    'symbols': 'c++ (old) [1] a.b*',
}
_METADATA = {
    'short': {'role': 'db'},
    'other': {'role': 'web', 'tier': '2'},
    'long': {f'key{n}': '数' * 250 for n in range(45)},
}
NO_SUCH_ZONE, TOO_BIG = 'nvoa', 9999
NO_SUCH_ADDRESS, NO_BACK_END = '192.0.2.254', 'nowhere'
_POLICIES = ['Retain', 'Snapshot']
# For each shape, the values of the options that an update may change too.
OPTIONS = {
    'server': {
        'root': ['volume', 'made by Nova'],
        'ephemeral': [True],
        'data': ['mapped', 'attached'] * 2 + ['attached elsewhere'],
        'delete_on_termination': [True],
        'nic': [
            'network',
            'subnet',
            'port',
            'port',
            'address',
            'two',
            'twice',
        ],
        'floating': ['direct', 'associated', 'associated anew'],
        'image': ['other'],
        'flavor': ['small'],
        'user_data': ['a', 'b', 'c', 'd'],
        'metadata': ['short', 'other'],
        'size': [2, 3],
        'read_only': [True, False],
        'key': [True],
        'group': [True],
        'policy': _POLICIES,
        'volume_policy': _POLICIES,
        'deployment': ['CREATE', 'DELETE', 'structured'],
        'order': ['volume first', 'server first'],
    },
    'volume': {
        'size': [2, 3],
        'metadata': ['short', 'other', 'long'],
        'read_only': [True, False],
        'type': ['gold', 'default'],
        'policy': _POLICIES,
    },
    'network': {
        'provider': [True],
        'cidr': ['10.1.0.0/24'],
        'router': [True, True],
        'port': ['plain', 'trunk', 'floating', 'fixed', 'fixed anew'],
        'server': [True],
        'pool': [True],
        'policy': ['Retain'],
    },
    'security': {
        'inline': ['icmp', 'udp'],
        'rule': [22, 443, 'remote'],
        'port': [True],
        'second': [True],
    },
    'balancer': {
        'listener': [80, 8080],
        'member': [80, 8080],
        'monitor': [5, 10],
        'l7': ['/a', '/b'],
    },
    'vpc': {
        'group': [True],
        'instance': [True, True],
        'user_data': ['a', 'b'],
        'volume': ['attachment', 'inline'],
        'volume_policy': _POLICIES,
    },
}
# The mistakes that an update can make, and that only a service notices.
TYPOS = {
    'server': ['zone', 'zone', 'size', 'sibling', 'address'],
    'volume': ['size', 'type'],
    'network': ['sibling'],
    'security': ['sibling'],
    'balancer': ['sibling'],
    'vpc': ['sibling'],
}


def _neutron(kind, *depends_on, **properties):
    return t.resource(f'OS::Neutron::{kind}', depends_on, **properties)


def _octavia(kind, **properties):
    return t.resource(f'OS::Octavia::{kind}', **properties)


def _given(**properties):
    return {k: v for k, v in properties.items() if v is not None}


def _volume(part, **more):
    return t.volume(
        size=TOO_BIG if part.get('typo') == 'size' else part.get('size', 1),
        **_given(read_only=part.get('read_only'), **more),
    )


def volume(part):
    metadata = _METADATA.get(part.get('metadata'))
    policy = part.get('policy')
    kind = NO_BACK_END if part.get('typo') == 'type' else part.get('type')
    return {
        'volume': _volume(
            part, metadata=metadata, deletion_policy=policy, volume_type=kind
        )
    }


def server(part):
    has_typo = part.get('typo') == 'zone'
    main = t.server(
        image=part.get('image', 'tiny'),
        flavor=part.get('flavor', 'tiny'),
        **_given(
            availability_zone=NO_SUCH_ZONE if has_typo else None,
            deletion_policy=part.get('policy'),
            metadata=_METADATA.get(part.get('metadata')),
            user_data=part.get('user_data'),
        ),
    )
    resources, given = {'server': main}, main['properties']
    _add_disks(part, resources)
    _add_networks(part, resources)
    if part.get('key'):
        resources['key'] = t.resource(
            'OS::Nova::KeyPair', name=part['own_name'], public_key=t.PUBLIC_KEY
        )
        given['key_name'] = t.ref('key')
    if part.get('group'):
        resources['group'] = t.resource('OS::Nova::ServerGroup')
        given['scheduler_hints'] = {'group': t.ref('group')}
    if part.get('deployment'):
        _add_deployment(part['deployment'], resources)
    return resources


def _add_disks(part, resources):
    main, data = resources['server'], part.get('data')
    flag = {'delete_on_termination': part.get('delete_on_termination', False)}
    disks = []
    if part.get('root'):
        image = main['properties'].pop('image')
        source = {'image': image, 'volume_size': 1}
        if part['root'] == 'volume':
            resources['root'] = t.volume(image='tiny')
            source = {'volume_id': t.ref('root')}
        disks.append({**source, 'boot_index': 0, **flag})
    if part.get('ephemeral'):
        disks.append({'ephemeral_size': 1, 'boot_index': -1})
    if data:
        policy = part.get('volume_policy')
        resources['volume'] = _volume(part, deletion_policy=policy)
        if part.get('order') == 'volume first':
            main['depends_on'].append('volume')
        elif part.get('order') and data != 'mapped':
            resources['volume']['depends_on'].append('server')
    if data == 'mapped':
        disks.append({'volume_id': t.ref('volume'), 'boot_index': -1, **flag})
    elif data == 'attached':
        resources['attachment'] = t.attachment()
    elif data:
        resources['other'] = t.server()
        resources['attachment'] = t.attachment('other')
    if disks:
        main['properties']['block_device_mapping_v2'] = disks


def _add_networks(part, resources):
    nic, floating = part.get('nic'), part.get('floating')
    port, network = {'port': t.ref('port')}, {'network': 'shared'}
    networks = {
        'network': [network],
        'subnet': [{'subnet': 'shared'}],
        'port': [port],
        'address': [{**network, 'fixed_ip': part['own_address']}],
        'two': [port, network],
        'twice': [network, network],
    }.get(nic, [port] if floating else [])
    if networks:
        resources['server']['properties']['networks'] = networks
    if port in networks:
        resources['port'] = _neutron('Port', network='shared')
        if floating:
            resources['ip'] = _neutron('FloatingIP', floating_network='public')
        if floating == 'direct':
            resources['ip']['properties']['port_id'] = t.ref('port')
        elif floating:
            has_typo = part.get('typo') == 'address'
            role = 'binding' if floating.endswith('anew') else 'association'
            resources[role] = _neutron(
                'FloatingIPAssociation',
                floatingip_id=t.ref('ip'),
                port_id=t.ref('port'),
                **_given(
                    fixed_ip_address=NO_SUCH_ADDRESS if has_typo else None
                ),
            )
            resources['reader'] = t.nothing(depends_on=[role])


def _add_deployment(kind, resources):
    resources['server']['properties'].update(
        user_data_format='SOFTWARE_CONFIG',
        software_config_transport='POLL_SERVER_HEAT',
    )
    form, config = 'Software', 'true'
    if kind == 'structured':
        form, config = 'Structured', {'run': 'true'}
    resources['config'] = t.resource(f'OS::Heat::{form}Config', config=config)
    resources['deployment'] = t.resource(
        f'OS::Heat::{form}Deployment',
        server=t.ref('server'),
        config=t.ref('config'),
        signal_transport='HEAT_SIGNAL',
        actions=['CREATE'] if kind == 'CREATE' else ['DELETE'],
    )


def network(part):
    net = _neutron('Net', **_given(deletion_policy=part.get('policy')))
    if part.get('provider'):
        net['type'] = 'OS::Neutron::ProviderNet'
        net['properties'].update(network_type='flat', physical_network='one')
    cidr = part.get('cidr', '10.0.0.0/24')
    resources = {
        'net': net,
        'subnet': _neutron('Subnet', network=t.ref('net'), cidr=cidr),
    }
    if part.get('router') or part.get('port') == 'floating':
        resources['router'] = _neutron('Router')
        resources['interface'] = _neutron(
            'RouterInterface', router=t.ref('router'), subnet=t.ref('subnet')
        )
    if kind := part.get('port'):
        address = cidr.replace('0/24', '77') if 'fixed' in kind else None
        role = 'nic' if kind.endswith('anew') else 'port'
        resources[role] = _neutron(
            'Port',
            network=t.ref('net'),
            fixed_ips=[_given(subnet=t.ref('subnet'), ip_address=address)],
        )
        if address:
            resources['reader'] = t.nothing(depends_on=[role])
    if part.get('port') == 'trunk':
        resources['trunk'] = _neutron('Trunk', port=t.ref('port'))
    elif part.get('port') == 'floating':
        resources['ip'] = _neutron(
            'FloatingIP',
            'interface',
            floating_network='public',
            port_id=t.ref('port'),
        )
    if part.get('server'):
        resources['server'] = t.server(networks=[{'subnet': t.ref('subnet')}])
    if part.get('pool'):  # a type that the plugin does not replace
        resources['subnetpool'] = _neutron(
            'SubnetPool', prefixes=['10.9.0.0/16']
        )
    return resources


def security(part):
    rules = [{'protocol': part['inline']}] if 'inline' in part else []
    resources = {'group': _neutron('SecurityGroup', rules=rules)}
    if part.get('second'):
        resources['second'] = _neutron('SecurityGroup')
    if part.get('port'):
        groups = [t.ref(role) for role in resources]
        resources['port'] = _neutron(
            'Port', network='shared', security_groups=groups
        )
    if rule := part.get('rule'):
        opens = {'port_range_min': rule, 'port_range_max': rule}
        resources['rule'] = _neutron(
            'SecurityGroupRule',
            security_group=t.ref('group'),
            protocol='tcp',
            **{'remote_group': t.ref('group')} if rule == 'remote' else opens,
        )
    return resources


def balancer(part):
    resources = t.balancer()
    if part.get('listener') or part.get('l7'):
        resources['listener'] = _octavia(
            'Listener',
            loadbalancer=t.ref('balancer'),
            protocol='HTTP',
            protocol_port=part.get('listener', 80),
        )
    if part.get('l7'):
        resources['policy'] = _octavia(
            'L7Policy', listener=t.ref('listener'), action='REJECT'
        )
        resources['rule'] = _octavia(
            'L7Rule',
            l7policy=t.ref('policy'),
            type='PATH',
            compare_type='EQUAL_TO',
            value=part['l7'],
        )
    if part.get('monitor'):
        resources['monitor'] = _octavia(
            'HealthMonitor',
            pool=t.ref('pool'),
            type='PING',
            delay=part['monitor'],
            timeout=5,
            max_retries=3,
        )
    if part.get('member'):
        resources['member'] = t.member(t.ref('pool'), part['member'])
    return resources


def vpc(part):
    def aws(kind, **properties):
        return t.resource(f'AWS::EC2::{kind}', **_given(**properties))

    resources = {
        'vpc': aws('VPC', CidrBlock='10.0.0.0/16'),
        'subnet': aws('Subnet', CidrBlock='10.0.0.0/24', VpcId=t.ref('vpc')),
    }
    if part.get('group'):
        resources['group'] = aws(
            'SecurityGroup', GroupDescription='web', VpcId=t.ref('vpc')
        )
    if kind := part.get('volume'):
        resources['volume'] = aws(
            'Volume',
            Size=1,
            AvailabilityZone='nova',
            deletion_policy=part.get('volume_policy'),
        )
    if part.get('instance'):
        place = {'VolumeId': t.ref('volume'), 'Device': '/dev/vdb'}
        resources['server'] = aws(
            'Instance',
            ImageId='tiny',
            InstanceType='tiny',
            SubnetId=t.ref('subnet'),
            UserData=part.get('user_data'),
            Volumes=[place] if kind == 'inline' else None,
        )
        if kind == 'attachment':
            resources['attachment'] = aws(
                'VolumeAttachment', InstanceId=t.ref('server'), **place
            )
    return resources


SHAPES = {
    each.__name__: each
    for each in (server, volume, network, security, balancer, vpc)
}
