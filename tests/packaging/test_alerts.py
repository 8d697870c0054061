"""Prometheus accepts the alert rules, and each fires when it should."""

from tests.packaging import base

PROMTOOL = base.ROOT / 'tools/promtool'


class AlertRules(base.Case):
    def test_the_rules_are_valid_and_pass_their_cases(self):
        rules = base.ROOT / 'contrib/prometheus/alerts.yml'
        checked = self.sh(PROMTOOL, 'check', 'rules', rules)
        self.assertIn('9 rules found', checked.stdout)
        cases = base.ROOT / 'tests/packaging/alerts_test.yml'
        tested = self.sh(PROMTOOL, 'test', 'rules', cases)
        self.assertIn('SUCCESS', tested.stdout)
