"""Replacing or healing a server never loses it, and no update hangs."""

import base64
import time
import unittest

from tests.cloud import audit, heat, proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base

BOOT = 'nova POST .*/servers$'
QUOTA = proxy.own_error(403, 'Quota exceeded')


def on_volume(flavor='tiny', **mapping):
    root = {'volume_id': t.ref('root'), 'boot_index': 0, **mapping}
    server = t.server(block_device_mapping_v2=[root], flavor=flavor)
    del server['properties']['image']
    return {'root': t.volume(image='tiny'), 'server': server}


class ServerCase(base.Scenario):
    def addresses(self, server_id):
        ports = self.me.api.get('neutron', f'/ports?device_id={server_id}')
        return sorted(
            (p['fixed_ips'][0]['ip_address'], p['mac_address']) for p in ports
        )

    def huge_flavor(self):
        flavor = {'name': self.me.name, 'vcpus': 1, 'ram': 2**30, 'disk': 1}
        return self.cloud.admin.post('nova', '/flavors', flavor=flavor)['id']


class Replace(ServerCase):
    def each_kind_of_port(self, user_data):
        networks = [
            {'network': 'shared'},
            {'network': t.ref('net'), 'fixed_ip': '198.51.100.8'},
            {'port': t.ref('port')},
            {'subnet': t.ref('subnet')},
        ]
        return t.network() | {
            'port': t.resource('OS::Neutron::Port', network='shared'),
            'server': t.server(networks=networks, user_data=user_data),
        }

    @base.extra
    @base.slow
    def test_every_kind_of_port_comes_back_after_a_failed_replace(self):
        old, new = map(self.each_kind_of_port, 'ab')
        stack = self.create(old)
        server = stack['server']
        had = self.addresses(server)
        self.fault(BOOT, QUOTA, times=2)
        self.ends(
            stack.update(new, disable_rollback=False), 'ROLLBACK_COMPLETE'
        )
        self.assertEqual(had, self.addresses(server))
        self.fails(stack.update(new, disable_rollback=True), 'Quota')
        self.completes(stack.update(old))
        self.assertEqual(had, self.addresses(server))

        self.fault('nova DELETE .*/os-interface', proxy.own_error(409, 'busy'))
        self.completes(stack.update(new))
        self.assertIn('198.51.100.8', dict(self.addresses(stack['server'])))
        self.assertEqual(4, self.me.holdings()['ports'])
        self.deletes_cleanly(stack)

    def follow_the_steps(self, server, volume):
        path = f'/servers/{server}/os-volume_attachments/{volume}'
        kept = {'volumeId': volume, 'delete_on_termination': False}
        self.me.api.put('nova', path, volumeAttachment=kept)
        self.me.act(server, 'os-stop', 'SHUTOFF')
        self.me.api.delete('nova', f'/servers/{server}')

    @base.slow
    def test_a_typo_leaves_a_server_on_a_volume_untouched(self):
        old, typo = (on_volume(delete_on_termination=True) for _ in range(2))
        typo['server']['properties']['availability_zone'] = 'nvoa'
        stack = self.create(old)
        server, root, since = stack['server'], stack['root'], time.monotonic()
        stack.update(typo, disable_rollback=False)
        self.ends(stack, 'ROLLBACK_COMPLETE')
        self.fails(stack.update(typo, disable_rollback=True), server)
        self.assertIn(
            'loses its local disks; update again', stack.reason[:255]
        )
        changes = '(nova|neutron|cinder) (POST|PUT|DELETE)'
        self.assertEqual([], self.me.calls(changes, since))
        self.follow_the_steps(server, root)
        self.completes(stack.update(on_volume()))
        self.assertEqual({stack['server']}, self.me.servers_of(root))
        self.assertEqual([], audit.problems(self.me, stack))

    def on_a_port(self, user_data):
        networks = [{'port': t.ref('port')}]
        return {
            'port': t.resource('OS::Neutron::Port', network='shared'),
            'server': t.server(networks=networks, user_data=user_data),
        }

    def test_an_update_during_an_unplug_gives_the_new_server_its_port(self):
        stack, since = self.create(self.on_a_port('a')), time.monotonic()
        stack.update(self.on_a_port('b'))
        unplug = 'nova DELETE .*/os-interface'
        wait_for(lambda: self.me.calls(unplug, since), 'the unplug')
        self.completes(stack.update(self.on_a_port('c')))
        port = self.me.api.get('neutron', f'/ports/{stack["port"]}')
        self.assertEqual(stack['server'], port['device_id'])
        self.assertEqual([], audit.problems(self.me, stack))

    @base.slow
    @base.extra
    def test_a_volume_handover_of_release_1_1_0_is_finished_or_undone(self):
        if not heat.released(heat.SECOND_RELEASE):
            self.skipTest("needs the project's git history")

        def resources(user_data):
            data = {'volume_id': t.ref('data'), 'boot_index': -1}
            mappings = [data | {'delete_on_termination': True}]
            server = t.server(
                block_device_mapping_v2=mappings, user_data=user_data
            )
            return {'data': t.volume(), 'server': server}

        self.use_own_heat(plugin=heat.SECOND_RELEASE)
        stacks = [self.create(resources('a')) for _ in range(2)]
        self.fault(BOOT, QUOTA, times=2)
        for stack in stacks:
            self.fails(stack.update(resources('b')), 'Quota')
            self.assertEqual(set(), self.me.servers_of(stack['data']))
        self.heat.restart()
        for stack, user_data in zip(stacks, 'ab'):
            self.completes(stack.update(resources(user_data)))
            (mapping,) = self.me.server(stack['server'])[
                'os-extended-volumes:volumes_attached'
            ]
            self.assertTrue(mapping['delete_on_termination'])
        self.assertEqual([], audit.problems(self.me, *stacks))

    def behind_a_floating_ip(self, user_data):
        network = {
            'subnet': t.ref('subnet'),
            'floating_ip': t.ref('ip'),
        }
        return t.only(t.cluster(), 'interface') | {
            'ip': t.resource(
                'OS::Neutron::FloatingIP', floating_network='public'
            ),
            'server': t.server(
                networks=[network],
                user_data=user_data,
                depends_on=['interface'],
            ),
        }

    @base.slow
    @base.extra
    def test_a_floating_ip_follows_a_rollback_and_a_replace(self):
        def is_reached():
            (ip,) = self.me.api.get('neutron', '/floatingips')
            port = self.me.api.get('neutron', f'/ports/{ip["port_id"]}')
            self.assertEqual(stack['server'], port['device_id'])

        old, new = map(self.behind_a_floating_ip, 'ab')
        stack = self.create(old)
        self.fault(BOOT, QUOTA)
        stack.update(new, disable_rollback=False)
        self.ends(stack, 'ROLLBACK_COMPLETE')
        is_reached()
        self.completes(stack.update(new))
        is_reached()
        self.deletes_cleanly(stack)

    @base.slow
    @base.extra
    def test_a_boot_that_finds_no_host_keeps_its_root_volume(self):
        self.use({'DEFAULT.action_retry_limit': 1})
        stack = self.start(
            on_volume(self.huge_flavor(), delete_on_termination=True)
        )
        self.fails(stack, 'No valid host', seconds=240)
        self.assertTrue(self.me.volume(stack['root']))
        self.deletes_cleanly(stack)


class Updates(ServerCase):
    @unittest.skipIf(heat.RELEASE < 19, 'this Heat has no REBUILD policy')
    def test_user_data_is_rebuilt_and_a_resize_with_no_host_fails(self):
        def server(user_data, **more):
            how = {
                'user_data_update_policy': 'REBUILD',
                'user_data_format': 'RAW',
            }
            return {'server': t.server(user_data=user_data, **how, **more)}

        stack = self.create(server('old'))
        server_id = stack['server']
        self.completes(stack.update(server('new')))
        shown = self.cloud.admin.get('nova', f'/servers/{server_id}')
        self.assertEqual(
            b'new', base64.b64decode(shown['OS-EXT-SRV-ATTR:user_data'])
        )
        self.fails(
            stack.update(server('new', flavor=self.huge_flavor())),
            'No valid host',
        )
        self.assertEqual('ACTIVE', self.me.server(server_id)['status'])

    @base.slow
    def test_glance_failing_for_68_seconds_rebuilds_nothing(self):
        stack = self.create({'server': t.server()})
        self.outage('glance GET', proxy.own_error(500, 'out of order'), 68)
        stack.update({'server': t.server(), 'more': t.nothing()}).wait()
        self.assertEqual([], self.me.calls('nova POST .*/action'))

    @base.extra
    def test_a_root_volume_that_an_image_has_mapped_is_not_rebuilt(self):
        source = self.create(on_volume())['server']
        snapshot = {'createImage': {'name': 'mapped'}}
        self.me.api.post('nova', f'/servers/{source}/action', **snapshot)
        wait_for(
            lambda: self.me.api.get('cinder', '/snapshots?status=available'),
            'the snapshot',
        )
        how = {'image': 'mapped', 'user_data_update_policy': 'REBUILD'}
        stack = self.create({'server': t.server(user_data='a', **how)})
        stack.update({'server': t.server(user_data='b', **how)})
        self.fails(stack, 'boots from a volume')

    @base.extra
    def test_an_update_replaces_a_server_that_was_deleted_by_hand(self):
        stack = self.create({'server': t.server(name='a')})
        self.me.delete_server(stack['server'])
        self.completes(stack.update({'server': t.server(name='b')}))
        self.assertEqual('b', self.me.server(stack['server'])['name'])

    @base.extra
    def test_a_colleague_who_lacks_the_key_pair_can_update(self):
        key = {'name': 'mine', 'public_key': t.PUBLIC_KEY}
        self.me.api.post('nova', '/os-keypairs', keypair=key)
        resources = {'server': t.server(key_name='mine')}
        stack = self.create(resources)
        server = stack['server']
        stack.api = self.me.add_user(f'{self.me.name}-colleague')
        self.completes(stack.update(resources | {'more': t.nothing()}))
        self.assertEqual(server, stack['server'])

    def test_a_stack_checked_while_suspended_can_be_resumed(self):
        stack = self.create({'server': t.server()})
        for action in ('suspend', 'check', 'resume'):
            self.me.api.post(
                self.heat.url, f'{stack.path}/actions', **{action: None}
            )
            stack.wait(until=action.upper())
        self.assertEqual('RESUME_COMPLETE', stack.status(), stack.reason)
        self.assertEqual('ACTIVE', self.me.server(stack['server'])['status'])

    @base.slow
    def test_a_floating_ip_waits_for_the_router_interface(self):
        resources = t.only(t.cluster(), 'address')
        resources['address']['depends_on'] = []
        inner = t.resource(
            'OS::Neutron::RouterInterface',
            ['pause'],
            router={'get_param': 'router'},
            subnet={'get_param': 'subnet'},
        )
        inner = {'pause': t.pause(create=15), 'interface': inner}
        resources['interface'] = t.resource(
            'inner.yaml', router=t.ref('router'), subnet=t.ref('subnet')
        )
        resources['last'] = t.pause(['address'], delete=15)
        files = {'inner.yaml': t.template(inner, ['router', 'subnet'])}
        self.deletes_cleanly(self.create(resources, files=files))

    @base.slow
    def test_a_delete_deployment_names_its_server_and_ends_with_it(self):
        resources = t.only(t.waiting_for_a_guest(), 'deployment')
        resources['deployment']['properties']['actions'] = ['DELETE']
        stack = self.create(resources)
        server = stack['server']
        self.me.act(server, 'os-stop', 'SHUTOFF')
        stack.delete()
        wait_for(lambda: stack.events(f'for server {server}'), 'it', every=3)
        self.me.delete_server(server)
        self.completes(stack)
        self.leaves()
