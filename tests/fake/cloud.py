"""The fake services together, with the interface of tests/cloud/cloud.py."""

import functools
import threading
import time
import uuid

import fixtures
import requests
from keystoneauth1 import session

from tests.cloud import api, processes, tenant
from tests.fake import cinder, glance, keystone, neutron, nova, octavia, wire
from tests.fake.clock import Clock, Timer

_CATALOG = {
    'block-storage': 'http://cinder.invalid/v3/%(project_id)s',
    'compute': 'http://nova.invalid/v2.1',
    'identity': 'http://keystone.invalid/v3',
    'image': 'http://glance.invalid',
    'load-balancer': 'http://octavia.invalid',
    'network': 'http://neutron.invalid',
    'orchestration': 'http://heat.invalid/v1/%(project_id)s',
    'volumev3': 'http://cinder.invalid/v3/%(project_id)s',
}


class Cloud(fixtures.Fixture):
    urls = {
        'cinder': _CATALOG['volumev3'],
        'glance': _CATALOG['image'],
        'keystone': _CATALOG['identity'],
        'neutron': _CATALOG['network'] + '/v2.0',
        'nova': _CATALOG['compute'],
        'octavia': _CATALOG['load-balancer'] + '/v2/lbaas',
    }

    def __init__(self, clock=None):
        self.clock = clock or Clock()

    def _setUp(self):
        self.contents = {}  # a token for each disk's data, by its object's ID
        self.bugs = []  # errors in the fake itself, such as a call it lacks
        self.cinder = cinder.Cinder(self)
        self.glance = glance.Glance(self)
        self.keystone = keystone.Keystone(self)
        self.neutron = neutron.Neutron(self)
        self.nova = nova.Nova(self)
        self.octavia = octavia.Octavia(self)
        self.proxy = wire.Faulty(self)
        for owner, name, value in (
            (session.TCPKeepAliveAdapter, 'send', self.proxy.send),
            (requests.adapters.HTTPAdapter, 'send', wire.Direct(self).send),
            # Searching the environment for proxies is most of a call's time.
            (requests.sessions, 'get_environ_proxies', lambda *a, **k: {}),
            (processes, 'time', self.clock),
            (threading, 'Timer', functools.partial(Timer, self.clock)),
            (time, 'time', self.clock.time),
        ):
            self.useFixture(fixtures.MockPatchObject(owner, name, value))
        self.addCleanup(self._raise_bugs)
        self.admin = api.Api.log_in(self.urls, 'admin', 'admin')

    def erase(self, object_id):
        """Give a volume, or a server's local disks, new data."""
        self.contents[object_id] = uuid.uuid4().hex

    def copy(self, source_id, object_id):
        self.contents[object_id] = self.contents.get(source_id)

    def _raise_bugs(self):
        if self.bugs:
            raise self.bugs[0]

    def catalog(self, project_id):
        def endpoint(url, interface):
            url %= {'project_id': project_id}
            return {'url': url, 'interface': interface, 'region': 'RegionOne'}

        return [
            {
                'type': kind,
                'endpoints': [
                    endpoint(url, each) for each in ('public', 'internal')
                ],
            }
            for kind, url in _CATALOG.items()
        ]


class Tenant(tenant.Tenant):
    def steer(self, server_id, detach_refusals):
        self.cloud.nova.guest_refusals[server_id] = detach_refusals

    def as_application(self, api):
        """Return a login as if it were by an application credential."""
        for token in (api.info, self.cloud.keystone.tokens[api.token]):
            token['application_credential'] = {'id': 'any'}
        return api
