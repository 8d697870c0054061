"""What the plugin relies on, tested on the fake and on the real services."""

import types

from cinderclient import client as cinder
from keystoneauth1 import session, token_endpoint
from novaclient import client as nova

from heat_fixes.clients.answers import Outcome
from heat_fixes.clients.volumes import GONE, VolumeApi
from tests.cloud.api import ApiError
from tests.cloud.processes import wait_for


def volume_api(tenant):
    def logged_in(service):
        url = tenant.cloud.urls[service] % {'project_id': tenant.id}
        made = session.Session(token_endpoint.Token(url, tenant.api.token))
        made.session.trust_env = False
        return made

    clients = {
        'cinder': cinder.Client('3', session=logged_in('cinder')),
        'nova': nova.Client('2.90', session=logged_in('nova')),
    }
    return VolumeApi(
        types.SimpleNamespace(
            context=types.SimpleNamespace(roles=[]), client=clients.get
        )
    )


class Volumes:
    """A subclass gives ``api``, ``server``, ``volume`` and ``finish()``.

    That lets the compute host end its work.
    """

    def refuse_one_detach(self):
        self.me.steer(self.server, detach_refusals=1)

    def lock(self):
        self.me.act(self.server, 'lock', 'ACTIVE')

    def attach(self):
        return self.api.attach(self.server, self.volume, None).outcome

    def detach(self):
        return self.api.detach(self.server, self.volume)

    def state(self):
        volume = self.api.volume(self.volume)
        mapped = self.api.is_mapped(self.server, self.volume)
        return volume.status, list(volume.attachments), mapped

    def attached(self):
        self.assertEqual(Outcome.ACCEPTED, self.attach())
        self.finish()
        self.assertEqual(('in-use', [self.server], True), self.state())

    def test_an_attach_shows_at_once_and_a_second_is_refused(self):
        self.attach()
        self.assertNotEqual('available', self.state()[0])
        self.assertEqual(
            [self.server], list(self.api.reservations(self.volume))
        )
        self.assertTrue(self.state()[2])
        self.assertEqual(Outcome.INVALID, self.attach())

    def test_a_detach_shows_at_once_and_a_second_is_refused(self):
        self.attached()
        self.assertEqual(Outcome.ACCEPTED, self.detach().outcome)
        self.assertEqual(('detaching', [self.server], True), self.state())
        self.assertEqual(Outcome.INVALID, self.detach().outcome)
        self.assertTrue(self.api.is_detaching(self.server))
        self.finish()
        self.assertFalse(self.api.is_detaching(self.server))
        self.assertEqual(('available', [], False), self.state())
        self.assertEqual(Outcome.NOT_FOUND, self.detach().outcome)

    def test_a_refused_detach_is_rolled_back_and_recorded(self):
        self.attached()
        self.refuse_one_detach()
        request_id = self.detach().request_id
        self.finish()
        self.assertEqual(('in-use', [self.server], True), self.state())
        self.assertEqual(
            'Error', self.api.action_result(self.server, request_id)
        )

    def test_an_attach_to_a_locked_server_is_a_conflict(self):
        self.lock()
        self.assertEqual(Outcome.CONFLICT, self.attach())
        self.assertTrue(self.api.server(self.server).locked)

    def test_an_attachment_in_use_is_safe_from_deletes(self):
        self.attached()
        (attachment,) = self.api.volume(self.volume).attachments.values()
        answer = self.api.delete_attachment(attachment.id)
        self.assertEqual(Outcome.CONFLICT, answer.outcome)
        self.assertEqual(Outcome.INVALID, self.api.delete(self.volume).outcome)

    def test_a_free_volume_is_deleted(self):
        self.assertEqual(
            Outcome.ACCEPTED, self.api.delete(self.volume).outcome
        )
        self.finish()
        self.assertEqual(GONE, self.api.volume(self.volume).status)


class _Rest:
    """A subclass gives ``me``, a tenant."""

    def make(self, kind, within='', **fields):
        path = f'{within}/{kind.replace("_", "-")}s'
        return self.me.api.post(self.service, path, **{kind: fields})['id']

    def get(self, path):
        return self.me.api.get(self.service, path)

    def delete(self, path):
        self.me.api.delete(self.service, path)

    def refused(self, status, call, *args, **kwargs):
        try:
            call(*args, **kwargs)
        except ApiError as error:
            self.assertEqual(status, error.status, error)
            return str(error)
        return self.fail(f'no {status}')


class Neutron(_Rest):
    service = 'neutron'

    def subnet(self):
        network = self.make('network')
        fields = {'cidr': '198.51.100.0/24', 'ip_version': 4}
        return network, self.make('subnet', network_id=network, **fields)

    def test_a_port_holds_what_it_uses_and_is_found_by_each(self):
        (network, subnet), group = self.subnet(), self.make('security_group')
        port = self.make('port', network_id=network, security_groups=[group])
        held = {
            f'/subnets/{subnet}': f'fixed_ips=subnet_id={subnet}',
            f'/networks/{network}': f'network_id={network}',
            f'/security-groups/{group}': f'security_groups={group}',
        }
        for path, query in held.items():
            self.refused(409, self.delete, path)
            self.assertIn(port, [p['id'] for p in self.get(f'/ports?{query}')])
        for path in (f'/ports/{port}', *held):
            self.delete(path)
            self.assertIsNone(self.get(path))

    def test_a_rule_is_unique_and_goes_with_the_group_it_refers_to(self):
        group, remote = (self.make('security_group') for _ in range(2))
        kind, fields = 'security_group_rule', {'direction': 'ingress'}
        fields.update(security_group_id=group, remote_group_id=remote)
        rule = self.make(kind, **fields)
        self.refused(409, self.make, kind, **fields)
        self.delete(f'/security-groups/{remote}')
        self.assertIsNone(self.get(f'/security-group-rules/{rule}'))

    def test_an_interface_holds_its_router_and_is_removed_once(self):
        (_, subnet), router = self.subnet(), f'/routers/{self.make("router")}'

        def change(verb):
            path = f'{router}/{verb}_router_interface'
            self.me.api.put('neutron', path, subnet_id=subnet)

        change('add')
        self.refused(409, self.delete, router)
        change('remove')
        self.refused(404, change, 'remove')
        self.delete(router)


class Servers(_Rest):
    service = 'nova'

    def other_flavor(self):
        flavor = {'name': self.me.name, 'vcpus': 1, 'ram': 32, 'disk': 1}
        return self.me.cloud.admin.post('nova', '/flavors', flavor=flavor)[
            'id'
        ]

    def act(self, server, **action):
        """Nova lists an action by the time that it replies."""
        self.me.api.post('nova', f'/servers/{server}/action', **action)
        listed = self.get(f'/servers/{server}/os-instance-actions')
        self.assertIn(*action, [each['action'] for each in listed])

    def test_a_suspend_and_a_resume_are_listed_and_happen_once(self):
        server = self.me.new_server()
        self.act(server, suspend=None)
        self.me.wait_for_server(server, 'SUSPENDED')
        self.refused(409, self.act, server, suspend=None)
        (network,) = self.me.api.get('neutron', '/networks?name=shared')
        path, wanted = (
            f'/servers/{server}/os-interface',
            {'net_id': network['id']},
        )
        self.refused(
            409, self.me.api.post, 'nova', path, interfaceAttachment=wanted
        )
        self.act(server, resume=None)
        self.me.wait_for_server(server, 'ACTIVE')
        self.refused(409, self.act, server, resume=None)

    def test_a_new_interface_has_the_address_that_was_asked_for(self):
        api, server = self.me.api, self.me.new_server()
        network = api.post('neutron', '/networks', network={})['id']
        subnet = {'network_id': network, 'cidr': '10.7.0.0/24'}
        api.post('neutron', '/subnets', subnet=subnet | {'ip_version': 4})
        path = f'/servers/{server}/os-interface'
        wanted = {'net_id': network, 'fixed_ips': [{'ip_address': '10.7.0.9'}]}
        made = api.post('nova', path, interfaceAttachment=wanted)
        (address,) = self.get(f'{path}/{made["port_id"]}')['fixed_ips']
        self.assertEqual('10.7.0.9', address['ip_address'])
        self.assertIsNone(self.get(f'{path}/{network}'))

    def test_a_resize_and_a_rebuild_are_listed(self):
        server, wanted = (
            self.me.new_server(),
            {'flavorRef': self.other_flavor()},
        )
        self.act(server, resize=wanted)
        self.me.wait_for_server(server, 'VERIFY_RESIZE')
        self.refused(409, self.act, server, resize=wanted)
        self.act(server, confirmResize=None)
        self.me.wait_for_server(server, 'ACTIVE')
        self.refused(400, self.act, server, resize=wanted)
        image = self.me.server(server)['image']['id']
        self.act(server, rebuild={'imageRef': image})

    def test_a_volume_stays_read_only_when_its_metadata_is_replaced(self):
        volume, api = self.me.new_volume(), self.me.api
        flag = {'os-update_readonly_flag': {'readonly': True}}
        api.post('cinder', f'/volumes/{volume}/action', **flag)
        api.put('cinder', f'/volumes/{volume}/metadata', metadata={'a': 'b'})
        shown = self.me.volume(volume)['metadata']
        self.assertEqual({'a': 'b', 'readonly': 'True'}, shown)


class Octavia(_Rest):
    service = 'octavia'

    def test_a_busy_balancer_and_a_duplicate_are_told_apart_by_words(self):
        def settle():
            wait_for(
                lambda: self.get(path)['provisioning_status'] == 'ACTIVE',
                'the balancer',
            )

        subnet = self.me.api.get('neutron', '/subnets?name=shared')[0]['id']
        balancer = self.make('loadbalancer', vip_subnet_id=subnet)
        path = f'/loadbalancers/{balancer}'
        fields = {'protocol': 'HTTP', 'lb_algorithm': 'ROUND_ROBIN'}
        fields['loadbalancer_id'] = balancer
        said = self.refused(409, self.make, 'pool', **fields)
        self.assertIn('immutable', said)
        settle()
        pool = f'/pools/{self.make("pool", **fields)}'
        settle()
        fields = {'address': '192.0.2.250', 'protocol_port': 80}
        member = self.make('member', pool, **fields)
        settle()
        said = self.refused(409, self.make, 'member', pool, **fields)
        self.assertNotIn('immutable', said)
        (listed,) = self.get('/pools')
        self.assertEqual([{'id': member}], listed['members'])
        self.assertEqual([{'id': balancer}], listed['loadbalancers'])
        self.refused(400, self.delete, path)
        self.delete(f'{path}?cascade=true')
        wait_for(lambda: not self.get(path), 'the delete')
