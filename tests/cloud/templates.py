"""Pieces of templates. A template here is just its resources, by name."""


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
