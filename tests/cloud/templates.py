"""Pieces of templates. A template here is just its resources, by name."""

import re

PUBLIC_KEY = (
    'ssh-ed25519 '
    'AAAAC3NzaC1lZDI1NTE5AAAAIDcOCYM11BtiMWTdQ0xIzJvarwC3t4FgxkXen0ueBKRX'
)


def template(resources, parameters=()):
    return {
        'heat_template_version': '2018-08-31',
        'parameters': {name: {'type': 'string'} for name in parameters},
        'resources': resources,
    }


def resource(kind, /, depends_on=(), deletion_policy='Delete', **properties):
    return {
        'type': kind,
        'depends_on': list(depends_on),
        'deletion_policy': deletion_policy,
        'properties': properties,
    }


def ref(name):
    """A resource of the template, or else the ID of an outside object."""
    return name if len(name) == 36 else {'get_resource': name}


def server(**more):
    usual = {
        'image': 'tiny',
        'flavor': 'tiny',
        'networks': [{'allocate_network': 'none'}],
    }
    return resource('OS::Nova::Server', **usual | more)


def volume(**more):
    return resource('OS::Cinder::Volume', **{'size': 1} | more)


def attachment(server='server', volume='volume', **more):
    return resource(
        'OS::Cinder::VolumeAttachment',
        instance_uuid=ref(server),
        volume_id=ref(volume),
        **more,
    )


def attached():
    """A server with one volume."""
    return {'server': server(), 'volume': volume(), 'attachment': attachment()}


def servers_with_volumes(servers, each):
    resources = {}
    for s in range(servers):
        resources[f'server{s}'] = server(networks=[{'network': 'shared'}])
        for v in range(each):
            resources[f'volume{s}-{v}'] = volume()
            resources[f'attachment{s}-{v}'] = attachment(
                f'server{s}', f'volume{s}-{v}'
            )
    return resources


def pause(depends_on=(), value='', **seconds):
    """A resource that takes its time: ``pause(create=5, delete=10)``."""
    return resource(
        'OS::Heat::TestResource',
        depends_on,
        value=value,
        action_wait_secs=seconds,
    )


def nothing(depends_on=(), **properties):
    return resource('OS::Heat::None', depends_on, **properties)


def group(count, kind, depends_on=(), **properties):
    definition = {'type': kind, 'properties': properties}
    return resource(
        'OS::Heat::ResourceGroup',
        depends_on,
        count=count,
        resource_def=definition,
    )


def network():
    return {
        'net': resource('OS::Neutron::Net'),
        'subnet': resource(
            'OS::Neutron::Subnet',
            network=ref('net'),
            cidr='198.51.100.0/24',
            enable_dhcp=False,
        ),
    }


def routed():
    return network() | {
        'router': resource('OS::Neutron::Router'),
        'interface': resource(
            'OS::Neutron::RouterInterface',
            router=ref('router'),
            subnet=ref('subnet'),
        ),
    }


def associated(name='association', **more):
    """A floating IP that an association of some name binds to a port."""
    ends = {'floatingip_id': ref('address'), 'port_id': ref('port')}
    return {
        'port': resource('OS::Neutron::Port', network='shared'),
        'address': resource(
            'OS::Neutron::FloatingIP', floating_network='public'
        ),
        name: resource('OS::Neutron::FloatingIPAssociation', **ends | more),
    }


def balancer(**pool):
    return {
        'balancer': resource('OS::Octavia::LoadBalancer', vip_subnet='shared'),
        'pool': resource(
            'OS::Octavia::Pool',
            loadbalancer=ref('balancer'),
            protocol='HTTP',
            lb_algorithm='ROUND_ROBIN',
            **pool,
        ),
    }


def member(pool, port=80):
    return resource(
        'OS::Octavia::PoolMember',
        pool=pool,
        address='192.0.2.250',
        protocol_port=port,
    )


def value(content):
    return resource('OS::Heat::Value', value=content)


def cluster(name='cluster', updated=False):
    """A realistic stack, of 23 resources and two more in a nested group."""

    def neutron(kind, *depends_on, **properties):
        return resource(f'OS::Neutron::{kind}', depends_on, **properties)

    def octavia(kind, **properties):
        return resource(f'OS::Octavia::{kind}', **properties)

    ssh = {'protocol': 'tcp', 'port_range_min': 22, 'port_range_max': 22}
    resources = network() | {
        'router': neutron(
            'Router', external_gateway_info={'network': 'public'}
        ),
        'interface': neutron(
            'RouterInterface', router=ref('router'), subnet=ref('subnet')
        ),
        'group': neutron(
            'SecurityGroup',
            rules=[ssh, {'protocol': 'udp' if updated else 'icmp'}],
        ),
        'rule': neutron(
            'SecurityGroupRule',
            security_group=ref('group'),
            remote_group=ref('group'),
        ),
        'spread': resource('OS::Nova::ServerGroup', policies=['affinity']),
        'key': resource('OS::Nova::KeyPair', name=name, public_key=PUBLIC_KEY),
        'balancer': octavia('LoadBalancer', vip_subnet=ref('subnet')),
        'listener': octavia(
            'Listener',
            loadbalancer=ref('balancer'),
            protocol='HTTP',
            protocol_port=80,
        ),
        'pool': octavia(
            'Pool',
            listener=ref('listener'),
            protocol='HTTP',
            lb_algorithm='ROUND_ROBIN',
        ),
        'member': member(ref('pool'), 8080 if updated else 80),
        'monitor': octavia(
            'HealthMonitor',
            pool=ref('pool'),
            type='PING',
            delay=5,
            timeout=5,
            max_retries=3,
        ),
        'workers': group(
            3 if updated else 2,
            'OS::Nova::Server',
            **server(networks=[{'subnet': ref('subnet')}])['properties'],
        ),
    }
    for n in range(2):
        resources |= {
            f'port{n}': neutron(
                'Port',
                'subnet',
                network=ref('net'),
                security_groups=[ref('group')],
            ),
            f'server{n}': server(
                networks=[{'port': ref(f'port{n}')}],
                key_name=ref('key'),
                **({'name': f'{name}-master'} if n else {}),
            ),
            f'volume{n}': volume(size=2 if updated and n else 1),
            f'attachment{n}': attachment(f'server{n}', f'volume{n}'),
        }
    resources['address'] = neutron(
        'FloatingIP',
        'interface',
        floating_network='public',
        port_id=ref('port0'),
    )
    return resources


def named():
    """Each type that a template can name, named, and the rarer types."""
    resources = network() | balancer(name='same')
    resources |= {
        'router': resource('OS::Neutron::Router'),
        'group': resource('OS::Neutron::SecurityGroup', description='mine'),
        'port': resource('OS::Neutron::Port', ['subnet'], network=ref('net')),
        'trunk': resource('OS::Neutron::Trunk', port=ref('port')),
        'server': server(networks=[{'subnet': ref('subnet')}]),
        'spread': resource('OS::Nova::ServerGroup', policies=['affinity']),
        'volume': volume(metadata={'kept': 'yes'}),
        'listener': resource(
            'OS::Octavia::Listener',
            loadbalancer=ref('balancer'),
            protocol='HTTP',
            protocol_port=80,
        ),
        'policy': resource(
            'OS::Octavia::L7Policy', listener=ref('listener'), action='REJECT'
        ),
    }
    for each in resources.values():
        each['properties']['name'] = 'same'
    resources['net']['properties']['tags'] = ['after-the-post']
    resources['rule'] = resource(
        'OS::Octavia::L7Rule',
        l7policy=ref('policy'),
        type='PATH',
        compare_type='EQUAL_TO',
        value='/private',
    )
    return resources


def only(resources, *names):
    """These resources, and those that they need."""
    kept = {}
    for name in names:
        needed = [
            key for key in resources if key in _mentions(resources[name])
        ]
        kept |= only(resources, *needed) | {name: resources[name]}
    return kept


def _mentions(definition):
    found = re.findall(r"'get_resource': '(\w+)'", str(definition))
    return {*definition['depends_on'], *found}


def nested_storage():
    """A nested stack that attaches a volume to its parent's server."""
    inner = {'volume': volume(), 'attachment': attachment()}
    inner['attachment']['properties']['instance_uuid'] = {'get_param': 'id'}
    return {
        'resources': {
            'server': server(),
            'inner': resource('inner.yaml', id=ref('server')),
        },
        'files': {'inner.yaml': template(inner, ['id'])},
    }


def waiting_for_a_guest():
    guest = server(
        user_data_format='SOFTWARE_CONFIG',
        software_config_transport='POLL_SERVER_HEAT',
    )
    return {
        'server': guest,
        'handle': resource('OS::Heat::WaitConditionHandle'),
        'wait': resource(
            'OS::Heat::WaitCondition',
            ['server'],
            handle=ref('handle'),
            timeout=900,
        ),
        'config': resource('OS::Heat::SoftwareConfig', config='true'),
        'deployment': resource(
            'OS::Heat::SoftwareDeployment',
            server=ref('server'),
            config=ref('config'),
            signal_transport='HEAT_SIGNAL',
        ),
    }
