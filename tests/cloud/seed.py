"""What a new cloud needs before a stack can be made in it."""

from tests.cloud.api import PASSWORD
from tests.cloud.processes import wait_for

REGION = 'RegionOne'


def add_user(admin, name, target, roles, domain='default'):
    user = admin.post(
        'keystone',
        '/users',
        user={'name': name, 'password': PASSWORD, 'domain_id': domain},
    )['id']
    for role in roles:
        admin.put('keystone', grant(admin, target, user, role))
    return user


def grant(admin, target, user, role):
    """The path of a role assignment."""
    (found,) = admin.get('keystone', f'/roles?name={role}')
    return f'{target}/users/{user}/roles/{found["id"]}'


def add_project(admin, name):
    project = {'name': name, 'domain_id': 'default'}
    return admin.post('keystone', '/projects', project=project)['id']


def identity(admin, catalog):
    """The catalog maps a service type to its public and internal URLs."""
    admin.post('keystone', '/regions', region={'id': REGION})
    for kind, urls in catalog.items():
        service = admin.post('keystone', '/services', service={'type': kind})
        for interface, url in zip(('public', 'internal'), urls):
            endpoint = {
                'service_id': service['id'],
                'region_id': REGION,
                'interface': interface,
                'url': url,
            }
            admin.post('keystone', '/endpoints', endpoint=endpoint)
    project = add_project(admin, 'service')
    add_user(admin, 'service', f'/projects/{project}', ['admin', 'service'])
    domain = admin.post('keystone', '/domains', domain={'name': 'heat'})['id']
    add_user(admin, 'heat_admin', f'/domains/{domain}', ['admin'], domain)
    for role in ('heat_stack_user', 'extra'):
        admin.post('keystone', '/roles', role={'name': role})


def resources(admin):
    image = admin.post(
        'glance',
        '/v2/images',
        name='tiny',
        visibility='public',
        disk_format='raw',
        container_format='bare',
    )
    admin.send(
        'PUT',
        'glance',
        f'/v2/images/{image["id"]}/file',
        bytes(1024),
        {'Content-Type': 'application/octet-stream'},
    )
    flavor = {'name': 'tiny', 'vcpus': 1, 'ram': 16, 'disk': 1}
    admin.post('nova', '/flavors', flavor=flavor)
    specs = {'multiattach': '<is> True'}
    shared = {'name': 'multiattach', 'extra_specs': specs}
    admin.post('cinder', '/types', volume_type=shared)
    for name, cidr, kind in (
        ('shared', '192.0.2.0/24', 'shared'),
        ('public', '203.0.113.0/24', 'router:external'),
    ):
        network = {'name': name, kind: True}
        made = admin.post('neutron', '/networks', network=network)
        subnet = {
            'name': name,
            'network_id': made['id'],
            'cidr': cidr,
            'ip_version': 4,
            'enable_dhcp': False,
        }
        admin.post('neutron', '/subnets', subnet=subnet)
    for service, path in (
        ('cinder', '/scheduler-stats/get_pools'),
        ('nova', '/os-hypervisors'),
    ):
        wait_for(lambda s=service, p=path: admin.get(s, p), service)
