"""``heat-fixes metrics`` counts stacks, leftovers, engines and rescues."""

import os
import pathlib
import re

import fixtures
from prometheus_client import parser

from heat_fixes.kinds import blockers
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.unit.cases import never_create
from tests.unit.commands import fleet

RULES = pathlib.Path(__file__).parents[3] / 'contrib/prometheus/alerts.yml'


class MetricsCommand(fleet.FleetCase):
    def samples(self, *flags):
        text = self.report('metrics', *flags)
        self.assertEqual(0, self.status)
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in parser.text_string_to_metric_families(text)
            for sample in family.samples
        }

    def test_each_count_is_reported_and_no_series_comes_with_a_stack(self):
        self.add_engine('stock', fleet.stock)
        self.add_engine('stock', fleet.stock)
        self.add_engine('quiet', fleet.gone)
        before = self.samples()
        self.fault('neutron POST', proxy.RESET.after_acting())
        for retains in False, True:
            stack = self.create(t.network())
            self.me.api.post(
                'neutron', '/ports', port={'network_id': stack['net']}
            )
            self.fails(stack.delete())
            if retains:
                for name in 'net', 'subnet':
                    stack.signal(name, unset_hook=blockers.RETAIN_HOOKS[True])
                self.completes(stack.delete())
        never_create(self)
        self.start({'p': t.pause()}).wait(5)
        after = self.samples('--stuck-after', '0')
        self.assertEqual(before.keys(), after.keys())
        self.assertGreater(
            after.pop(('heat_fixes_last_run_timestamp_seconds',)), 0
        )
        self.assertEqual(
            {
                ('heat_fixes_failed_stacks', 'DELETE'): 1,
                ('heat_fixes_stuck_stacks', 'CREATE'): 1,
                ('heat_fixes_open_leftovers', 'retained'): 2,
                ('heat_fixes_engines', 'yes'): 1,
                ('heat_fixes_engines', 'no'): 2,
                ('heat_fixes_silent_engines',): 1,
                (
                    'heat_fixes_rescues_total',
                    'lost_reply',
                    'x',
                    str(os.getpid()),
                ): 1,
            },
            {key: value for key, value in after.items() if value},
        )
        self.assertEqual(
            0, self.samples()['heat_fixes_stuck_stacks', 'CREATE']
        )

    def test_the_alert_rules_use_only_metrics_that_exist(self):
        used = set(re.findall(r'heat_fixes_\w+', RULES.read_text()))
        self.assertGreater(len(used), 4)
        self.assertEqual(set(), used - {name for name, *_ in self.samples()})

    def test_output_writes_a_file_or_names_the_cause(self):
        directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.assertEqual('', self.report('metrics', f'--output={directory}/a'))
        self.assertIn('engines{plugin="yes"} 1', (directory / 'a').read_text())
        self.report('metrics', f'--output={directory}/missing/a')
        self.assertEqual(2, self.status)
        self.assertRegex(self.errors, 'cannot write .*/missing/a: No such')
