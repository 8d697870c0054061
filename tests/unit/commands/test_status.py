"""``heat-fixes status`` asks the running engines."""

import os

import oslo_messaging
from oslo_config import cfg

import heat_fixes
from heat_fixes import features
from tests.unit.commands import fleet


class StatusCommand(fleet.FleetCase):
    def test_engines_that_agree_are_described_and_the_status_is_0(self):
        self.configure(assume_gone_when_down='network, dns')
        self.add_engine('other', self.plugin_with(process=7, new_field=1))
        other, own = self.report('status', '--json')
        self.assertEqual((0, ''), (self.status, self.errors))
        self.assertEqual(
            [
                'x',
                os.getpid(),
                'up',
                heat_fixes.__version__,
                list(features.NAMES),
            ],
            [
                own[key]
                for key in ('host', 'process', 'state', 'version', 'features')
            ],
        )
        self.assertEqual(
            ['dns', 'network'], other['options']['assume_gone_when_down']
        )
        table = self.report('status')
        self.assertIn('assume_gone_when_down=dns,network', table)
        self.assertNotIn('outage_timeout', table)

    def test_a_live_engine_without_the_plugin_makes_the_status_1(self):
        self.add_engine('stock', fleet.stock)
        self.assertRegex(self.report('status'), r'stock +\| +\| up +\| none')
        self.assertEqual(1, self.status)
        self.assertIn('missing from 1 engine on stock.', self.errors)

    def test_one_refusal_is_enough_to_tell_that_the_plugin_is_missing(self):
        def slow(method):
            is_first = method == 'heat_fixes_status'
            return (fleet.stock if is_first else fleet.gone)(method)

        self.add_engine('stock', slow)
        self.report('status')
        self.assertEqual(1, self.status)

    def test_an_earlier_release_is_not_taken_for_stock_heat(self):
        self.add_engine('old', fleet.release_1_1_0)
        self.assertEqual(
            'unknown', self.report('status', '--json')[0]['version']
        )
        self.assertEqual(1, self.status)
        self.assertIn('older than 2.0.0', self.errors)
        self.assertNotIn('missing', self.errors)

    def test_each_setting_in_which_engines_differ_is_named(self):
        changes = {
            'version': '9',
            'features': ['core'],
            'guards_off': ['lookups'],
        }
        self.add_engine(
            'a', self.plugin_with({'outage_timeout': 5}, **changes)
        )
        table = self.report('status')
        self.assertEqual(1, self.status)
        self.assertIn(
            'differ in version, features, guards_off, outage_timeout.',
            self.errors,
        )
        for shown in 'outage_timeout=5', 'outage_timeout=300', 'features=core':
            self.assertIn(shown, table)

    def test_a_guard_that_is_off_in_an_enabled_feature_is_reported(self):
        self.restart(enabled_features='core', disabled_guards='lookups')
        answers = {
            (tuple(row['features']), tuple(row['guards_off']))
            for row in self.report('status', '--json')
        }
        self.assertEqual({(('core',), ('lookups',))}, answers)

    def test_dead_engines_and_calls_that_never_end_hold_nothing_up(self):
        for number in range(100):
            self.add_engine(f'dead{number}', fleet.gone, minutes_ago=30)
            self.add_engine('quiet', self.hung())
        self.add_engine(
            'z', self.plugin_with(), minutes_ago=30
        )  # a slow clock
        states = [row['state'] for row in self.report('status', '--json')]
        self.assertEqual(
            ['dead'] * 100 + ['silent'] * 100 + ['up'] * 2, states
        )
        self.assertEqual(0, self.status)
        self.assertIn('No answer came from 100 engines on quiet.', self.errors)

    def test_it_is_an_error_if_no_engine_answers(self):
        self.others[self.engine.service.engine_id] = fleet.gone
        self.report('status')
        self.assertEqual(2, self.status)
        self.assertIn('no engine has answered', self.errors)

    def test_a_bad_transport_url_is_named_without_its_password(self):
        self.messaging_setup.side_effect = lambda: (
            oslo_messaging.TransportURL.parse(
                cfg.CONF, 'rabbit://u:secret/x@h'
            )
        )
        self.report('status')
        self.assertEqual(2, self.status)
        self.assertIn('transport_url is not a valid URL', self.errors)
        self.assertNotIn('secret', self.errors)

    def test_the_command_takes_no_engines_reply_queue(self):
        self.report('status')
        rabbit = (
            cfg.CONF.get('oslo_messaging_rabbit')
            if 'oslo_messaging_rabbit' in cfg.CONF
            else {}
        )
        if 'use_queue_manager' not in rabbit:
            self.skipTest('this oslo.messaging has no queue manager')
        self.configure('oslo_messaging_rabbit', use_queue_manager=True)
        self.report('status')
        self.assertFalse(cfg.CONF.oslo_messaging_rabbit.use_queue_manager)
