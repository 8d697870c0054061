"""A resumed step does all that the first would have done, and no more."""

import datetime
import json

from heat.common import context as contexts
from heat.common import crypt, exception
from heat.engine import resource
from heat.engine import stack as stacks
from heat.objects import resource as resources
from heat.objects import sync_point
from oslo_config import cfg

from heat_fixes import compat, database
from heat_fixes.engine import db
from heat_fixes.engine.hangs import watchdog
from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.fake import watched, wire

NET = {'net': t.resource('OS::Neutron::Net')}
BAD = {'bad': t.volume(size=9999)}


class SnapshotPolicy(watched.WatchedCase):
    def setUp(self):
        super().setUp()
        self.cloud.nova.snapshot_seconds = 100

    def leaves_one_image(self, pattern):
        stack = self.create({'server': t.server(deletion_policy='Snapshot')})
        self.die_in(pattern)
        self.deletes_cleanly(stack)
        (image,) = self.cloud.glance.find('image', project_id=self.me.id)
        self.assertEqual('active', image['status'])

    def test_a_death_while_the_image_is_queued(self):
        self.leaves_one_image('nova POST .*/action')

    def test_one_that_is_noticed_after_the_image_is_finished(self):
        self.cloud.nova.snapshot_seconds = 1
        self.leaves_one_image('nova POST .*/action')

    def test_one_before_the_image_is_asked_for(self):
        self.leaves_one_image('glance GET /v2/images.*name=s')

    def test_one_in_the_servers_delete(self):
        self.leaves_one_image('nova DELETE')

    def test_a_volume_gets_one_new_backup(self):
        stack = self.create({'volume': t.volume(deletion_policy='Snapshot')})
        old = {'volume_id': stack['volume']}
        self.me.api.post('cinder', '/backups', backup=old)
        self.clock.sleep(5)
        self.die_in('cinder POST .*/backups')
        self.deletes_cleanly(stack, {'backups': 2})


class StoredData(watched.WatchedCase):
    def test_a_failed_updates_attachment_is_not_put_back_by_a_later_one(self):
        stack = self.create(t.attached())
        self.fault('cinder POST .*/action', proxy.refusal(403))
        changed = {'volume': t.volume(read_only=True)}
        self.fails(stack.update(t.attached() | changed))
        self.assertNotIn('heat_fixes_detached', str(stack.data('volume')))
        self.detaches_for_good(stack)

    def test_nor_one_that_an_older_engine_has_left(self):
        stack = self.create(t.attached())
        stale = json.dumps({stack['server']: '/dev/vdb'})
        stack.remember('volume', 'heat_fixes_detached_from_1', stale)
        self.detaches_for_good(stack)

    def detaches_for_good(self, stack):
        server = {'server': t.server()}
        self.completes(stack.update(server | {'volume': t.volume()}))
        self.die_in('cinder POST .*/action')
        self.completes(stack.update(server | {'volume': t.volume(size=2)}))
        self.assertEqual(set(), self.me.servers_of(stack['volume']))
        self.assertEqual({}, stack.data('volume'))

    def test_a_death_at_the_end_of_an_attachments_move(self):
        a, b = self.me.new_server(), self.me.new_server()
        volume = self.me.new_volume()
        stack = self.create({'tie': t.attachment(a, volume)})
        self.die_at(resource.Resource, '_update_stored_properties')
        self.completes(stack.update({'tie': t.attachment(b, volume)}))
        self.assertEqual({b}, self.me.servers_of(volume))
        self.assertEqual(1, len(self.me.calls(tenant.DETACH)))
        self.assertEqual({}, stack.data('tie'))

    def test_an_update_on_an_engine_whose_clock_is_slow_replaces_nothing(self):
        def named(name):
            balancer = t.only(t.balancer(), 'balancer')
            balancer['balancer']['properties']['name'] = name
            return balancer

        stack = self.create(named('a'))
        balancer = stack['balancer']
        self.die_in('octavia PUT')
        stack.update(named('b')).wait()
        early = {'updated_at': datetime.datetime(2001, 1, 1)}
        admin, row = contexts.get_admin_context(), stack._row('balancer')
        resources.Resource.update_by_id(admin, row.id, early)
        self.assertEqual(balancer, self.completes(stack)['balancer'])


class Endings(watched.WatchedCase):
    def comes_to(self, stack, status):
        stack.wait()
        for _ in range(3):
            watchdog.scan(self.engine.service)
        self.patrol(stack)
        self.assertEqual(status, stack.status(), stack.reason)

    def rolls_back(self, *step, **when):
        stack = self.create(NET)
        net = stack['net']
        self.die_at(*step, **when)
        stack.update(NET | BAD | {'new': t.volume()}, disable_rollback=False)
        self.comes_to(stack, 'ROLLBACK_COMPLETE')
        self.assertEqual(net, stack['net'])
        self.assertNotIn('volumes', self.holdings())

    def test_a_death_between_the_failure_and_its_rollback(self):
        self.rolls_back(stacks.Stack, 'rollback')

    def test_one_after_heat_has_forgotten_what_it_rolls_back_to(self):
        self.rolls_back(stacks.Stack, 'converge_stack', count=2)

    def test_one_just_after_the_rollback_is_stored(self):
        step = stacks.Stack, '_send_notification_and_add_event'
        self.rolls_back(*step, count=3)

    def test_a_stack_that_an_operator_has_failed_is_not_rolled_back(self):
        self.die_in('neutron GET /v2.0/networks/')
        stack = self.start(NET, disable_rollback=False)
        stack.wait()
        admin = contexts.get_admin_context()
        compat.database('api').reset_stack_status(admin, stack.id)
        self.comes_to(stack, 'CREATE_FAILED')
        self.assertEqual(1, self.holdings()['networks'])
        self.assertEqual([], db.idle_callers())

    def test_a_death_at_each_of_the_last_steps_of_a_delete(self):
        self.die_in('keystone DELETE .*/trusts')
        self.deletes_cleanly(self.create(NET))
        self.die_at(stacks.Stack, 'purge_db', count=2)
        self.deletes_cleanly(self.create(NET))

    def test_a_project_that_keystone_keeps_fails_the_delete(self):
        stack = self.create(NET)
        self.fault('keystone DELETE .*/projects', proxy.refusal(400))
        self.fails(stack.delete(), 'Error deleting project')
        self.deletes_cleanly(stack)


class Callers(watched.WatchedCase):
    def interrupted(self):
        self.die_in('neutron POST')
        return self.ends(self.start(NET), 'IN_PROGRESS')

    def record(self):
        points = database.rows(db.sql.select(db._Point))
        found = (each for each in points if 'caller' in each.entity_id)
        return next(found, None)

    def test_heats_published_key_does_not_open_the_record(self):
        stack = self.interrupted()
        data = self.record().input_data
        self.assertRaises(
            exception.InvalidEncryptionKey,
            crypt.decrypt,
            data['method'],
            data['caller'],
        )
        self.completes(stack)

    def test_with_no_secret_nothing_is_stored(self):
        stack = self.create(NET)
        cfg.CONF.set_override('auth_type', None, 'trustee')
        self.patchobject(stacks.Stack, '_check_refresh_cred').return_value = 0
        self.die_in('cinder POST')
        stack.update(NET | {'volume': t.volume()}).wait()
        self.assertIsNone(self.record())
        self.fails(stack, 'engine died')

    def test_a_record_that_cannot_be_decrypted_means_failed(self):
        stack = self.interrupted()
        self.configure('trustee', password='rotated')
        self.fails(stack, 'not resumed', 'cannot be decrypted')

    def test_a_record_of_release_1_1_0_is_resumed(self):
        seen = []
        self.fault('neutron POST', wire.Then(function=self.engine.die))
        handle = resource.Resource.create

        def create(rsrc):
            seen.append(rsrc.context.to_dict())
            return handle(rsrc)

        self.patchobject(resource.Resource, 'create', new=create)
        stack = self.ends(self.start(NET), 'IN_PROGRESS')
        traversal = self.record().traversal_id
        db.forget_caller(traversal)
        caller = json.dumps({'context': seen[0], 'converge': False})
        method, secret = crypt.encrypt(caller)
        row = {
            'entity_id': 'heat_fixes_caller_1',
            'traversal_id': traversal,
            'is_update': True,
            'atomic_key': 0,
            'stack_id': stack.id,
            'input_data': {'method': method, 'caller': secret},
        }
        sync_point.SyncPoint.create(contexts.get_admin_context(), row)
        self.assertEqual(1, len(self.completes(stack).events('Resumed')))
