"""What each feature adds, and that switching a feature off strands nothing."""

import pathlib

import sqlalchemy
import testtools
from heat.common import exception
from heat.engine import check_resource, resources

import heat_fixes.engine
import heat_fixes.resources
from heat_fixes import compat, features, resource_data
from heat_fixes.engine import db
from heat_fixes.kinds.blockers import RETAIN_HOOKS
from tests import memory
from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.fake import case, followed, nova, octavia, watched, wire
from tests.unit.examples import with_a_port

BOOT = 'nova POST .*/servers$'
QUOTA = proxy.own_error(403, 'Quota exceeded')
NETWORK = {'net': t.resource('OS::Neutron::Net', name='blue')}


def all_but(name):
    """Return the options that switch one feature off."""
    return {'enabled_features': [x for x in features.NAMES if x != name]}


def replaced_types():
    """Return the names under which Heat has one of the plugin's classes."""
    return {
        name
        for name, ours in heat_fixes.resources.all_types().items()
        if resources.global_env().get_class(name) is ours
    }


def break_server(cloud, server_id):
    server = cloud.nova.objects['server'][server_id]
    server.update({'status': 'ERROR', nova.STATE: 'error'})


class TableOfFeatures(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.useFixture(memory.NewProcess())

    def select(self, *listed):
        features.select(listed)
        return [feature.name for feature in features.enabled()]

    def test_core_is_on_even_if_it_is_not_listed(self):
        self.assertEqual(['core'], self.select())
        self.assertEqual(['core', 'hangs'], self.select('hangs'))

    def test_resume_is_on_only_with_both_hangs_and_create_recovery(self):
        self.assertNotIn('resume', self.select('resume', 'hangs'))
        self.assertNotIn('resume', self.select('resume', 'create_recovery'))
        listed = 'resume', 'hangs', 'create_recovery'
        self.assertIn('resume', self.select(*listed))

    def test_delete_cleanup_is_on_only_with_blockers(self):
        self.assertEqual(['core'], self.select('delete_cleanup'))
        listed = 'delete_cleanup', 'blockers'
        self.assertIn('delete_cleanup', self.select(*listed))

    def test_a_feature_needs_only_features_that_come_before_it(self):
        for position, feature in enumerate(features.ALL):
            earlier = set(features.NAMES[:position])
            self.assertEqual(set(), set(feature.needs) - earlier)

    def test_a_guard_needs_only_a_guard_that_comes_before_it(self):
        position = features.GUARDS.index
        for guard, needed in features.GUARD_NEEDS.items():
            self.assertLess(position(needed), position(guard))

    def test_no_two_guards_have_the_same_name(self):
        self.assertEqual(sorted(set(features.GUARDS)), sorted(features.GUARDS))

    def test_every_guard_of_the_table_has_its_module(self):
        listed = {
            f'heat_fixes.engine.{feature.name}.{guard}'
            for feature in features.ALL
            for guard in feature.guards
        }
        found = {module.__name__ for module in memory.plugin_modules()}
        self.assertEqual(set(), listed - found)

    def test_each_package_of_guards_is_named_for_a_feature(self):
        engine = pathlib.Path(heat_fixes.engine.__file__).parent
        packages = [path.parent.name for path in engine.glob('*/__init__.py')]
        self.assertEqual(sorted(features.NAMES), sorted(packages))

    def test_the_features_list_exactly_the_types_that_the_plugin_has(self):
        listed = {name for feature in features.ALL for name in feature.types}
        self.assertEqual(set(heat_fixes.resources.all_types()), listed)


class OnlyCore(followed.FollowedCase):
    options = {'enabled_features': 'core'}

    def test_only_the_four_volume_and_attachment_types_are_replaced(self):
        self.assertEqual(
            {
                'AWS::EC2::Volume',
                'AWS::EC2::VolumeAttachment',
                'OS::Cinder::Volume',
                'OS::Cinder::VolumeAttachment',
            },
            replaced_types(),
        )

    def test_a_detach_whose_reply_is_lost_is_sent_once(self):
        stack = self.create(t.attached())
        self.fault(tenant.DETACH, proxy.LOST_REPLY)
        self.deletes_cleanly(stack)
        self.assertEqual([202], self.me.detaches())

    def test_a_delete_with_an_expired_token_goes_on_with_the_trust(self):
        stack = self.create(t.network() | {'volume': t.volume()})
        self.completes(stack.delete(self.expired()))
        self.assertEqual(
            set(), self.holdings().keys() & {'networks', 'volumes'}
        )

    def test_unreadable_replies_count_as_not_found_and_are_followed_up(self):
        resources = NETWORK | {'volume': t.volume()}
        self.assumed_gone(resources, '(cinder|neutron)')
        self.assertEqual(
            {'networks': 1, 'volumes': 1, 'trusts': 1}, self.holdings()
        )
        self.all_goes()

    def writes_of_a_life(self):
        """Return all that a stack's life sends to services and database."""
        written, since = [], self.clock.now

        def note(connection, cursor, statement, parameters, *ignored):
            if statement.startswith(('INSERT', 'UPDATE')):
                written.append(parameters)

        engine = compat.database('api').get_engine()
        sqlalchemy.event.listen(engine, 'before_cursor_execute', note)
        try:
            stack = self.create(t.named() | {'attachment': t.attachment()})
            self.deletes_cleanly(stack)
        finally:
            sqlalchemy.event.remove(engine, 'before_cursor_execute', note)
        return str([written, [call.body for call in self.me.calls('', since)]])

    def test_no_marker_journal_or_saved_context_is_written(self):
        self.assertNotRegex(self.writes_of_a_life(), 'heat_fixes')

    def test_markers_journal_and_context_are_written_with_all_features(self):
        self.restart(enabled_features=features.NAMES)
        written = self.writes_of_a_life()
        for text in (
            'heat_fixes:',  # in a description
            'heat_fixes_resource',  # in a volume's metadata
            'heat_fixes_request',  # on a trust
            resource_data.JOURNAL,
            db.CALLER,
        ):
            self.assertTrue(text in written, text)


class HeatsOwnTypesUnderCore(followed.FollowedCase):
    options = {'enabled_features': 'core'}

    def delete_during_and_after_maintenance(self, stack, service):
        maintenance = self.away(service)
        self.fails(stack.delete(), 'unreadable')
        maintenance.end()
        self.completes(stack.delete())

    def test_a_servers_own_port_does_not_leak_during_maintenance(self):
        server = t.server(networks=[{'subnet': 'shared'}])
        stack = self.create({'server': server})
        self.delete_during_and_after_maintenance(stack, 'nova')
        self.all_goes()

    def test_an_aws_security_group_does_not_leak_during_maintenance(self):
        group = t.resource('AWS::EC2::SecurityGroup', GroupDescription='any')
        stack = self.create({'group': group})
        self.delete_during_and_after_maintenance(stack, 'neutron')
        self.all_goes()

    def test_a_member_of_a_named_pool_does_not_leak_during_maintenance(self):
        self.create(t.balancer(name='web'))
        stack = self.create({'member': t.member('web')})
        self.delete_during_and_after_maintenance(stack, 'octavia')
        self.assertNotIn('members', self.holdings())

    def test_a_server_and_a_balancer_are_assumed_gone_and_followed_up(self):
        resources = t.balancer() | {
            'member': t.member(t.ref('pool')),
            'server': t.server(),
        }
        self.assumed_gone(resources, '(nova|octavia)')
        self.follow_up(600)
        self.all_goes()

    def test_a_follow_up_spares_a_server_retained_after_a_failed_delete(self):
        self.restart(enabled_features='core, blockers')
        stack = self.create({'server': t.waiting_for_a_guest()['server']})

        def down_from_the_delete_on(call):
            return proxy.page(503) if self.me.calls('nova DELETE') else None

        outage = self.me.inject('nova', down_from_the_delete_on, case.ALWAYS)
        maintenance = self.away('keystone GET .*/users/')
        self.fails(stack.delete())
        maintenance.end()
        stack.signal('server', unset_hook=RETAIN_HOOKS[True])
        self.completes(stack.delete())
        outage.end()
        self.follow_up(600)
        self.assertEqual(1, self.holdings().get('servers'))

    def test_a_rollback_returns_a_port_though_its_attach_is_reset(self):
        stack = self.create(with_a_port('a'))
        server_id = stack['server']
        self.fault(BOOT, QUOTA)
        self.fault('nova POST .*/os-interface', proxy.RESET)
        stack.update(with_a_port('b'), disable_rollback=False)
        self.ends(stack, 'ROLLBACK_COMPLETE')
        ports = self.cloud.neutron.find('port', device_id=server_id)
        self.assertEqual([stack['port']], [port['id'] for port in ports])


class OneFeatureOff(watched.WatchedCase):
    """Each case runs with every feature, and then without one of them."""

    def with_and_without(self, feature, run):
        with_it = run()
        self.restart(**all_but(feature))
        return with_it, run()

    def test_without_hangs_a_worker_error_leaves_the_stack_in_progress(self):
        self.patchobject(check_resource, 'load_resource', side_effect=OSError)
        self.assertEqual(
            ('CREATE_FAILED', 'CREATE_IN_PROGRESS'),
            self.with_and_without('hangs', lambda: self.start(NETWORK).wait()),
        )

    def test_without_create_recovery_a_lost_reply_makes_a_duplicate(self):
        def networks_made():
            before = self.holdings().get('networks', 0)
            self.fault('neutron POST', proxy.LOST_REPLY)
            self.create(NETWORK)
            return self.holdings()['networks'] - before

        self.assertEqual(
            (1, 2), self.with_and_without('create_recovery', networks_made)
        )

    def test_without_resume_a_stack_fails_when_its_engine_dies(self):
        def outcome():
            self.die_in('neutron POST')
            stack = self.start(t.network())
            self.patrol(stack)
            subnets = self.cloud.neutron.find('subnet', id=stack['subnet'])
            return stack.status(), len(subnets)

        self.assertEqual(
            (('CREATE_COMPLETE', 1), ('CREATE_FAILED', 0)),
            self.with_and_without('resume', outcome),
        )

    def test_without_blockers_a_failed_delete_does_not_name_the_port(self):
        def is_named():
            stack = self.create(NETWORK)
            port = {'network_id': stack['net']}
            port = self.me.api.post('neutron', '/ports', port=port)
            return port['id'] in self.fails(stack.delete()).reason

        self.assertEqual(
            (True, False), self.with_and_without('blockers', is_named)
        )

    def test_without_delete_cleanup_a_server_in_error_blocks_a_delete(self):
        def outcome():
            stack = self.create(t.attached())
            break_server(self.cloud, stack['server'])
            return stack.delete().wait(), self.holdings().get('volumes', 0)

        self.assertEqual(
            (('DELETE_COMPLETE', 0), ('DELETE_FAILED', 1)),
            self.with_and_without('delete_cleanup', outcome),
        )

    def test_without_updates_a_failed_replace_leaves_the_port_unplugged(self):
        def has_its_port():
            stack = self.create(with_a_port('a'))
            server = stack['server']
            self.fault(BOOT, QUOTA)
            self.fails(stack.update(with_a_port('b')))
            self.completes(stack.update(with_a_port('a')))
            return bool(self.cloud.neutron.find('port', device_id=server))

        self.assertEqual(
            (True, False), self.with_and_without('updates', has_its_port)
        )

    def test_without_performance_each_volume_is_polled_by_itself(self):
        def is_listed():
            since = self.clock.now
            self.create({f'v{n}': t.volume() for n in range(12)})
            self.clock.sleep(1)
            return bool(self.me.calls('cinder GET .*/detail', since))

        self.assertEqual(
            (True, False), self.with_and_without('performance', is_listed)
        )


class SwitchingOffInTheMiddle(followed.FollowedCase):
    """The engine is restarted while a stack holds a feature's stored data."""

    def test_a_retained_network_is_kept_after_blockers_is_off(self):
        stack = self.create(NETWORK | {'volume': t.volume(depends_on=['net'])})
        self.fault('neutron DELETE', proxy.refusal(403))
        self.fails(stack.delete())
        stack.signal('net', unset_hook=RETAIN_HOOKS[True])
        self.restart(**all_but('blockers'))
        self.assertRaises(
            exception.HeatException,
            stack.signal,
            'net',
            unset_hook=RETAIN_HOOKS[False],
        )
        self.deletes_cleanly(stack, {'networks': 1})
        self.assertEqual(['Retained'], [x['cause'] for x in self.leftovers()])

    def test_a_retained_network_is_kept_with_only_core(self):
        stack = self.create(NETWORK)
        self.fault('neutron DELETE', proxy.refusal(403))
        self.fails(stack.delete())
        stack.signal('net', unset_hook=RETAIN_HOOKS[True])
        self.restart(enabled_features='core')
        self.deletes_cleanly(stack, {'networks': 1})

    def lost_network(self):
        """Return a stack whose journal is all that leads to its network."""
        self.fault('neutron POST', proxy.LOST_REPLY)
        search = self.fault(r'neutron GET .*\?', proxy.refusal(403), 99)
        stack = self.fails(self.start(NETWORK), 'may exist')
        search.end()
        self.assertIsNone(stack['net'])
        self.assertEqual(1, self.holdings()['networks'])
        return stack

    def test_the_delete_settles_a_journal_after_create_recovery_is_off(self):
        stack = self.lost_network()
        self.restart(**all_but('create_recovery'))
        self.assertIn('OS::Neutron::Net', replaced_types())
        self.completes(stack.delete())
        self.assertEqual({}, self.holdings())

    def test_a_follow_up_settles_a_journal_of_a_type_that_is_stock_again(self):
        stack = self.lost_network()
        self.restart(enabled_features='core')
        self.assertNotIn('OS::Neutron::Net', replaced_types())
        self.completes(stack.delete())
        self.assertEqual(1, self.holdings()['networks'])
        self.all_goes()

    def test_a_follow_up_settles_the_journal_of_a_dead_engines_server(self):
        self.fault(BOOT, wire.Then(function=self.engine.die))
        stack = self.start({'server': t.server(name='web')})
        self.ends(stack, 'IN_PROGRESS')
        self.restart(enabled_features='core')
        self.completes(stack.delete())
        self.all_goes()

    def failed_replace(self):
        """Return a stack whose server has given up its port, and its ID."""
        stack = self.create(with_a_port('a'))
        server = stack['server']
        self.fault(BOOT, QUOTA)
        self.fails(stack.update(with_a_port('b')))
        self.assertEqual([], self.cloud.neutron.find('port', device_id=server))
        return stack, server

    def test_a_server_gets_its_port_back_after_updates_is_off(self):
        stack, server = self.failed_replace()
        self.restart(**all_but('updates'))
        self.completes(stack.update(with_a_port('a')))
        (port,) = self.cloud.neutron.find('port', device_id=server)
        self.assertEqual(stack['port'], port['id'])
        self.assertNotIn(resource_data.HANDOVER, stack.data('server'))
        self.deletes_cleanly(stack)

    def test_a_failed_replace_can_be_finished_after_updates_is_off(self):
        stack, server = self.failed_replace()
        self.restart(**all_but('updates'))
        self.completes(stack.update(with_a_port('b')))
        (port,) = self.cloud.neutron.find('port')
        (new,) = self.cloud.nova.find('server')
        self.assertNotEqual(server, new['id'])
        self.assertEqual(new['id'], port['device_id'])

    def fails_before_the_parents_turn(self, stack):
        """Fail a delete at a network that must go before the parent."""
        refusal = self.fault('neutron DELETE', proxy.refusal(403), case.ALWAYS)
        self.fails(stack.delete())
        refusal.end()
        self.assertEqual(
            ['Left behind'], [x['cause'] for x in self.leftovers()]
        )

    def pool_left_to_its_balancer(self):
        user = t.resource('OS::Neutron::Net', ['balancer'])
        stack = self.create(t.balancer(depends_on=['user']) | {'user': user})
        (balancer,) = self.cloud.octavia.find('loadbalancer')
        balancer[octavia.STATUS] = 'ERROR'
        self.fails_before_the_parents_turn(stack)
        self.assertEqual(1, self.holdings()['pools'])
        return stack

    def test_a_pool_goes_with_its_balancer_after_delete_cleanup_is_off(self):
        stack = self.pool_left_to_its_balancer()
        self.restart(**all_but('delete_cleanup'))
        self.completes(stack.delete())
        self.all_goes()

    def test_a_pool_goes_with_its_balancer_after_blockers_is_off_too(self):
        stack = self.pool_left_to_its_balancer()
        self.restart(**all_but('blockers'))
        self.completes(stack.delete())
        self.all_goes()

    def volume_left_to_its_server(self, volume):
        user = t.resource('OS::Neutron::Net', ['server', 'volume'])
        stack = self.create(
            {
                'server': t.server(),
                'volume': volume,
                'user': user,
                'attachment': t.attachment(depends_on=['user']),
            }
        )
        self.me.steer(stack['server'], detach_refusals=99)
        self.fails_before_the_parents_turn(stack)
        self.assertTrue(self.me.servers_of(stack['volume']))
        return stack

    def test_a_volume_goes_after_its_server_after_delete_cleanup_is_off(self):
        stack = self.volume_left_to_its_server(t.volume())
        self.restart(**all_but('delete_cleanup'))
        self.completes(stack.delete())
        self.all_goes()

    def test_a_detach_that_was_left_is_retried_after_delete_cleanup_is_off(
        self,
    ):
        """The volume must go first, so its server's delete cannot free it."""
        stack = self.volume_left_to_its_server(t.volume(depends_on=['server']))
        self.me.steer(stack['server'], detach_refusals=0)
        self.restart(**all_but('delete_cleanup'))
        self.completes(stack.delete())
        self.all_goes()
