"""Runs heat-tempest-plugin and heat_integrationtests on the rig."""

import argparse
import configparser
import re
import signal
import sys
import time

from tests.cloud import services
from tests.cloud.api import PASSWORD
from tests.cloud.cloud import Cloud
from tests.cloud.processes import say
from tests.cloud.tenant import Tenant
from tests.suites import runner

PINS = services.ROOT / 'tests/requirements/suites.txt'
HEAT_SETTINGS = {
    'DEFAULT.enable_stack_abandon': 'true',
    'DEFAULT.enable_stack_adopt': 'true',
    'DEFAULT.encrypt_parameters_and_properties': 'true',
    'DEFAULT.hidden_stack_tags': 'hidden',
}


def add_network(api, name, cidr, external=False):
    network = {'name': name, 'router:external': external}
    subnet = {
        'name': name,
        'network_id': api.post('neutron', '/networks', network=network)['id'],
        'cidr': cidr,
        'ip_version': 4,
    }
    api.post('neutron', '/subnets', subnet=subnet)
    return name


def add_flavor(admin, tenant):
    """A second flavor, for the tests that change a server's."""
    flavor = {
        'name': tenant.name,
        'vcpus': 1,
        'ram': 32,
        'disk': 1,
        'os-flavor-access:is_public': False,
    }
    flavor = admin.post('nova', '/flavors', flavor=flavor)
    path = f'/flavors/{flavor["id"]}/action'
    admin.post('nova', path, addTenantAccess={'tenant': tenant.id})
    return flavor['name']


def configure(cloud, home):
    """Make a project for the suites, and describe it in tempest.conf."""
    tenant = Tenant(cloud)
    private = add_network(tenant.api, tenant.name, '198.51.100.0/24')
    public = add_network(
        cloud.admin, f'{tenant.name}-public', '203.0.113.0/24', external=True
    )
    parser = configparser.ConfigParser(interpolation=None)
    parser['DEFAULT'] = {'log_file': cloud.supervisor.logs / 'tempest.log'}
    parser['oslo_concurrency'] = {'lock_path': home}
    parser['service_available'] = {'neutron': True}
    parser['heat_plugin'] = {
        'auth_url': cloud.urls['keystone'],
        'region': cloud.region,
        'username': tenant.name,
        'password': PASSWORD,
        'project_name': tenant.name,
        'admin_username': 'admin',
        'admin_password': PASSWORD,
        'user_domain_id': 'default',
        'project_domain_id': 'default',
        'image_ref': 'tiny',
        'minimal_image_ref': 'tiny',
        'instance_type': add_flavor(cloud.admin, tenant),
        'minimal_instance_type': 'tiny',
        'fixed_network_name': private,
        'fixed_subnet_name': private,
        'floating_network_name': public,
        'hidden_stack_tag': HEAT_SETTINGS['DEFAULT.hidden_stack_tags'],
        'build_interval': 1,
        'build_timeout': 300,
    }
    with (home / 'tempest.conf').open('w') as file:
        parser.write(file)


def follow(child, path):
    """Print what the child writes to a file, until the child ends."""
    with path.open(errors='replace') as file:
        running = True
        while running:
            time.sleep(0.2)
            running = child.poll() is None
            print(file.read(), end='', flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('regex', nargs='?', default='', help='of test names')
    parser.add_argument(
        '--all',
        action='store_true',
        help='choose from all that a fake cloud can run, as a regex does',
    )
    parser.add_argument('--stock', action='store_true', help='omit the plugin')
    parser.add_argument('--jobs', type=int, default=4)
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error('--jobs must be at least 1')
    try:
        re.compile(args.regex)
    except re.error as error:
        parser.error(f'bad regex: {error}')
    # Dying at once is safe: the rig's reaper ends every child.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    cloud = Cloud()
    venv = services.install(cloud.supervisor, PINS, 'the suites')
    cloud.heat(HEAT_SETTINGS, plugin=not args.stock)
    home = cloud.home / 'suites'
    home.mkdir()
    configure(cloud, home)
    report = cloud.supervisor.logs / 'suites-report.log'
    report.touch()
    regex = args.regex or ('.' if args.all else '')
    say(f'running the suites {"without" if args.stock else "with"} the plugin')

    child = cloud.supervisor.start(
        'suites',
        [venv / 'bin/python', '-m', runner.__name__, report, args.jobs, regex],
        home,
        HOME=home,
        TMPDIR=home,
        PYTHONPATH=services.ROOT,
        TEMPEST_CONFIG_DIR=home,
        TEMPEST_CONFIG='tempest.conf',
        # The suites' clients would take this over the catalog.
        HEAT_URL='',
    )
    follow(child, report)
    if child.returncode not in (0, runner.FAILED):
        raise child.failure()
    return bool(child.returncode)


if __name__ == '__main__':
    sys.exit(main())
