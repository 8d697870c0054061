"""A project with one ordinary user, and what the services hold for it."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

from tests.cloud import seed
from tests.cloud.api import PASSWORD, Api
from tests.cloud.processes import wait_for

DETACH = 'nova DELETE .*/os-volume_attachments/'
ATTACH = 'nova POST .*/os-volume_attachments'


class Tenant:
    def __init__(self, cloud):
        self.cloud = cloud
        self.name = f't{uuid.uuid4().hex[:10]}'
        self.id = seed.add_project(cloud.admin, self.name)
        self.api = self.add_user(self.name)

    def add_user(self, name, seconds=None, roles=('member',)):
        seed.add_user(self.cloud.admin, name, f'/projects/{self.id}', roles)
        return self.log_in(name, seconds)

    def add_admin(self):
        """A user of this project who also sees every other project."""
        return self.add_user(f'{self.name}-admin', roles=('admin', 'member'))

    def log_in(self, name=None, seconds=None):
        api = Api.log_in(
            self.cloud.urls, name or self.name, self.name, seconds
        )
        self.cloud.proxy.owners[api.token] = {self.id}
        return api

    def as_application(self, api, seconds=None):
        """Log in by a new application credential of a login's user."""
        made = api.post(
            'keystone',
            f'/users/{api.user}/application_credentials',
            application_credential={'name': 'robot'},
        )
        identity = {
            'methods': ['application_credential'],
            'application_credential': {k: made[k] for k in ('id', 'secret')},
        }
        robot = Api(self.cloud.urls, {'identity': identity}, seconds)
        self.cloud.proxy.owners[robot.token] = {self.id}
        return robot

    def openstack(self, *words, user=None):
        """Run the ``openstack`` command."""
        login = {
            'AUTH_URL': self.cloud.urls['keystone'],
            'USERNAME': user or self.name,
            'PASSWORD': PASSWORD,
            'PROJECT_NAME': self.name,
            'USER_DOMAIN_ID': 'default',
            'PROJECT_DOMAIN_ID': 'default',
            'REGION_NAME': self.cloud.region,
        }
        env = {f'OS_{key}': value for key, value in login.items()}
        return subprocess.run(
            [Path(sys.prefix, 'bin/openstack'), *words],
            env=env | {'PATH': os.defpath, 'HOME': self.cloud.home},
            capture_output=True,
            text=True,
        )

    def inject(self, pattern, fault, times=1):
        return self.cloud.proxy.inject(self.id, pattern, fault, times)

    def calls(self, pattern='', since=0):
        return self.cloud.proxy.calls(self.id, pattern, since)

    def detaches(self):
        """Nova's answer to each detach that reached it."""
        return [call.answer for call in self.calls(DETACH) if call.answer]

    def steer(self, object_id, **knobs):
        """Set the knobs of a fake guest or disk."""
        path = self.cloud.home / 'knobs' / f'{object_id}.json'
        path.with_suffix('.new').write_text(json.dumps(knobs))
        path.with_suffix('.new').replace(path)

    def holdings(self, balancers=False):
        """Count whatever the project has in the cloud, by kind."""
        mine = f'?project_id={self.id}'
        found = {
            # A busy Nova goes on listing a deleted server for a while.
            'servers': [
                server
                for server in self.api.get('nova', '/servers/detail')
                if server['status'] != 'DELETED'
            ],
            'volumes': self.api.get('cinder', '/volumes'),
            'ports': self.api.get('neutron', f'/ports{mine}'),
            'networks': self.api.get('neutron', f'/networks{mine}'),
            'trusts': self.trusts(),
        }
        if balancers:
            found['balancers'] = self.api.get('octavia', '/loadbalancers')
        return {kind: len(listed) for kind, listed in found.items() if listed}

    def trusts(self):
        path = f'/OS-TRUST/trusts?trustor_user_id={self.api.user}'
        return self.cloud.admin.get('keystone', path)

    # Objects made from outside any stack.

    def volume(self, volume_id):
        return self.api.get('cinder', f'/volumes/{volume_id}')

    def server(self, server_id):
        return self.api.get('nova', f'/servers/{server_id}')

    def servers_of(self, volume_id):
        """Those that have the volume, by both Cinder's and Nova's account."""
        attachments = self.volume(volume_id)['attachments']
        in_cinder = {each['server_id'] for each in attachments}
        in_nova = {
            server['id']
            for server in self.api.get('nova', '/servers/detail')
            for volume in server['os-extended-volumes:volumes_attached']
            if volume['id'] == volume_id
        }
        assert in_cinder == in_nova, (in_cinder, in_nova)
        return in_nova

    def wait_for_volume(self, volume_id, status):
        wait_for(lambda: self.volume(volume_id)['status'] == status, status)

    def wait_for_server(self, server_id, status):
        def settled():
            server = self.server(server_id) or {'status': 'gone'}
            busy = server.get('OS-EXT-STS:task_state')
            return server['status'] == status and not busy

        wait_for(settled, status, every=1)

    def new_volume(self, **fields):
        volume = self.api.post(
            'cinder', '/volumes', volume={'size': 1, **fields}
        )
        self.wait_for_volume(volume['id'], 'available')
        return volume['id']

    def new_server(self):
        (image,) = self.api.get('glance', '/v2/images?name=tiny')['images']
        flavors = {f['name']: f for f in self.api.get('nova', '/flavors')}
        server = {
            'name': 'outside',
            'imageRef': image['id'],
            'flavorRef': flavors['tiny']['id'],
            'networks': 'none',
        }
        server_id = self.api.post('nova', '/servers', server=server)['id']
        self.wait_for_server(server_id, 'ACTIVE')
        return server_id

    def attach(self, server_id, volume_id):
        path = f'/servers/{server_id}/os-volume_attachments'
        self.api.post('nova', path, volumeAttachment={'volumeId': volume_id})
        self.wait_for_volume(volume_id, 'in-use')

    def detach(self, server_id, volume_id):
        path = f'/servers/{server_id}/os-volume_attachments/{volume_id}'
        self.api.delete('nova', path)

    def act(self, server_id, action, then):
        self.api.post('nova', f'/servers/{server_id}/action', **{action: None})
        self.wait_for_server(server_id, then)

    def delete_server(self, server_id):
        self.api.delete('nova', f'/servers/{server_id}')
        self.wait_for_server(server_id, 'gone')
