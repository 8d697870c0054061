"""A scenario: a template, a fault, and what the cloud holds afterwards."""

import functools
import json
import os
import threading
import unittest

from tests.cloud.cloud import Cloud
from tests.cloud.heat import Heat
from tests.cloud.proxy import Lasting
from tests.cloud.stacks import Stack
from tests.cloud.tenant import Tenant

ALWAYS = float('inf')
# For the scenarios in which a fault outlasts the retries.
IMPATIENT = {'heat_fixes.request_timeout': 15, 'heat_fixes.outage_timeout': 6}
# One Heat for the scenarios that need either of these.
STRICT = {
    'DEFAULT.rpc_response_timeout': 25,
    'DEFAULT.trusts_delegated_roles': 'member',
}
# Stock Heat before 26 cannot attach a volume at Nova's newest.
OLDER_NOVA = {'DEFAULT.max_nova_api_microversion': '2.96'}
LEGACY = {'DEFAULT.convergence_engine': False}
# A dead engine is noticed after three missed heartbeats, by default of 60 s.
QUICK_HEARTBEAT = {'DEFAULT.periodic_interval': 5}
TOKEN_SECONDS = 25  # the life of a token that is to expire during a pause

_lock = threading.Lock()


def with_plugin():
    return not os.environ.get('HEAT_FIXES_STOCK')


@functools.cache
def _start():
    cloud = Cloud()
    cloud.heat(plugin=with_plugin())
    return cloud


def cloud():
    with _lock:
        return _start()


def alone(test):
    """For a scenario that disturbs the services that all others use."""
    test.alone = True
    return test


def heavy(test):
    """For a scenario that keeps a core busy, and would delay the others."""
    test.heavy = True
    return test


def extra(test):
    """For a scenario that CI runs only in its turn; see ``--turn``."""
    test.extra = True
    return test


def slow(test):
    """For a scenario that mostly waits, and so is started first."""
    test.slow = True
    return test


class Scenario(unittest.TestCase):
    settings = None

    def setUp(self):
        self.cloud = cloud()
        self.me = Tenant(self.cloud)
        self.use(self.settings)

    def use(self, settings):
        self.heat = self.cloud.heat(settings, plugin=with_plugin())

    def use_own_heat(self, settings=None, **how):
        """One that this scenario may kill or overload."""
        how.setdefault('plugin', with_plugin())
        self.heat = Heat(self.cloud, settings, **how)
        self.addCleanup(self.heat.kill)

    def fault(self, pattern, fault, times=1):
        rule = self.me.inject(pattern, fault, times)
        self.addCleanup(lambda: self.assertTrue(rule.hits, f'no {pattern}'))
        return rule

    def outage(self, pattern, fault, seconds):
        lasting = Lasting(fault, seconds)
        self.fault(pattern, lasting, ALWAYS)
        return lasting

    def report(self, *words):
        """The rows of a ``heat-fixes`` command, for this project."""
        done = self.heat.command(*words, '--json', '--project', self.me.id)
        rows = json.loads(done.stdout)
        is_any_open = any(row.get('state') != 'closed' for row in rows)
        self.assertEqual(is_any_open, done.returncode)
        return rows

    def start(self, resources, **arguments):
        return Stack(self.heat, self.me.api, resources, **arguments)

    def create(self, resources, **arguments):
        return self.completes(self.start(resources, **arguments))

    def ends(self, stack, status, seconds=240):
        action, _, ending = status.rpartition('_')
        result = stack.wait(seconds, until=action)
        self.assertTrue(result.endswith(status), f'{result}: {stack.reason}')
        return stack

    def completes(self, stack, seconds=240):
        return self.ends(stack, 'COMPLETE', seconds)

    def fails(self, stack, *naming, seconds=120):
        self.ends(stack, 'FAILED', seconds)
        self.assertNotRegex(stack.reason, 'NoneType|(Type|Key|Attribute)Error')
        for words in naming:
            self.assertIn(words, stack.reason)
        return stack

    def deletes_cleanly(self, stack, leaving=None, api=None):
        self.completes(stack.delete(api))
        # A follow-up keeps the trust; see test_follow_ups.py.
        self.leaves(leaving, trusts='Heat will' not in stack.reason)

    def leaves(self, expected=None, trusts=True):
        # Heat removes the trust just after it reports DELETE_COMPLETE.
        def held():
            found = self.me.holdings(bool(self.me.calls('octavia')))
            return {k: n for k, n in found.items() if trusts or k != 'trusts'}

        for _ in range(30):
            if held() == (expected or {}):
                return
            threading.Event().wait(1)
        self.assertEqual(expected or {}, held())
