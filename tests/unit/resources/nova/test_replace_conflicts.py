"""A replace that the old server is in the way of touches nothing."""

from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import nova, watched

CHANGES = '(nova|neutron|cinder) (POST|PUT|DELETE)'
TYPO = {'availability_zone': 'nvoa'}
PORT = t.resource('OS::Neutron::Port', network='shared')
BOOT = 'nova POST .*/servers$'


def on_a_volume(boot_index=0, goes_with_it=False, name='disk', **more):
    mapping = {
        'volume_id': t.ref(name),
        'boot_index': boot_index,
        'delete_on_termination': goes_with_it,
    }
    more.setdefault('networks', [{'network': 'shared'}])
    server = t.server(block_device_mapping_v2=[mapping], **more)
    if boot_index == 0:
        del server['properties']['image']
    return {name: t.volume(), 'server': server}


def on_a_port(**more):
    server = t.server(networks=[{'port': t.ref('port')}], **more)
    return {'port': PORT, 'server': server}


def at_an_address(address='192.0.2.77', **more):
    network = {'subnet': 'shared', 'fixed_ip': address}
    return {'server': t.server(networks=[network], **more)}


class ReplacesThatTheOldServerBlocks(watched.WatchedCase):
    def begin(self, resources):
        self.stack = self.create(resources)
        self.clock.sleep(10)
        self.old = self.stack['server']

    def break_it(self):
        (server,) = self.cloud.nova.find('server', id=self.old)
        server.update({'status': 'ERROR', nova.STATE: 'error'})

    def is_refused(self, resources, ending='UPDATE_FAILED'):
        before = audit.inventory(self.me)
        changes = len(self.me.calls(CHANGES))
        rollback = ending.startswith('ROLLBACK')
        self.stack.update(resources, disable_rollback=not rollback)
        self.ends(self.stack, ending)
        self.assertEqual([], self.me.calls(CHANGES)[changes:])
        self.assertEqual(before, audit.inventory(self.me))
        for event in self.stack.events('To replace'):
            for words in ('delete_on_termination', 'local disks', 'again'):
                self.assertIn(words, event[:255])

    def works_after_the_steps(self, resources):
        self.assertIn(self.old, self.stack.events('To replace')[-1])
        self.me.api.delete('nova', f'/servers/{self.old}')  # and do not wait
        self.completes(self.stack.update(resources))
        self.clock.sleep(10)
        self.assertNotEqual(self.old, self.stack['server'])
        self.assertEqual([], audit.problems(self.me, self.stack))

    def test_three_servers_on_volumes_are_refused_and_left_untouched(self):
        def three(**more):
            resources = {}
            for n in 'abc':
                one = on_a_volume(name=f'disk_{n}', **more)
                resources |= one | {f'server_{n}': one['server']}
            return {k: v for k, v in resources.items() if k != 'server'}

        self.stack = self.create(three())
        self.clock.sleep(10)
        self.is_refused(three(**TYPO), 'ROLLBACK_COMPLETE')
        self.is_refused(three(**TYPO))

    def test_a_root_volume_blocks_the_replace_until_the_server_is_gone(self):
        self.begin(on_a_volume())
        disk = self.stack['disk']
        self.is_refused(on_a_volume(user_data='b'))
        self.assertIn(disk, self.stack.reason)
        self.works_after_the_steps(on_a_volume(user_data='b'))
        self.assertEqual({self.stack['server']}, self.me.servers_of(disk))

    def test_the_old_template_works_after_the_user_deletes_the_server(self):
        self.begin(on_a_volume())
        self.is_refused(on_a_volume(**TYPO))
        self.works_after_the_steps(on_a_volume())

    def test_a_data_volume_deleted_on_termination_blocks_the_replace(self):
        self.begin(on_a_volume(-1, True))
        new = on_a_volume(-1, True, user_data='b')
        self.is_refused(new, 'ROLLBACK_COMPLETE')

    def test_a_volume_that_was_attached_by_hand_blocks_the_replace(self):
        self.begin({'disk': t.volume(), 'server': t.server()})
        self.me.attach(self.old, self.stack['disk'])
        self.is_refused(on_a_volume(-1))

    def test_the_templates_port_on_a_server_in_error_blocks_the_replace(self):
        self.begin(on_a_port())
        self.break_it()
        self.is_refused(on_a_port(**TYPO), 'ROLLBACK_COMPLETE')
        self.is_refused(on_a_port(user_data='b'))
        self.works_after_the_steps(on_a_port(user_data='b'))

    def test_a_fixed_address_on_heats_own_port_blocks_the_replace(self):
        self.begin(at_an_address())
        self.is_refused(at_an_address(user_data='b'))
        self.works_after_the_steps(at_an_address(user_data='b'))
        (port,) = self.cloud.neutron.find('port')
        self.assertEqual('192.0.2.77', port['fixed_ips'][0]['ip_address'])

    def test_a_server_marked_unhealthy_stays_so_after_a_refusal(self):
        self.begin(on_a_volume())
        self.stack.mark_unhealthy('server')
        self.is_refused(on_a_volume())
        self.is_refused(on_a_volume())
        self.works_after_the_steps(on_a_volume())

    def test_a_server_that_is_only_soft_deleted_blocks_the_replace(self):
        self.begin(on_a_volume())
        self.cloud.nova.deletes_softly = True
        self.me.api.delete('nova', f'/servers/{self.old}')
        self.is_refused(on_a_volume(user_data='b'))
        self.assertIn('--force', self.stack.reason)


class LegacyReplacesThatTheOldServerBlocks(ReplacesThatTheOldServerBlocks):
    convergence = False


class ReplacesWithNoConflict(watched.WatchedCase):
    def replaces(self, old, new):
        stack = self.create(old)
        self.clock.sleep(10)
        server = stack['server']
        self.completes(stack.update(new))
        self.assertNotEqual(server, stack['server'])
        self.assertEqual([], audit.problems(self.me, stack))

    def test_a_server_with_another_address_is_replaced(self):
        new = at_an_address('192.0.2.78', user_data='b')
        self.replaces(at_an_address(), new)

    def test_the_same_address_on_another_network_does_not_block(self):
        network = {'subnet': t.ref('subnet'), 'fixed_ip': '192.0.2.77'}
        new = t.network()
        new['subnet']['properties']['cidr'] = '192.0.2.0/24'
        new['server'] = t.server(networks=[network], user_data='b')
        self.replaces(at_an_address(), new)

    def test_a_multiattach_volume_does_not_block_the_replace(self):
        shared = {'disk': t.volume(volume_type='multiattach')}
        new = on_a_volume(-1, user_data='b')
        self.replaces(on_a_volume(-1) | shared, new | shared)

    def test_a_volume_whose_attachment_the_update_drops_does_not_block(self):
        old = {'disk': t.volume(), 'server': t.server()}
        tie = {'tie': t.attachment(volume='disk')}
        self.replaces(old | tie, on_a_volume(-1))


class DeleteOnTermination(watched.WatchedCase):
    """A volume from outside the stack, with delete_on_termination."""

    def setUp(self):
        super().setUp()
        self.disk = self.me.new_volume()
        self.server = {
            'server': on_a_volume(-1, True, name=self.disk)['server']
        }

    def test_the_boot_itself_sets_the_flag_so_the_volume_goes_too(self):
        stack = self.create(self.server)
        self.assertEqual([], self.me.calls('nova PUT'))
        self.completes(stack.delete())
        self.clock.sleep(10)
        self.leaves()

    def test_a_first_create_that_rolls_back_deletes_the_volume(self):
        bad = {'bad': t.volume(size=9999, depends_on=['server'])}
        stack = self.start(self.server | bad, disable_rollback=False)
        self.ends(stack, 'ROLLBACK_COMPLETE')
        self.clock.sleep(10)
        self.assertNotIn('volumes', self.holdings())

    def test_a_failed_boot_keeps_novas_reason_and_the_volume(self):
        self.cloud.nova.boots_end_in = 'ERROR'
        self.fails(self.start(self.server), 'No valid host')
        self.clock.sleep(10)
        self.assertEqual(1, self.holdings()['volumes'])

    def test_a_refused_second_boot_keeps_the_first_boots_reason(self):
        self.cloud.nova.boots_end_in = 'ERROR'

        def later(call):
            return proxy.refusal(400) if self.me.calls(BOOT)[1:] else None

        self.fault(BOOT, later, 2)
        stack = self.start({'server': t.server()})
        self.fails(stack, 'No valid host', 'refused by the proxy')
